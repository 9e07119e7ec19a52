#include "config/sink_databases.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "config/access.h"

#if MOONGATE_POSTGRES
#include <libpq-fe.h>
#endif

enum { KAFKA_TOPIC_LIMIT = 249 };

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool lacks(struct block block, const char *key, const char *library, struct error *error) {
    return block_fail(block, key, error, "\"%s\" needs %s, which this moongate was built without",
                      key, library);
}

/* `is_exposed` says that a password may cross a network, which by default needs TLS. */
static bool check_tls(struct sink_config *sink, struct block block, bool is_exposed,
                      struct error *error) {
    struct access *access = &sink->access;
    access->secure =
        block_gives(block, "tls") ? sink->tls : is_exposed || access->ca || access->certificate;
    return access_check_files(access, block, error);
}

/* A host may have a port. One that starts with / or @ is a Unix socket. */
static bool is_local(const char *host) {
    struct address address;
    if (address_parse_peer(&address, host))
        return address_is_loopback(&address);
    return strchr("/@", host[0]) || slice_is(slice_of(host, strcspn(host, ":")), "localhost");
}

static bool all_hosts(const char *text, bool (*passes)(const char *host), unsigned *count) {
    char *list = memory_copy(text, strlen(text)), *rest = NULL;
    bool all_pass = true;
    *count = 0;
    for (char *it = strtok_r(list, ", ", &rest); it; it = strtok_r(NULL, ", ", &rest), ++*count)
        all_pass &= passes(it);
    free(list);
    return all_pass;
}

/* Counts the URL's hosts, or returns false if it is no URL. The library's own complaint is left
 * out, because it may repeat a password. */
static bool read_postgres_url(struct sink_config *sink, bool *is_exposed) {
    bool is_url = false;
#if MOONGATE_POSTGRES
    PQconninfoOption *options = PQconninfoParse(sink->url, NULL);
    is_url = options != NULL;
    sink->access.server_count = 1;
    bool has_mode = false;
    for (const PQconninfoOption *it = options; it && it->keyword; it++) {
        const char *value = it->val || !it->envvar ? it->val : getenv(it->envvar);
        unsigned count = 0;
        if (value && (!strcmp(it->keyword, "host") || !strcmp(it->keyword, "hostaddr")))
            *is_exposed |= !all_hosts(value, is_local, &count);
        *is_exposed |= value && !strcmp(it->keyword, "service"); /* Its hosts are in a file. */
        has_mode |= value && !strcmp(it->keyword, "sslmode");
        sink->access.server_count = MAX(sink->access.server_count, count);
    }
    *is_exposed &= !has_mode;
    PQconninfoFree(options);
#endif
    (void)sink, (void)is_exposed;
    return is_url;
}

bool sink_check_postgres(struct block block, struct error *error) {
    struct sink_config *sink = CONTAINER_OF(block.values, struct sink_config, block);
    if (!MOONGATE_POSTGRES)
        return lacks(block, "postgres", "libpq", error);
    /* libpq also finds passwords in the environment and in files, so any login may have one. */
    bool is_exposed = false;
    if (!read_postgres_url(sink, &is_exposed))
        return block_fail(
            block, "postgres", error,
            "\"postgres\" is not a URL like postgresql://HOST:PORT/DATABASE, or has a "
            "parameter that libpq does not know");
    if (strlen(sink->table) > POSTGRES_TABLE_LIMIT)
        return block_fail(block, "table", error, "\"table\" is longer than %d bytes",
                          POSTGRES_TABLE_LIMIT);
    return check_tls(sink, block, is_exposed, error);
}

static bool is_broker(const char *text) {
    size_t size = strspn(text, LETTERS_AND_DIGITS "._-:[]");
    const char *colon = strrchr(text, ':');
    if (text[size] || colon == text)
        return false;
    if (!colon || strchr(colon, ']'))
        return true;
    char *end;
    unsigned long port = strtoul(colon + 1, &end, 10);
    return !*end && port >= 1 && port <= UINT16_MAX;
}

bool sink_check_kafka(struct block block, struct error *error) {
    struct sink_config *sink = CONTAINER_OF(block.values, struct sink_config, block);
    const struct access *access = &sink->access;
    size_t topic_size = strspn(sink->topic, LETTERS_AND_DIGITS "._-");
    if (!MOONGATE_KAFKA)
        return lacks(block, "kafka", "librdkafka", error);
    unsigned count;
    if (!all_hosts(sink->url, is_broker, &count) || !count)
        return block_fail(block, "kafka", error,
                          "\"kafka\" must be HOST:PORT, or several with commas; for TLS, set "
                          "tls = true");
    if (!topic_size || topic_size > KAFKA_TOPIC_LIMIT || sink->topic[topic_size])
        return block_fail(block, "topic", error,
                          "\"topic\" must be 1 to %d letters, digits, dots, _ or -",
                          KAFKA_TOPIC_LIMIT);
    if ((access->user || block_gives(block, "sasl")) && !access->password)
        return block_fail(block, access->user ? "user" : "sasl", error,
                          "SASL needs both \"user\" and \"password\"");
    bool is_exposed = access->password && !all_hosts(sink->url, is_local, &count);
    return access_check_pairs(block, error) && check_tls(sink, block, is_exposed, error);
}
