/* The `sink` blocks. */
#include "base/memory.h"
#include "config/access.h"
#include "config/sink_databases.h"

#define ROW(field, type) OPTION_FIELD(struct sink_config, field, type)
#define ACCESS(field, type) ACCESS_FIELD(struct sink_config, field, type)

static const char *const FORMATS[] = {"event", "original", NULL};
const char *const SASL_MECHANISMS[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", NULL};

// clang-format off
static const struct option ROWS[] = {
    {ROW(pull, FLAG), "A backend fetches the events itself, with `GET /v1/events?sink=NAME`"},
    {ROW(postgres, TEXT), "A database, as `postgresql://HOST/NAME`; with several hosts, the one that takes writes"},
    {ROW(kafka, TEXT), "Kafka's brokers, as `HOST:PORT` with commas between them"},
    {ROW(nats, TEXT), "A JetStream server, as `nats://HOST:PORT` or `tls://HOST:PORT`; or several, with commas"},
    {ROW(mqtt, TEXT), "An MQTT 5 broker, as `mqtt://HOST:PORT` or `mqtts://HOST:PORT`"},
    {ROW(webhook, TEXT), "The `http://` or `https://` URL that batches are posted to"},

    {ROW(topics, TEXT), "Only events with one of these topics",
     .traits = OPTION_LIST},
    {ROW(listeners, TEXT), "Only events from one of these listeners",
     .traits = OPTION_LIST},

    {ROW(table, TEXT), "PostgreSQL: the table, with or without its schema. It is made if it is missing",
     .usual_text = "moongate_events"},
    {ROW(topic, TEXT), "Kafka: the topic that all events go to",
     .usual_text = "moongate.events"},
    {ROW(tls, FLAG), "PostgreSQL and Kafka: require TLS and check the server's name. It is on with `ca` or `certificate`, and for a login on another machine"},
    {ROW(sasl, CHOICE), "Kafka: how `user` and `password` are proved",
     .choices = SASL_MECHANISMS},
    {ROW(max_message_size, SIZE), "Kafka: a larger event is set aside. Raise it with the topic's `max.message.bytes`",
     MIB, KIB, 512 * MIB},
    {ROW(prefix, TEXT), "NATS and MQTT: what comes before the device and the topic. For MQTT the default has a slash",
     .usual_text = "moongate.events"},
    {ROW(create_stream, FLAG), "NATS: create a stream if none takes the subjects",
     true},
    {ROW(stream, TEXT), "NATS: the name of that stream",
     .usual_text = "MOONGATE"},
    {ROW(chain, FLAG), "NATS: send a distant server several events of a device at once, each naming the one before",
     true},
    {ROW(client_id, TEXT), "MQTT and Kafka: for a broker that wants a certain one. No two gateways may share one in MQTT"},
    {ROW(format, CHOICE), "MQTT: `\"original\"` publishes an MQTT device's own topic and payload",
     .choices = FORMATS},
    {ROW(require_subscriber, FLAG), "MQTT: an event waits while the broker says that nobody subscribes to it",
     true},
    {ROW(secret, TEXT), "Webhook: the key that batches are signed with"},

    {ACCESS(user, TEXT), "The name to log in with; for a webhook, by basic authentication"},
    {ACCESS(password, TEXT), "That user's password"},
    {ACCESS(token, TEXT), "NATS: its token. Webhook: a bearer token"},
    {ACCESS(credentials, PATH), "NATS: a `.creds` file, with a user's JWT and seed"},
    {ACCESS(ca, PATH), "The authorities to trust in place of the system's, as PEM"},
    {ACCESS(certificate, PATH), "A client certificate and its chain, as PEM"},
    {ACCESS(key, PATH), "That certificate's private key, as PEM with no passphrase"},

    {ROW(batch, COUNT), "The most events in a batch",
     500, 1, CONFIG_BATCH_LIMIT},
    {ROW(concurrency, COUNT), "The most batches that are under way at once, and the most connections",
     64, 1, CONFIG_CONCURRENCY_LIMIT},
    {ROW(timeout, DURATION), "Time to connect and have a batch answered",
     10, 0.01, 3600},
    {ROW(max_backoff, DURATION), "The longest wait between two attempts",
     30, 0.01, 3600},
};
// clang-format on

static struct sink_config *sink_of(struct block block) {
    return CONTAINER_OF(block.values, struct sink_config, block);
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

static bool check_prefix(struct block block, const char *separator, const char *wildcards,
                         struct error *error) {
    return is_route(sink_of(block)->prefix, separator, wildcards) ||
           block_fail(block, "prefix", error,
                      "\"prefix\" must be names with \"%s\" between them, and no wildcard or space",
                      separator);
}

static bool check_nats(struct block block, struct error *error) {
    return check_prefix(block, ".", "*>", error) &&
           (is_route(sink_of(block)->stream, "", ".*>/\\") ||
            block_fail(block, "stream", error,
                       "\"stream\" must have no space and none of . * > / \\"));
}

static bool check_mqtt(struct block block, struct error *error) {
    if (!block_gives(block, "prefix"))
        *strchr(sink_of(block)->prefix, '.') = '/';
    return check_prefix(block, "/", "+#", error);
}

static const struct server_kind MQTT_SERVER = {"mqtt", "mqtt", "mqtts"};
static const struct server_kind WEB_SERVER = {"webhook", "http", "https", .takes_path = true};

/* The keys of every sink that delivers by itself. */
#define PUSH "user password ca certificate key batch concurrency timeout max_backoff "

static const struct receiver {
    const char *key;
    const char *other_keys;           /* those that go with it, beside `topics` and `listeners` */
    const struct server_kind *server; /* If set, `access_check` reads its URL. */
    bool (*check)(struct block block, struct error *error);
} RECEIVERS[] = {
    {"pull", ""},
    {"postgres", PUSH "table tls", NULL, sink_check_postgres},
    {"kafka", PUSH "topic tls sasl max_message_size client_id", NULL, sink_check_kafka},
    {"nats", PUSH "prefix create_stream stream chain token credentials", &NATS_SERVER, check_nats},
    {"mqtt", PUSH "prefix client_id format require_subscriber", &MQTT_SERVER, check_mqtt},
    {"webhook", PUSH "secret token", &WEB_SERVER},
};

static const struct receiver *find_receiver(struct block block, struct error *error) {
    const struct receiver *found = NULL;
    for (const struct receiver *it = RECEIVERS; it < RECEIVERS + COUNT_OF(RECEIVERS); it++) {
        if (it == RECEIVERS ? !sink_of(block)->pull : !block_gives(block, it->key))
            continue;
        if (found) {
            error_set(error, "it has both \"%s\" and \"%s\"; write a sink for each", found->key,
                      it->key);
            return NULL;
        }
        found = it;
    }
    if (found)
        return found;
    error_set(error, "it has no destination; give it ");
    for (size_t i = 1; i < COUNT_OF(RECEIVERS); i++)
        error_set(error, "%s%s%s", error->text, i > 1 ? ", " : "", RECEIVERS[i].key);
    error_set(error, "%s or pull = true", error->text);
    return NULL;
}

static bool has_word(const char *words, const char *word) {
    size_t size = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += size)
        if ((at == words || at[-1] == ' ') && (!at[size] || at[size] == ' '))
            return true;
    return false;
}

/* Also sets the sink's `url`. */
static bool check_keys(struct block block, const struct receiver *receiver, struct error *error) {
    for (const struct option *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++) {
        if (!block_gives(block, row->name) || has_word("pull topics listeners", row->name))
            continue;
        if (!strcmp(row->name, receiver->key))
            sink_of(block)->url = *(char **)option_field(row, block.values);
        else if (!has_word(receiver->other_keys, row->name))
            return block_fail(block, row->name, error, "\"%s\" does not go with \"%s\"", row->name,
                              receiver->key);
    }
    return true;
}

static const char *item_of(const struct config_list *list, size_t index) {
    return ((char *const *)list->items)[index];
}

static bool has_listener(const struct config *config, const char *name) {
    for (size_t i = 0; i < config->listener_count; i++)
        if (!strcmp(config->listeners[i].block.name, name))
            return true;
    return false;
}

/* A filter that can match nothing would let the store trim events that nobody has seen. */
static bool check_filter(const struct config *config, struct block block, struct error *error) {
    const struct sink_config *sink = sink_of(block);
    const char *empty = block_gives(block, "topics") && !sink->topics.count         ? "topics"
                        : block_gives(block, "listeners") && !sink->listeners.count ? "listeners"
                                                                                    : NULL;
    if (empty)
        return block_fail(block, empty, error, "\"%s\" is empty; leave it out for all", empty);
    for (size_t i = 0; i < sink->listeners.count; i++)
        if (!has_listener(config, item_of(&sink->listeners, i)))
            return block_fail(block, "listeners", error, "there is no listener \"%s\"",
                              item_of(&sink->listeners, i));
    return true;
}

static bool check_sink(struct config *config, struct block block, struct error *error) {
    struct sink_config *sink = sink_of(block);
    const struct receiver *receiver = find_receiver(block, error);
    if (!receiver)
        return block_blame(block, NULL, error);
    sink->kind = receiver->key;
    return check_keys(block, receiver, error) && check_filter(config, block, error) &&
           (!receiver->check || receiver->check(block, error)) &&
           (!receiver->server ||
            access_check(&sink->access, block, receiver->server, sink->url, error));
}

static bool is_listed(const struct config_list *list, struct slice text) {
    for (size_t i = 0; i < list->count; i++)
        if (slice_is(text, item_of(list, i)))
            return true;
    return !list->count;
}

bool sink_config_takes(const struct sink_config *sink, struct slice topic, struct slice listener) {
    return is_listed(&sink->topics, topic) && is_listed(&sink->listeners, listener);
}

bool sink_config_same_filter(const struct sink_config *one, const struct sink_config *other) {
    for (const struct option *row = ROWS; row < ROWS + COUNT_OF(ROWS); row++)
        if (has_word("topics listeners", row->name) &&
            !option_equal(row, &one->block, &other->block))
            return false;
    return true;
}

const struct option_table SINK_OPTIONS = {"sink", ROWS, COUNT_OF(ROWS),
                                          OPTION_MANY(sinks, sink_count), .complete = check_sink};
