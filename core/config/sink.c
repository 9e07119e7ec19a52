/* The `sink` blocks. */
#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "config/block.h"

#define ROW(field, type) OPTION_FIELD(struct sink_config, field, type)

// clang-format off
static const struct option ROWS[] = {
    {ROW(pull, FLAG), "A backend fetches the events itself, with `GET /v1/events?sink=NAME`",
     .traits = OPTION_FIXED},
    {ROW(nats, TEXT), "A JetStream server, as `nats://HOST:PORT` or `tls://HOST:PORT`; or several, with commas"},
    {ROW(mqtt, TEXT), "An MQTT 5 broker, as `mqtt://HOST:PORT` or `mqtts://HOST:PORT`"},
    {ROW(webhook, TEXT), "The `http://` or `https://` URL that batches are posted to"},

    {ROW(prefix, TEXT), "NATS and MQTT: what comes before the device and the topic. For MQTT the default has a slash",
     .usual_text = "moongate.events"},
    {ROW(create_stream, FLAG), "NATS: create a stream if none takes the subjects",
     true},
    {ROW(stream, TEXT), "NATS: the name of that stream",
     .usual_text = "MOONGATE"},
    {ROW(client_id, TEXT), "MQTT: for a broker that wants a certain one. No two gateways may share it"},
    {ROW(secret, TEXT), "Webhook: the key that batches are signed with"},

    {ROW(user, TEXT), "The name to log in with; for a webhook, by basic authentication"},
    {ROW(password, TEXT), "That user's password"},
    {ROW(token, TEXT), "NATS: its token. Webhook: a bearer token"},
    {ROW(credentials, PATH), "NATS: a `.creds` file, with a user's JWT and seed"},
    {ROW(ca, PATH), "The authorities to trust in place of the system's, as PEM"},
    {ROW(certificate, PATH), "A client certificate and its chain, as PEM"},
    {ROW(key, PATH), "That certificate's private key, as PEM with no passphrase"},

    {ROW(batch, COUNT), "The most events that are under way at once",
     500, 1, CONFIG_BATCH_LIMIT},
    {ROW(timeout, DURATION), "Time to connect and have a batch answered",
     10, 0.01, 3600},
    {ROW(max_backoff, DURATION), "The longest rest between two attempts",
     30, 0.01, 3600},
};
// clang-format on

enum { PULL = 1, NATS = 2, MQTT = 4, WEBHOOK = 8, PUSH = NATS | MQTT | WEBHOOK };

static const struct receiver {
    const char *key, *scheme, *secure_scheme;
    unsigned kind;
    const char *missing; /* the library, if this build lacks it */
} RECEIVERS[] = {
    {"pull", .kind = PULL},
    {"nats", "nats", "tls", NATS, MOONGATE_NATS ? NULL : "nats.c"},
    {"mqtt", "mqtt", "mqtts", MQTT, MOONGATE_MQTT ? NULL : "libmosquitto"},
    {"webhook", "http", "https", WEBHOOK},
};

/* Which receivers use a key, and what else it must or must not come with. */
static const struct {
    const char *key;
    unsigned kinds;
    const char *needs, *excludes;
} USES[] = {
    {"prefix", NATS | MQTT},
    {"create_stream", NATS},
    {"stream", NATS},
    {"client_id", MQTT},
    {"secret", WEBHOOK},
    {"user", PUSH, .excludes = "credentials"},
    {"password", PUSH, .needs = "user"},
    {"token", NATS | WEBHOOK, .excludes = "user"},
    {"credentials", NATS, .excludes = "token"},
    {"ca", PUSH},
    {"certificate", PUSH, .needs = "key"},
    {"key", PUSH, .needs = "certificate"},
    {"batch", PUSH},
    {"timeout", PUSH},
    {"max_backoff", PUSH},
};

static struct sink_config *sink_of(struct block block) {
    return CONTAINER_OF(block.values, struct sink_config, block);
}

static const struct receiver *find_receiver(struct block block, struct error *error) {
    const struct receiver *found = NULL;
    for (const struct receiver *it = RECEIVERS; it < RECEIVERS + COUNT_OF(RECEIVERS); it++) {
        if (it->kind == PULL ? !sink_of(block)->pull : !block_gives(block, it->key))
            continue;
        if (found) {
            error_set(error, "it has both \"%s\" and \"%s\"; write a sink for each", found->key,
                      it->key);
            return NULL;
        }
        found = it;
    }
    if (!found)
        error_set(error, "it leads nowhere; give it nats, mqtt, webhook or pull = true");
    return found;
}

static bool check_uses(struct block block, const struct receiver *receiver, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(USES); i++) {
        const char *key = USES[i].key, *needs = USES[i].needs, *excludes = USES[i].excludes;
        if (!block_gives(block, key))
            continue;
        if (!(USES[i].kinds & receiver->kind))
            excludes = receiver->key;
        if (excludes && block_gives(block, excludes))
            error_set(error, "\"%s\" does not go with \"%s\"", key, excludes);
        else if (needs && !block_gives(block, needs))
            error_set(error, "\"%s\" needs \"%s\"", key, needs);
        else
            continue;
        return block_blame(block, key, error);
    }
    return true;
}

/* Empty if the URL has no such part. */
static struct url_part { char text[256]; } part_of(CURLU *url, CURLUPart which) {
    struct url_part part = {0};
    char *text = NULL;
    if (!curl_url_get(url, which, &text, 0))
        snprintf(part.text, sizeof part.text, "%s", text);
    curl_free(text);
    return part;
}

static bool read_parts(struct sink_config *sink, const struct receiver *receiver, CURLU *url,
                       struct error *error) {
    bool secure = !strcmp(part_of(url, CURLUPART_SCHEME).text, receiver->secure_scheme);
    if (!secure && strcmp(part_of(url, CURLUPART_SCHEME).text, receiver->scheme) != 0)
        return error_set(error, "must start with %s:// or %s://", receiver->scheme,
                         receiver->secure_scheme);
    if (part_of(url, CURLUPART_USER).text[0] || part_of(url, CURLUPART_PASSWORD).text[0])
        return error_set(error, "has credentials in it; give them as keys of their own");
    if (receiver->kind != WEBHOOK && part_of(url, CURLUPART_PATH).text[1])
        return error_set(error, "has a path; write that as \"prefix\"");
    if (sink->host[0] && secure != sink->secure)
        return error_set(error, "has servers both with and without TLS");
    sink->secure = secure;
    struct url_part host = part_of(url, CURLUPART_HOST);
    host.text[strcspn(host.text, "]")] = '\0';
    snprintf(sink->host, sizeof sink->host, "%s", host.text + (host.text[0] == '['));
    sink->port = (uint16_t)strtoul(part_of(url, CURLUPART_PORT).text, NULL, 10);
    return true;
}

/* An error never repeats the URL, which may hold a secret. */
static bool read_url(struct sink_config *sink, const struct receiver *receiver, const char *text,
                     struct error *error) {
    CURLU *url = curl_url();
    CURLUcode code = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
    bool good = code ? error_set(error, "is not a URL like %s://HOST:PORT: %s", receiver->scheme,
                                 curl_url_strerror(code))
                     : read_parts(sink, receiver, url, error);
    curl_url_cleanup(url);
    return good;
}

static bool read_urls(struct sink_config *sink, const struct receiver *receiver,
                      struct error *error) {
    if (!sink->nats)
        return read_url(sink, receiver, sink->mqtt ? sink->mqtt : sink->webhook, error);
    char *list = memory_copy(sink->nats, strlen(sink->nats)), *rest = NULL;
    bool good = error_set(error, "names no server");
    size_t count = 0;
    for (char *url = strtok_r(list, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest)) {
        good = ++count > CONFIG_SERVER_LIMIT
                   ? error_set(error, "names more than %d servers", CONFIG_SERVER_LIMIT)
                   : read_url(sink, receiver, url, error);
        if (!good)
            break;
    }
    free(list);
    return good;
}

static bool check_file(struct block block, const char *key, const char *path, bool for_tls,
                       struct error *error) {
    if (path && for_tls && !sink_of(block)->secure)
        error_set(error, "\"%s\" is for TLS, which the URL does not ask for", key);
    else if (path && access(path, R_OK))
        error_set(error, "cannot read %s: %s", path, strerror(errno));
    else
        return true;
    return block_blame(block, key, error);
}

/* Names between separators, with no wildcard or white space. */
static bool is_route(const char *text, const char *separator, const char *forbidden) {
    for (const char *part = text;; part++) {
        size_t size = strcspn(part, separator);
        for (size_t i = 0; i < size; i++)
            if (part[i] <= ' ' || part[i] > '~' || strchr(forbidden, part[i]))
                return false;
        part += size;
        if (!size || !*part)
            return size && part - text <= 255;
    }
}

static bool check_names(struct block block, struct error *error) {
    struct sink_config *sink = sink_of(block);
    if (sink->mqtt && !block_gives(block, "prefix"))
        *strchr(sink->prefix, '.') = '/';
    const char *separator = sink->mqtt ? "/" : ".";
    if (!is_route(sink->prefix, separator, sink->mqtt ? "+#" : "*>")) {
        error_set(error,
                  "\"prefix\" must be names with \"%s\" between them, and no wildcard or space",
                  separator);
        return block_blame(block, "prefix", error);
    }
    if (!is_route(sink->stream, "", ".*>/\\")) {
        error_set(error, "\"stream\" must have no space and none of . * > / \\");
        return block_blame(block, "stream", error);
    }
    return true;
}

static bool check_sink(struct config *config, struct block block, struct error *error) {
    (void)config;
    struct sink_config *sink = sink_of(block);
    const struct receiver *receiver = find_receiver(block, error);
    if (!receiver)
        return block_blame(block, NULL, error);
    if (receiver->missing) {
        error_set(error, "\"%s\" needs %s, which this moongate was built without", receiver->key,
                  receiver->missing);
        return block_blame(block, receiver->key, error);
    }
    if (!sink->pull && !read_urls(sink, receiver, error)) {
        error_set(error, "\"%s\" %s", receiver->key, error->text);
        return block_blame(block, receiver->key, error);
    }
    return check_uses(block, receiver, error) && check_names(block, error) &&
           check_file(block, "ca", sink->ca, true, error) &&
           check_file(block, "certificate", sink->certificate, true, error) &&
           check_file(block, "key", sink->key, true, error) &&
           check_file(block, "credentials", sink->credentials, false, error);
}

const struct option_table SINK_OPTIONS = {"sink", ROWS, COUNT_OF(ROWS),
                                          OPTION_MANY(sinks, sink_count), .complete = check_sink};
