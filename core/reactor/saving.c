#include "reactor/saving.h"

#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_acceptor.h"
#include "io/inherited.h"
#include "io/proxy.h"
#include "io/tls.h"
#include "io/websocket.h"
#include "reactor/admission.h"
#include "reactor/choice.h"
#include "reactor/datagrams.h"
#include "reactor/egress.h"
#include "reactor/flow.h"
#include "reactor/groups.h"
#include "reactor/ingress.h"
#include "reactor/monitor.h"
#include "reactor/pause.h"
#include "reactor/stack.h"
#include "reactor/timeouts.h"

/* A connection in any other stage is not handed over. */
static const char *const STAGE_NAMES[] = {[STAGE_OPENING] = "opening",
                                          [STAGE_OPEN] = "open",
                                          [STAGE_FLUSHING] = "flushing",
                                          [STAGE_LINGERING] = "lingering"};

/* These must be the same in the new config, or the connection could not go on. */
static void save_listener(const struct listener_config *listener, enum stage stage,
                          struct saved record) {
    save_text(record, "stage", STAGE_NAMES[stage]);
    save_text(record, "listener", listener->block.name);
    save_flag(record, "removed", listener->block.state != BLOCK_ACTIVE || listener->is_removed);
    save_text(record, "transport", TRANSPORT_NAMES[listener->transport]);
    save_flag(record, "tls", listener->tls.context);
    save_text(record, "connect", listener->connect);
    save_address(record, "listen", &listener->listen);
    if (stage != STAGE_OPEN)
        return;
    save_text(record, "script", listener->script.name);
    save_flag(record, "shared_port", listener->scripts.count);
    save_text(record, "protocol", listener->protocol->name);
    save_flag(record, "whole_messages", framing_is_whole(listener->framing));
}

/* Returns the number of the script that the connection goes on under, or -1. As in a reload, a lone
 * script takes over from a lone one whatever its name. */
static int find_script(const struct listener_config *listener, const struct tape_item *record) {
    bool is_lone = !listener->scripts.count && !saved_flag(record, "shared_port");
    for (size_t i = 0; i < scripts_count(listener); i++) {
        const struct listener_config *it = scripts_at(listener, i);
        if ((is_lone || saved_is(record, "script", it->script.name)) &&
            saved_is(record, "protocol", it->protocol->name) &&
            saved_flag(record, "whole_messages") == framing_is_whole(it->framing))
            return it->script_number;
    }
    return -1;
}

static bool is_same_listener(const struct listener_config *listener,
                             const struct tape_item *record) {
    return !saved_flag(record, "removed") &&
           saved_is(record, "transport", TRANSPORT_NAMES[listener->transport]) &&
           saved_flag(record, "tls") == (listener->tls.context != NULL) &&
           saved_is(record, "connect", listener->connect ? listener->connect : "");
}

/* As in a reload, port 0 does not show that two listeners are one. */
static bool is_renamed_listener(const struct listener_config *listener,
                                const struct tape_item *record) {
    struct address listen = saved_address(record, "listen");
    bool has_script = !saved_is(record, "stage", STAGE_NAMES[STAGE_OPEN]);
    for (size_t i = 0; i < scripts_count(listener); i++)
        has_script |= saved_is(record, "script", scripts_at(listener, i)->script.name);
    return has_script && (listener->connect || listen.port) &&
           !memcmp(&listen, &listener->listen, sizeof listen) && is_same_listener(listener, record);
}

/* Returns the index of the listener that the connection goes on under, or -1. */
static int find_listener(const struct config *config, const struct tape_item *record) {
    int named = config_find_listener(config, saved_bytes(record, "listener"));
    if (named >= 0 && is_same_listener(&config->listeners[named], record))
        return named;
    for (size_t i = 0; i < config->listener_count; i++)
        if (is_renamed_listener(&config->listeners[i], record))
            return (int)i;
    return -1;
}

void saving_offer_scripts(const struct config *config, struct buffer **out) {
    for (size_t index = 0; index < config->listener_count; index++) {
        const struct listener_config *listener = &config->listeners[index];
        for (size_t i = 0; listener->block.state != BLOCK_GONE && i < scripts_count(listener);
             i++) {
            struct saved record = saved_record(out, "script");
            save_listener(scripts_at(listener, i), STAGE_OPEN, record);
            save_number(record, "key", saving_key(index, scripts_at(listener, i)->script_number));
            saved_end_record(record);
        }
    }
}

static bool has_place(const struct config *config, const struct tape_item *record) {
    int index = find_listener(config, record);
    if (index < 0)
        return false;
    const struct listener_config *listener = &config->listeners[index];
    struct address listen = saved_address(record, "listen");
    return find_script(listener, record) >= 0 &&
           (!listener_has_datagrams(listener) ||
            !memcmp(&listen, &listener->listen, sizeof listen));
}

void saving_find_dropped(const struct config *config, struct slice offer, struct buffer **keys) {
    struct tape tape = {0};
    for (struct slice bytes; saved_take(&offer, &bytes);) {
        const struct tape_item *record = saved_read(&tape, bytes);
        uint64_t key = saved_number(record, "key");
        if (saved_is(record, "kind", "script") && !has_place(config, record))
            buffer_append(keys, slice_of((uint8_t[]){(uint8_t)(key >> 8), (uint8_t)key}, 2));
    }
    tape_release(&tape);
}

static void save_layers(const struct connection *conn, struct saved record) {
    const struct transport *transport = &conn->stack->transport;
    size_t count = 0;
    for (const struct layer *it = transport->bottom; it; it = it->above)
        count++;
    pack_array(save_field(record, "layers"), count);
    for (struct layer *it = transport->bottom; it; it = it->above) {
        struct saved layer = saved_map(record.out);
        save_text(layer, "name", it->type->name);
        it->type->save(it, layer);
    }
    save_bytes(record, "facts", buffer_slice(transport->facts));
    save_number(record, "fact_count", transport->facts ? transport->fact_count : 0);
}

static struct layer *restore_layer(struct connection *conn, const struct tape_item *layer) {
    if (saved_is(layer, "name", "udp"))
        return datagrams_restore(conn, layer);
    if (saved_is(layer, "name", "proxy"))
        return proxy_layer_restore(layer);
    if (saved_is(layer, "name", "tls"))
        return tls_layer_restore(layer);
#if MOONGATE_WEBSOCKET
    if (saved_is(layer, "name", "websocket"))
        return websocket_layer_restore(layer);
#endif
    return NULL;
}

static bool restore_layers(struct connection *conn, const struct tape_item *record) {
    EACH_SAVED (record, "layers", saved) {
        struct layer *layer = restore_layer(conn, saved);
        if (!layer)
            return false;
        stack_push(conn, layer);
    }
    if (conn->stack) {
        buffer_append(&conn->stack->transport.facts, saved_bytes(record, "facts"));
        conn->stack->transport.fact_count = (uint8_t)saved_number(record, "fact_count");
    }
    return true;
}

static void save_input(const struct connection *conn, struct saved record) {
    const struct busy *busy = busy_of(conn);
    save_flag(record, "has_sent", conn->has_sent);
    save_flag(record, "unfinished", conn->unfinished);
    save_flag(record, "worker_frames", conn->worker_frames);
    save_flag(record, "framing_stopped", conn->pauses & PAUSE_LOGIN && !conn->choosing);
    save_flag(record, "peer_finished", conn->peer_finished);
    if (busy->framer)
        framer_save(busy->framer, saved_map(save_field(record, "framer")));
    size_t count = 0;
    for (struct message_walk walk = {busy->held.head}; message_walk_next(&walk);)
        count++;
    if (count)
        pack_array(save_field(record, "held"), count);
    for (struct message_walk walk = {busy->held.head}; count--;)
        pack_binary(record.out, message_payload(message_walk_next(&walk)));
}

static void restore_input(struct connection *conn, const struct tape_item *record) {
    conn->has_sent = saved_flag(record, "has_sent");
    conn->unfinished = saved_flag(record, "unfinished");
    conn->worker_frames = saved_flag(record, "worker_frames");
    conn->peer_finished = saved_flag(record, "peer_finished");
    const struct tape_item *framer = tape_member(record, "framer");
    if (framer)
        framer_restore(busy_open(conn)->framer = memory_new(1, sizeof(struct framer)), framer);
    EACH_SAVED (record, "held", bytes)
        message_append(&busy_open(conn)->held, NO_HANDLE, (struct outgoing){0},
                       saved_item_bytes(bytes));
}

void saving_save(struct connection *conn, int fd, struct slice worker_half, struct handover *out) {
    struct saved record = saved_record(&out->records, "connection");
    save_listener(listener_of(conn), conn->stage, record);
    if (fd == FD_SHARED)
        save_number(record, "socket_index", datagrams_socket_index(conn));
    else
        save_descriptor(out, record, "socket", fd);
    save_address(record, "peer", &conn->peer);
    save_number(record, "opened_at",
                conn->is_stranger ? conn->stranger->opened_at : conn->opened_at);
    save_flag(record, "logged_in", conn->logged_in);
    save_flag(record, "said_goodbye", conn->said_goodbye);
    /* The relay sends the output that is encrypted already. */
    if (fd == conn->io.fd)
        save_chain(record, "output", &busy_of(conn)->output);
    save_flag(record, "has_close_deadline", conn->has_close_deadline);
    if (conn->stage > STAGE_OPEN)
        save_text(record, "reason", REASON_NAMES[busy_of(conn)->reason]);
    else if (conn->stack)
        save_layers(conn, record);
    save_input(conn, record);
    choice_save(conn, record);
    timeouts_save(conn, record);
    admission_save(conn, record);
    groups_save(conn, record);
    save_bytes(record, "worker", worker_half);
    saved_end_record(record);
}

static void restore_parts(struct connection *conn, const struct tape_item *record) {
    struct reactor *reactor = reactor_of(conn);
    conn->opened_at = clock_earlier(saved_number(record, "opened_at"), reactor->loop.now);
    conn->logged_in = saved_flag(record, "logged_in");
    conn->said_goodbye = saved_flag(record, "said_goodbye");
    conn->has_close_deadline = saved_flag(record, "has_close_deadline");
    struct slice output = saved_bytes(record, "output");
    if (output.size)
        chain_append(&busy_open(conn)->output, output);
    conn->blocked = output.size;
    metric_add(METRIC_OUTPUT_BYTES, output.size);
    if (conn->stage > STAGE_OPEN)
        busy_open(conn)->reason = (uint8_t)reason_of(saved_bytes(record, "reason"));
    else
        monitor_count(conn);
    restore_input(conn, record);
    choice_restore(conn, record);
    timeouts_restore(conn, record);
    admission_restore(conn, record);
    groups_restore(conn, record);
    pause_set(conn, PAUSE_LOGIN, saved_flag(record, "framing_stopped"));
    if (listener_of(conn)->connect)
        bus_send_now(reactor->bus, BUS_ACCEPTOR, NO_HANDLE,
                     MESSAGE(ACCEPTOR_DIALLED, conn->listener), NO_BYTES);
    else if (conn->io.fd != FD_SHARED)
        capacity_count_socket(reactor->bus->capacity, +1);
}

static bool leave_out(const struct tape_item *record) {
    if (saved_bytes(record, "reason").size) /* The old process has logged its close. */
        return true;
    struct address peer = saved_address(record, "peer");
    LOG_SAMPLED("upgrade leaves out", LOG_INFO, "connection closed",
                log_text("reason", REASON_NAMES[REASON_UPGRADE]),
                log_text("cause", "the new config lacks its listener or its script"),
                log_text("peer", address_format(&peer).text),
                log_slice("listener", saved_bytes(record, "listener")));
    return true;
}

bool saving_restore(struct reactor *reactor, const struct tape_item *record, struct error *error) {
    enum stage stage = 0;
    while (stage < COUNT_OF(STAGE_NAMES) &&
           !(STAGE_NAMES[stage] && saved_is(record, "stage", STAGE_NAMES[stage])))
        stage++;
    if (stage == COUNT_OF(STAGE_NAMES))
        return error_set(error, "a connection is in a stage that is unknown");
    int index = find_listener(reactor->config, record);
    if (index < 0)
        return leave_out(record);
    const struct listener_config *listener = &reactor->config->listeners[index];
    int script = stage == STAGE_OPEN ? find_script(listener, record) : NO_SCRIPT;
    const struct tape_item *layers = tape_member(record, "layers");
    bool is_udp = listener_has_datagrams(listener);
    if (is_udp && !(tape_is(layers, TAPE_ARRAY) && layers->size))
        return error_set(error, "a UDP peer has no layer");
    if (script < 0 || (is_udp && !datagrams_can_restore(reactor, layers + 1)))
        return leave_out(record);
    int fd = is_udp ? FD_SHARED : inherited_take(record, "socket");
    if (fd == FD_GONE)
        return error_set(error, "a connection has no socket");

    struct address peer = saved_address(record, "peer");
    struct connection *conn = ingress_new(reactor, (uint8_t)index, fd, &peer);
    conn->stage = stage & 7U;
    conn->script = (uint8_t)script;
    if (!restore_layers(conn, record))
        return error_set(error, "a connection has a layer that is unknown or damaged");
    restore_parts(conn, record);
    if (stage == STAGE_OPEN)
        flow_send(conn, MESSAGE(ORDER_RESTORE, conn->peer, conn->listener, conn->script),
                  saved_bytes(record, "worker"));
    return true;
}

void saving_resume(struct connection *conn) {
    pause_update_io(conn);
    timeouts_review_login(conn);
    timeouts_arm(conn);
    egress_review(conn);
    connection_weigh(conn);
    choice_resume(conn);
    stack_reload(conn);
}
