#include "config/tickets.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "wire/sha256.h"

enum { LIFETIME_S = 86400, NAME_SIZE = 16, KEY_SIZE = 32 };

/* What OpenSSL wants from `apply_key`. */
enum { KEY_FAILED = -1, KEY_UNKNOWN = 0, KEY_APPLIED = 1, KEY_APPLIED_RENEW = 2 };

struct ticket_key {
    uint8_t name[NAME_SIZE], cipher[KEY_SIZE], mac[KEY_SIZE];
};

/* A key encrypts tickets for one lifetime and decrypts them for one more. Then it is erased, so
 * that old TLS sessions stay secret. All reactors use the keys, under the lock. */
static struct {
    pthread_mutex_t lock;
    uint64_t period; /* 0 before the first */
    struct ticket_key current, previous;
} ring = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool renew(struct ticket_key *key) {
    return RAND_priv_bytes((uint8_t *)key, sizeof *key) == 1;
}

static bool rotate(void) {
    uint64_t period = clock_ms() / 1000 / LIFETIME_S + 2;
    if (period == ring.period)
        return true;
    ring.previous = ring.current;
    if (!renew(&ring.current) || (period > ring.period + 1 && !renew(&ring.previous)))
        return false;
    ring.period = period;
    return true;
}

/* The key of that name, or for NULL the current one. */
static bool find_key(const uint8_t *name, struct ticket_key *key) {
    pthread_mutex_lock(&ring.lock);
    bool ready = rotate();
    *key = name && !memcmp(name, ring.previous.name, NAME_SIZE) ? ring.previous : ring.current;
    pthread_mutex_unlock(&ring.lock);
    return ready && (!name || !memcmp(name, key->name, NAME_SIZE));
}

static int apply_key(SSL *ssl, uint8_t *name, uint8_t *iv, EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac,
                     int sealing) {
    (void)ssl;
    struct ticket_key key;
    if (!find_key(sealing ? NULL : name, &key))
        return KEY_UNKNOWN;
    if (sealing)
        memcpy(name, key.name, NAME_SIZE);
    OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                           OSSL_PARAM_END};
    bool applied = (!sealing || RAND_bytes(iv, EVP_MAX_IV_LENGTH) == 1) &&
                   EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), NULL, key.cipher, iv, sealing) &&
                   EVP_MAC_init(mac, key.mac, KEY_SIZE, digest);
    OPENSSL_cleanse(&key, sizeof key);
    return !applied ? KEY_FAILED : sealing ? KEY_APPLIED : KEY_APPLIED_RENEW;
}

/* Resumption verifies nothing and issues a new ticket, so expiry has to be checked here. */
static SSL_TICKET_RETURN review_ticket(SSL *ssl, SSL_SESSION *session, const uint8_t *name,
                                       size_t name_size, SSL_TICKET_STATUS status, void *unused) {
    (void)ssl, (void)name, (void)name_size, (void)unused;
    if (status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW)
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    const X509 *certificate = SSL_SESSION_get0_peer(session);
    bool expired = certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0;
    return expired ? SSL_TICKET_RETURN_IGNORE_RENEW : SSL_TICKET_RETURN_USE_RENEW;
}

/* A pre-shared key is looked up each time, so that a reload can take it away. RSA-PSK uses such a
 * key too, though OpenSSL files its authentication under RSA. */
static int forbids_ticket(SSL *ssl, int forward_secure) {
    (void)forward_secure;
    const SSL_CIPHER *cipher = SSL_get_pending_cipher(ssl);
    return SSL_CIPHER_get_auth_nid(cipher) == NID_auth_psk ||
           SSL_CIPHER_get_kx_nid(cipher) == NID_kx_rsa_psk;
}

static void set_scope(SSL_CTX *context, const char *listener) {
    struct buffer *scope = NULL;
    uint8_t digest[SHA256_SIZE];
    buffer_printf(&scope, "%d %zu %s", SSL_CTX_get_verify_mode(context), strlen(listener),
                  listener);
    STACK_OF(X509) *trusted = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
    for (int i = 0; i < sk_X509_num(trusted); i++)
        if (X509_digest(sk_X509_value(trusted, i), EVP_sha256(), digest, NULL))
            buffer_append(&scope, slice_of(digest, sizeof digest));
    sk_X509_pop_free(trusted, X509_free);
    sha256_of(buffer_slice(scope), digest);
    SSL_CTX_set_session_id_context(context, digest, sizeof digest);
    buffer_release(&scope);
}

void tickets_enable(SSL_CTX *context, const char *listener) {
    set_scope(context, listener);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(context, LIFETIME_S);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_tlsext_ticket_key_evp_cb(context, apply_key);
    SSL_CTX_set_session_ticket_cb(context, NULL, review_ticket, NULL);
    SSL_CTX_set_not_resumable_session_callback(context, forbids_ticket);
}

void tickets_save(struct buffer **out) {
    struct saved record = saved_record(out, "tickets");
    pthread_mutex_lock(&ring.lock);
    rotate(); /* A relay that ends a handshake must issue tickets that the new process can read. */
    save_number(record, "period", ring.period);
    save_bytes(record, "current", slice_of(&ring.current, sizeof ring.current));
    save_bytes(record, "previous", slice_of(&ring.previous, sizeof ring.previous));
    pthread_mutex_unlock(&ring.lock);
    saved_end_record(record);
}

void tickets_restore(const struct tape_item *record) {
    struct slice current = saved_bytes(record, "current"),
                 previous = saved_bytes(record, "previous");
    if (current.size != sizeof ring.current || previous.size != sizeof ring.previous)
        return;
    pthread_mutex_lock(&ring.lock);
    ring.period = saved_number(record, "period");
    memcpy(&ring.current, current.bytes, current.size);
    memcpy(&ring.previous, previous.bytes, previous.size);
    pthread_mutex_unlock(&ring.lock);
}
