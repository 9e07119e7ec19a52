#include "config/revocations.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/memory.h"
#include "wire/sha256.h"

static struct certificate_id id_of(const X509_NAME *issuer, const ASN1_INTEGER *serial) {
    /* This hash is of the name's canonical form, so its string types and case do not matter. */
    unsigned long head[] = {X509_NAME_hash_ex(issuer, NULL, NULL, NULL),
                            (unsigned long)ASN1_STRING_type(serial)};
    struct buffer *text = NULL;
    buffer_append(&text, slice_of(head, sizeof head));
    buffer_append(&text,
                  slice_of(ASN1_STRING_get0_data(serial), (size_t)ASN1_STRING_length(serial)));
    uint8_t digest[SHA256_SIZE];
    sha256_of(buffer_slice(text), digest);
    buffer_release(&text);
    struct certificate_id id;
    memcpy(id.bytes, digest, sizeof id.bytes);
    return id;
}

struct certificate_id certificate_id_of(const X509 *certificate) {
    return id_of(X509_get_issuer_name(certificate), X509_get0_serialNumber(certificate));
}

static int compare_ids(const void *one, const void *other) {
    return memcmp(one, other, sizeof(struct certificate_id));
}

static void add_list(struct tls_config *tls, X509_CRL *list) {
    const ASN1_TIME *due = X509_CRL_get0_nextUpdate(list);
    if (due && X509_cmp_current_time(due) < 0)
        LOG(LOG_WARN, "a revocation list has expired, and is still applied",
            log_text("file", tls->client_ca));
    STACK_OF(X509_REVOKED) *entries = X509_CRL_get_REVOKED(list);
    int count = sk_X509_REVOKED_num(entries);
    if (count <= 0)
        return;
    struct certificate_id *ids = tls->revoked =
        memory_resize(tls->revoked, (tls->revoked_count + (size_t)count) * sizeof *ids);
    for (int i = 0; i < count; i++)
        ids[tls->revoked_count++] =
            id_of(X509_CRL_get_issuer(list),
                  X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, i)));
}

bool revocations_read(struct tls_config *tls) {
    BIO *file = BIO_new_file(tls->client_ca, "r");
    STACK_OF(X509_INFO) *parts = file ? PEM_X509_INFO_read_bio(file, NULL, NULL, "") : NULL;
    BIO_free(file);
    if (!parts)
        return false;
    for (int i = 0; i < sk_X509_INFO_num(parts); i++)
        if (sk_X509_INFO_value(parts, i)->crl)
            add_list(tls, sk_X509_INFO_value(parts, i)->crl);
    sk_X509_INFO_pop_free(parts, X509_INFO_free);
    if (tls->revoked_count)
        qsort(tls->revoked, tls->revoked_count, sizeof *tls->revoked, compare_ids);
    return true;
}

bool revocations_contain(const struct tls_config *tls, const struct certificate_id *id) {
    return tls->revoked_count &&
           bsearch(id, tls->revoked, tls->revoked_count, sizeof *id, compare_ids);
}
