/* The gateway's settings. Once it is shared between threads a config never changes: a reload makes
 * a new one, and each holder releases the old. Durations are milliseconds, and 0 means off. */
#pragma once

#include <lua.h>
#include <stdatomic.h>

#include "base/address.h"
#include "base/slice.h"

enum { CONFIG_BLOCK_LIMIT = 256, CONFIG_LOGIN_TYPE_LIMIT = 8 };
enum { CONFIG_BATCH_LIMIT = 1000, CONFIG_CONCURRENCY_LIMIT = 256 };
enum { CONFIG_SERVER_LIMIT = 16, NODE_NAME_LIMIT = 63 };

/* A listener or a sink keeps its index through reloads, so one that was removed leaves its place in
 * the array behind. See succession.h. */
enum block_state {
    BLOCK_ACTIVE,
    BLOCK_DRAINING, /* A removed listener keeps its settings while it has connections. */
    BLOCK_GONE,     /* Only the name is left, for messages that are still on their way. */
};

/* What every block starts with. */
struct config_block {
    char *name;
    int line;       /* 0 if the file has no such block */
    uint64_t given; /* a bit for each row of the block's option table that the file sets */
    enum block_state state;
    atomic_uint *holders; /* These configs share what a named block's values point to. */
};

/* The value of an option with OPTION_LIST. */
struct config_list {
    void *items;
    size_t count;
};

struct gateway_config {
    struct config_block block;
    uint32_t reactors, workers;
    bool pin_threads;
    char *data_dir;
    uint32_t handler_cpu, handler_timeout, stuck_cpu, max_waiting;
    uint32_t drain_delay, drain_timeout, drain_rate;
    uint32_t upgrade_timeout, tls_relay_time;
    uint64_t worker_memory, buffer_memory;
    uint32_t tenant_message_rate, max_lag;
    uint32_t log_level, log_format;

    uint32_t http_timeout, http_concurrency, http_queue, redis_timeout, redis_queue;
    uint64_t http_max_response, redis_max_response, shared_memory;
    char *http_ca;
};

struct tls_config {
    struct config_block block;
    struct config_list certificate, key; /* char * */
    char *client_ca, *ciphers;
    bool client_optional, psk;
    uint32_t min_version;

    uint64_t expires;               /* The first certificate to expire does so at this Unix time. */
    struct ssl_ctx_st *context;     /* NULL without TLS */
    struct certificate_id *revoked; /* sorted; see revocations.h */
    size_t revoked_count;
};

enum listener_transport { TRANSPORT_TCP, TRANSPORT_WEBSOCKET, TRANSPORT_UDP };

/* The enum indexes this list, which ends in NULL. */
extern const char *const TRANSPORT_NAMES[];

enum overload_policy { OVERLOAD_PAUSE, OVERLOAD_BUSY, OVERLOAD_SHED, OVERLOAD_CLOSE };

/* A script as the config names it. */
struct script_entry {
    char *name, *path;
    struct slice settings; /* msgpack that overrides the listener's, or empty */
};

/* See scripts.c. */
enum { SCRIPTS_PER_LISTENER = 24, SCRIPT_NUMBERS = 64, NO_SCRIPT = SCRIPT_NUMBERS - 1 };

struct listener_config {
    struct config_block block;
    struct address listen;
    char *connect; /* in place of `listen`, or NULL */
    uint32_t connect_timeout, max_backoff;
    struct script_entry script;
    struct config_list scripts; /* struct script_entry, in place of `script` */
    char *files;
    struct slice settings; /* msgpack */
    double keep_frames;    /* seconds */

    uint32_t transport, handshake_timeout;
    struct tls_config tls;
    struct config_list proxy_protocol; /* struct network */

    uint32_t backlog, keepalive, max_connections, max_commands;
    uint32_t max_connections_per_ip, max_connections_before_login, accept_rate, message_rate;
    uint32_t overload, overload_after, slow_reader_timeout;
    uint64_t receive_buffer, send_buffer;
    bool allow_io, allow_os, allow_ffi;
    bool no_delay, reuse_port;

    uint64_t max_frame, max_login_frame, max_decoded, deflate_above;
    uint64_t low_watermark, high_watermark, max_output;
    uint64_t input_watermark, max_input;

    uint32_t idle_timeout, write_idle_timeout, all_idle_timeout;
    uint32_t ping_interval, ping_timeout;
    uint32_t login_timeout, partial_timeout, write_timeout, close_timeout;

    /* Loading the script sets these, before the config is shared. */
    struct slice sources; /* the script and its modules as they were read, for all workers */
    struct slice summary; /* msgpack: its entry in `GET /v1/scripts` */
    uint16_t login_types[CONFIG_LOGIN_TYPE_LIMIT];
    size_t login_type_count;
    bool needs_login, identity_only;
    bool lenient_utf8; /* A WebSocket's text messages need not be UTF-8. */
    const struct protocol *protocol;
    const struct framing *framing; /* These are the protocol's frame rules, if it has any. */
    size_t max_message;            /* This is `max_frame` with the protocol's header. */

    /* See scripts.c. */
    struct listener_config *variants;
    struct listener_config **by_number;
    uint8_t script_number, next_number;
    bool is_removed;
};

/* Returns the listener as it is for the connections of one of its scripts. */
static inline const struct listener_config *listener_variant(const struct listener_config *it,
                                                             uint8_t number) {
    return it->by_number && it->by_number[number] ? it->by_number[number] : it;
}

static inline size_t scripts_count(const struct listener_config *listener) {
    return listener->scripts.count ? listener->scripts.count : 1;
}

/* Returns the variant for the script at that place in the config. */
static inline const struct listener_config *scripts_at(const struct listener_config *listener,
                                                       size_t place) {
    return listener->variants ? &listener->variants[place] : listener;
}

/* Whether a new connection may have the script with that number. */
static inline bool scripts_has(const struct listener_config *listener, uint8_t number) {
    const struct listener_config *variant = listener_variant(listener, number);
    return number != NO_SCRIPT && variant->script_number == number && !variant->is_removed;
}

/* Makes the variants, if the listener has `scripts`. */
void scripts_make_variants(struct listener_config *listener);

/* Gives the scripts of `fresh` the numbers that they have in `old`. */
void scripts_succeed(struct listener_config *fresh, const struct listener_config *old);

/* Whether a connection of the one script could go on under the other. */
bool scripts_are_same_kind(const struct listener_config *one, const struct listener_config *other);

void scripts_free(struct listener_config *listener);

/* Whether its transport carries whole messages, which are neither joined nor cut. */
static inline bool listener_keeps_messages(const struct listener_config *listener) {
    return listener->transport != TRANSPORT_TCP;
}

/* Whether each message stands alone, so that a bad one is no reason to close. */
static inline bool listener_has_datagrams(const struct listener_config *listener) {
    return listener->transport == TRANSPORT_UDP;
}

enum when_full { WHEN_FULL_REFUSE, WHEN_FULL_DROP_OLDEST };

struct store_config {
    struct config_block block;
    uint32_t retention; /* seconds */
    uint32_t max_queued_commands;
    uint64_t max_size, max_queue, error_budget, max_frames_size;
    uint32_t when_full; /* enum when_full */
    double device_share;
};

/* How to reach a server, and the credentials for it. */
struct access {
    char *user, *password, *token, *credentials, *ca, *certificate, *key;

    /* From the URLs. */
    bool secure;
    unsigned server_count;
    uint16_t port; /* or 0 */
    char host[256];
};

enum sink_format { SINK_FORMAT_EVENT, SINK_FORMAT_ORIGINAL };

enum { POSTGRES_TABLE_LIMIT = 200 };

extern const char *const SASL_MECHANISMS[];

struct sink_config {
    struct config_block block;
    bool pull;
    char *nats, *mqtt, *webhook, *postgres, *kafka; /* without `pull`, exactly one is set */
    const char *kind, *url;               /* the key that names the receiver, and its value */
    struct config_list topics, listeners; /* char * */
    char *prefix, *stream, *client_id, *secret, *table, *topic;
    bool create_stream, chain, require_subscriber, tls;
    uint32_t format; /* enum sink_format */
    uint32_t sasl;   /* an index into SASL_MECHANISMS */
    uint64_t max_message_size;
    struct access access;
    uint32_t batch, concurrency, timeout, max_backoff;
};

/* Whether the sink's `topics` and `listeners` let such an event through. */
bool sink_config_takes(const struct sink_config *sink, struct slice topic, struct slice listener);
bool sink_config_same_filter(const struct sink_config *one, const struct sink_config *other);

struct cluster_config {
    struct config_block block;
    char *nats, *name;
    char *node; /* set even without the block */
    uint32_t node_timeout, replicas;
    uint32_t key_retention; /* seconds */
    struct access access;
};

struct devices_config {
    struct config_block block;
    char *file, *encoding;
    char *url, *token;
    uint32_t timeout, max_calls, queue_timeout;
    bool allow_any;
    uint32_t max_failures, max_failures_per_ip, failure_window;

    struct device_list *list; /* from `file`, or NULL */
};

enum { ADMIN_TOKEN_LIMIT = 512, TOKEN_NAME_LIMIT = 63 };

/* This is the name of the block's own `token`, or of the generated one. */
#define DEFAULT_TOKEN_NAME "default"

/* Each role may do all that the earlier ones may. A public route needs no token. */
enum role { ROLE_READ, ROLE_COMMAND, ROLE_ADMIN, ROLE_PUBLIC };

extern const char *const ROLE_NAMES[];

struct token_config {
    struct config_block block;
    char *token, *tenant;
    uint32_t role;
};

struct admin_tls_config {
    struct config_block block;
    char *certificate, *key;
};

struct admin_config {
    struct config_block block;
    struct address listen;
    struct admin_tls_config tls;
    char *token;
    struct config_list tokens; /* struct token_config */
    uint32_t max_connections;
    uint64_t max_body;
    uint32_t request_timeout, idle_timeout, stuck_timeout;
};

struct config_source {
    const char *path;
    struct slice text;
};

struct config {
    atomic_uint holders;
    struct config_source source;
    struct gateway_config gateway;
    struct admin_config admin;
    struct listener_config *listeners;
    size_t listener_count;
    struct devices_config devices;
    struct store_config store;
    struct sink_config *sinks;
    size_t sink_count;
    struct cluster_config cluster;
    uint8_t next_listener, next_sink; /* The search for an index to use again starts here. */
};

/* These skip what a reload has removed. The counts above include it. */
#define EACH_ACTIVE(type, it, blocks, count)                                                       \
    for (const type *(it) = (blocks); (it) && (it) < (blocks) + (count); (it)++)                   \
        if ((it)->block.state == BLOCK_ACTIVE)
#define EACH_LISTENER(config, it)                                                                  \
    EACH_ACTIVE (struct listener_config, it, (config)->listeners, (config)->listener_count)
#define EACH_SINK(config, it)                                                                      \
    EACH_ACTIVE (struct sink_config, it, (config)->sinks, (config)->sink_count)

/* Whether the `files` folder that the listener names exists. `moongate check` only warns of a
 * missing one, since it may be made later. */
bool listener_check_files(const struct config *config, const struct listener_config *listener,
                          struct error *error);

static inline bool config_has_listener(const struct config *config, size_t index) {
    return config && index < config->listener_count &&
           config->listeners[index].block.state == BLOCK_ACTIVE;
}

static inline bool config_has_sink(const struct config *config, size_t index) {
    return config && index < config->sink_count && config->sinks[index].block.state == BLOCK_ACTIVE;
}

/* Only a push sink has a thread. */
static inline bool config_has_push_sink(const struct config *config, size_t index) {
    return config_has_sink(config, index) && !config->sinks[index].pull;
}

/* Returns the index of the listener with that name, or -1. */
int config_find_listener(const struct config *config, struct slice name);

size_t config_count_listeners(const struct config *config);
size_t config_count_sinks(const struct config *config);

/* The index is a listener's. */
struct listener_set {
    bool has[CONFIG_BLOCK_LIMIT];
};

/* Reads and checks the file, but not the scripts that it names. NULL on failure. */
struct config *config_load(const char *path, struct error *error);

/* Reads the keys but opens no other file, for a tool that needs only a few of them. */
struct config *config_peek(const char *path, struct error *error);

/* As `config_load`, from a text and its `moongate.ConfigCall`s on top of the stack. */
struct config *config_of_calls(const char *path, lua_State *lua, struct error *error);

/* Takes the timeouts in the Lua table at `index` for those that the file does not set. */
bool config_propose(struct listener_config *listener, lua_State *lua, int index,
                    struct error *error);

/* Puts the file, line and name of a listener before the error, and returns false. */
bool config_blame(const struct config *config, size_t listener, const char *key,
                  struct error *error);

/* Whether the text can be the admin token. The error reads on from "the token". */
bool config_check_token(struct slice token, struct error *error);

const struct config *config_hold(const struct config *config);
void config_release(const struct config *held);
