#include "io/nats.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "wire/json.h"

/* nats.c puts credentials into JSON as they are, so they are given to it escaped. */
static char *escaped(const char *text) {
    if (!text)
        return NULL;
    struct buffer *json = NULL;
    json_from_text(&json, slice_text(text));
    struct slice quoted = buffer_slice(json);
    char *copy = quoted.size > 2 ? memory_copy(quoted.bytes + 1, quoted.size - 2) : NULL;
    buffer_release(&json);
    return copy;
}

static natsStatus set_credentials(natsOptions *options, const struct access *access) {
    char *user = escaped(access->user), *password = escaped(access->password);
    char *token = escaped(access->token);
    natsStatus status = natsOptions_SetUserInfo(options, user, password);
    if (!status && token)
        status = natsOptions_SetToken(options, token);
    if (!status && access->credentials)
        status = natsOptions_SetUserCredentialsFromFiles(options, access->credentials, NULL);
    free(user);
    free(password);
    free(token);
    return status;
}

/* nats.c has no call that returns its TLS context, so we let OpenSSL report that as it is made. */
static _Thread_local bool is_watching;
static _Thread_local SSL_CTX *newest_context;

static void on_new_context(void *context, void *data, CRYPTO_EX_DATA *all, int index, long number,
                           void *pointer) {
    (void)data, (void)all, (void)index, (void)number, (void)pointer;
    if (!is_watching)
        return;
    newest_context = context;
    /* Debian's nats.c reads and writes on two threads with no lock. If a server died, OpenSSL would
     * write an alert from the reading one. NATS itself notices a message that was cut. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
}

static void register_callback(void) {
    SSL_CTX_get_ex_new_index(0, NULL, on_new_context, NULL, NULL);
}

static void watch_contexts(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_callback);
    newest_context = NULL;
    is_watching = true;
}

static natsStatus set_tls(natsOptions *options, const struct access *access) {
    watch_contexts();
    natsStatus status = natsOptions_SetSecure(options, true);
    is_watching = false;
    if (status || !newest_context)
        return status ? status : NATS_SSL_ERROR;
    if (access->ca) {
        SSL_CTX_set_cert_store(newest_context, X509_STORE_new()); /* It had the system's. */
        status = natsOptions_LoadCATrustedCertificates(options, access->ca);
    }
    if (!status && access->certificate)
        status = natsOptions_LoadCertificatesChain(options, access->certificate, access->key);
    return status;
}

static natsStatus set_servers(natsOptions *options, const char *list) {
    char *copy = memory_copy(list, strlen(list)), *rest = NULL;
    const char *urls[CONFIG_SERVER_LIMIT];
    int count = 0;
    while (count < CONFIG_SERVER_LIMIT &&
           (urls[count] = strtok_r(count ? NULL : copy, ", ", &rest)))
        count++;
    natsStatus status = natsOptions_SetServers(options, urls, count);
    free(copy);
    return status;
}

/* Without a handler the library prints to standard error. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription,
                         natsStatus status, void *context) {
    (void)connection, (void)subscription, (void)status, (void)context;
}

natsStatus nats_prepare(natsOptions **options, const char *urls, const struct access *access,
                        uint32_t timeout_ms) {
    natsStatus status = natsOptions_Create(options);
    if (status)
        return status;
    natsOptions_SetName(*options, "moongate");
    natsOptions_SetAllowReconnect(*options, false);
    /* One server gets half of the time, so that a silent one leaves time for another. */
    natsOptions_SetTimeout(*options, timeout_ms / 2 + 1);
    natsOptions_SetWriteDeadline(*options, timeout_ms);
    natsOptions_SetErrorHandler(*options, ignore_error, NULL);
    if ((status = set_servers(*options, urls)) || (status = set_credentials(*options, access)))
        return status;
    return access->secure ? set_tls(*options, access) : NATS_OK;
}

natsStatus nats_connect(natsConnection **connection, natsOptions *options) {
    watch_contexts(); /* With a nats:// URL, the library makes one if the server asks for TLS. */
    natsStatus status = natsConnection_Connect(connection, options);
    is_watching = false;
    return status;
}

const char *nats_explain(natsStatus status) {
    /* The library's own message starts with a place in its source. */
    const char *detail = nats_GetLastError(NULL);
    detail = detail ? strstr(detail, "): ") : NULL;
    return detail ? detail + 3 : natsStatus_GetText(status);
}
