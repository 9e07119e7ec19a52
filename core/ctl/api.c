#include "ctl/api.h"

#include <stdlib.h>

#include "admin/address_file.h"
#include "admin/token.h"
#include "base/memory.h"
#include "config/secret.h"
#include "io/http_text.h"

enum { CONNECT_SECONDS = 5, STALLED_SECONDS = 60, ANSWER_LIMIT = 256 << 20 };

/* Ends the text in `buffer` with a NUL. */
static const char *text_of(struct buffer **buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer_slice(*buffer).bytes;
}

static bool is_this_host(const struct address *address) {
    struct address_text name = address_format(address);
    static const char *const STARTS[] = {"127.", "0.0.0.0:", "[::1]:", "[::]:"};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (!strncmp(name.text, STARTS[i], strlen(STARTS[i])))
            return true;
    return false;
}

static bool url_from(struct api *api, struct buffer **url, const struct config *config,
                     struct error *error) {
    const char *path = config->source.path;
    struct admin_endpoint endpoint;
    if (!address_file_read(&endpoint, config)) {
        if (!config->admin.block.line)
            return error_set(error, "%s has no admin block, so that gateway has no HTTP API", path);
        if (!config->admin.listen.port)
            return error_set(error, "%s lets the system choose the admin port: give --url", path);
        endpoint = (struct admin_endpoint){config->admin.listen, config->admin.tls.block.line != 0};
    }
    api->needs_reload = endpoint.has_other_config;
    api->is_local = is_this_host(&endpoint.address);
    /* Linux takes a connection to 0.0.0.0 or [::] for one to this host. */
    buffer_printf(url, "%s://%s", endpoint.is_tls ? "https" : "http",
                  address_format(&endpoint.address).text);
    return true;
}

static bool find_named_token(struct token *token, const struct config *config, const char *name,
                             struct error *error) {
    const struct token_config *all = config->admin.tokens.items;
    for (size_t i = 0; i < config->admin.tokens.count; i++) {
        if (strcmp(all[i].block.name, name) != 0 || !all[i].token)
            continue;
        snprintf(token->text, sizeof token->text, "%s", all[i].token);
        return config_check_token(slice_text(all[i].token), error) ||
               error_set(error, "the token %s", error->text);
    }
    return error_set(error, "%s has no token \"%s\", or its variable is not set here",
                     config->source.path, name);
}

static bool token_from(struct token *token, const struct config *config, const char *name,
                       struct error *error) {
    if (name && strcmp(name, DEFAULT_TOKEN_NAME) != 0) {
        if (!find_named_token(token, config, name, error))
            return false;
    } else if (!token_read(token, config, error)) {
        return error_set(
            error,
            "%s. Is the gateway of %s running? It writes that file at its first start. "
            "For another gateway, run this in its folder or give -c CONFIG",
            error->text, config->source.path);
    }
    return !secret_is_digest(token->text) ||
           error_set(error, "%s has only the token's digest: put the token in MOONGATE_TOKEN",
                     config->source.path);
}

static bool consult_config(struct api *api, struct api_location location, struct buffer **url,
                           struct token *token, struct error *error) {
    if (!location.config)
        return error_set(
            error, location.url ? "--url needs a token: give MOONGATE_TOKEN, --token or -c CONFIG"
                                : "there is no config file here: give -c CONFIG or --url");
    struct config *config = config_peek(location.config, error);
    if (!config)
        return error_set(error, "%s (--url and MOONGATE_TOKEN need no config)", error->text);
    bool has_token =
        location.token || (location.only_reloads && !location.url && !location.token_name &&
                           address_file_read(&(struct admin_endpoint){0}, config) &&
                           token_read_for_reload(token, config, false));
    bool found = (location.url || url_from(api, url, config, error)) &&
                 (has_token || token_from(token, config, location.token_name, error));
    config_release(config);
    return found;
}

static bool take_url(struct buffer **url, const char *text, struct error *error) {
    buffer_printf(url, "%s%s", strstr(text, "://") ? "" : "http://", text);
    while ((*url)->bytes[(*url)->end - 1] == '/')
        (*url)->end--;
    return http_url_origin(buffer_slice(*url), error) || error_set(error, "--url: %s", error->text);
}

/* A certificate does not name a loopback address, and may have been renewed on disk already, so the
 * gateway on this host is trusted as it is without TLS. */
static void set_trust(const struct api *api, CURL *curl) {
    if (api->ca) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, api->ca);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, api->is_local && !api->ca ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, api->is_local ? 0L : 2L);
}

static void prepare(struct api *api, const char *token) {
    char line[ADMIN_TOKEN_LIMIT + 32];
    snprintf(line, sizeof line, "Authorization: Bearer %s", token);
    api->token = memory_copy(token, strlen(token));
    api->headers =
        curl_slist_append(curl_slist_append(NULL, line), "Content-Type: application/json");
    CURL *curl = api->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, api->headers);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");      /* A proxy would see the token. */
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* ".." is an id like any other */
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    set_trust(api, curl);
}

bool api_open(struct api *api, struct api_location location, struct error *error) {
    *api = (struct api){.ca = location.ca};
    if (location.token && location.token_name)
        return error_set(error, "give --token or --as, not both");
    if (location.token && !config_check_token(slice_text(location.token), error))
        return error_set(error, "the token %s", error->text);
    struct buffer *url = NULL;
    struct token token = {0};
    bool found =
        (!location.url || take_url(&url, location.url, error)) &&
        ((location.url && location.token) || consult_config(api, location, &url, &token, error));
    if (found) {
        api->url = memory_copy(buffer_slice(url).bytes, buffer_size(url));
        prepare(api, location.token ? location.token : token.text);
    }
    buffer_release(&url);
    return found;
}

void api_close(struct api *api) {
    curl_easy_cleanup(api->curl);
    curl_slist_free_all(api->headers);
    free(api->url);
    free(api->token);
}

bool api_add_key(struct api *api, const char *key, struct error *error) {
    /* curl leaves out a header with no value, and the call would then not be safe to repeat. */
    if (!key[strspn(key, " \t")] || strpbrk(key, "\r\n"))
        return error_set(error, "--key needs one line of text");
    struct buffer *line = NULL;
    buffer_printf(&line, "Idempotency-Key: %s", key);
    curl_slist_append(api->headers, text_of(&line));
    buffer_release(&line);
    return true;
}

/* Takes "FIELD: value\n" off the front of `event`, if it is there. */
static struct slice take_field(struct slice *event, const char *field) {
    size_t size = strlen(field);
    if (event->size <= size || memcmp(event->bytes, field, size) != 0)
        return slice_text("");
    const uint8_t *start = event->bytes + size, *end = memchr(start, '\n', event->size - size);
    *event = slice_skip(*event, (size_t)(end - event->bytes) + 1);
    return slice_of(start, (size_t)(end - start));
}

static void deliver_events(struct api_call *call) {
    for (;;) {
        struct slice text = buffer_slice(call->answer);
        const uint8_t *end = memmem(text.bytes, text.size, "\n\n", 2);
        if (!end)
            return;
        struct slice event = slice_of(text.bytes, (size_t)(end - text.bytes) + 2);
        call->answer->start += event.size;
        struct slice name = take_field(&event, "event: "), data = take_field(&event, "data: ");
        if (data.size)
            call->on_event(call->context, name, data);
    }
}

struct transfer {
    CURL *curl;
    struct api_call *call;
};

static size_t on_bytes(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    const struct transfer *transfer = context;
    const char *type = NULL;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (transfer->call->file && status == 200)
        return fwrite(bytes, 1, size, transfer->call->file);
    if (buffer_size(transfer->call->answer) > ANSWER_LIMIT)
        return 0;
    buffer_append(&transfer->call->answer, slice_of(bytes, size));
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_TYPE, &type);
    if (type && !strcmp(type, "text/event-stream"))
        deliver_events(transfer->call);
    return size;
}

bool api_call(struct api *api, struct api_call *call, struct error *error) {
    CURL *curl = api->curl;
    struct transfer transfer = {curl, call};
    struct buffer *url = NULL;
    buffer_append(&url, slice_text(api->url));
    buffer_append(&url, call->target);
    curl_easy_setopt(curl, CURLOPT_URL, text_of(&url));
    buffer_release(&url);
    curl_easy_setopt(curl, CURLOPT_READDATA, call->upload);
    if (call->upload)
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    else if (call->body || !strcmp(call->method, "POST"))
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body ? call->body : "");
    else
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, call->timeout);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, call->file ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALLED_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call->status);
    if (result == CURLE_OK)
        return true;
    long sent = 0;
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
    http_url_origin(slice_text(api->url), error);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return error_set(
            error,
            "cannot trust %s: %s. --url must have a name that its certificate has, and --ca the "
            "authority that signed it",
            error->text, curl_easy_strerror(result));
    if (result == CURLE_SSL_CONNECT_ERROR)
        return error_set(
            error, "the TLS handshake with %s failed. If its admin block has no tls, use http://",
            error->text);
    if (!sent)
        return error_set(error, "cannot reach %s: %s. Is the gateway running?", error->text,
                         curl_easy_strerror(result));
    return error_set(error, "no whole answer came from %s: %s%s", error->text,
                     curl_easy_strerror(result),
                     strcmp(call->method, "GET") ? ". The call may have taken effect"
                                                 : ". Is that the address of the admin block?");
}
