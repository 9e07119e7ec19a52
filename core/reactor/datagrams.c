#include "reactor/datagrams.h"

#include <stdlib.h>

#include "base/bucket.h"
#include "base/log.h"
#include "bus/to_acceptor.h"
#include "health/symptoms.h"
#include "io/inherited.h"
#include "io/udp.h"
#include "reactor/device_log.h"
#include "reactor/ingress.h"
#include "reactor/monitor.h"
#include "reactor/stack.h"

enum { BATCHES_PER_ITERATION = 4 };

/* A source address can be forged, so until a login we send it at most this many times what it sent,
 * as QUIC does. Headers count, so that many tiny answers are no way around it. */
enum { AMPLIFICATION = 3, HEADERS = 28, ALLOWANCE_LIMIT = AMPLIFICATION * UDP_ROOM };

/* An endpoint is this reactor's socket of one port. After a reload, its peers may be those of
 * several listeners. */
struct endpoint {
    ev_io io;
    struct endpoint *next;
    struct reactor *reactor;
    const struct udp_port *port;
    uint8_t listener; /* New peers are this one's. */
    bool is_closed;   /* It takes no new peer, and is freed after its last. */
    size_t peer_count;
    uint32_t overflows;
    uint64_t framing_work; /* All strangers share one budget for skipping noise. */
    struct bucket accepts;
    uint64_t paused_until;
    struct index peers;
    struct udp_output output;
    struct datagram_capture *capture;
};

struct peer {
    struct layer layer;
    struct index_node node;
    struct endpoint *endpoint;
    struct connection *conn;
    struct udp_path path;
    uint32_t allowance;
    bool listed;
};

static const struct listener_config *settings_of(const struct endpoint *endpoint) {
    return &endpoint->reactor->config->listeners[endpoint->listener];
}

static struct slice key_of(const struct udp_path *path) {
    return slice_of(path, sizeof *path);
}

static void flush(struct endpoint *endpoint) {
    if (!endpoint->output.count)
        return;
    struct udp_outcome outcome = udp_send(endpoint->io.fd, &endpoint->output);
    metric_add(METRIC_DATAGRAMS_WRITTEN, outcome.sent);
    METRIC_ADD_FOR(endpoint->listener, BYTES_WRITTEN, outcome.bytes);
    metric_add(METRIC_DATAGRAMS_DROPPED + DROP_SEND_FAILED, outcome.failed);
    if (outcome.failed)
        LOG_SAMPLED(DROP_NAMES[DROP_SEND_FAILED], LOG_WARN, "cannot send datagrams",
                    log_text("listener", settings_of(endpoint)->block.name),
                    log_text("error", strerror(outcome.cause)),
                    log_number("count", outcome.failed));
}

static void peer_write(struct layer *layer, struct slice bytes) {
    struct peer *peer = CONTAINER_OF(layer, struct peer, layer);
    struct endpoint *endpoint = peer->endpoint;
    size_t cost = peer->conn->logged_in ? 0 : bytes.size + HEADERS;
    if (cost > peer->allowance) {
        device_log_drop(peer->conn, DROP_AMPLIFICATION,
                        "until conn:login, a peer is sent at most three times what it sent");
        return;
    }
    peer->allowance -= (uint32_t)cost;
    if (endpoint->capture)
        endpoint->capture->send(endpoint->capture, &peer->path.peer, bytes);
    else
        udp_stage(&endpoint->output, &peer->path, bytes);
    if (endpoint->output.count == UDP_BATCH)
        flush(endpoint);
}

static void unlist(struct peer *peer) {
    if (peer->listed)
        index_remove(&peer->endpoint->peers, &peer->node);
    peer->listed = false;
}

static void peer_free(struct layer *layer) {
    struct peer *peer = CONTAINER_OF(layer, struct peer, layer);
    unlist(peer);
    peer->endpoint->peer_count--;
    free(peer);
}

/* The kernel spreads peers evenly over the reactors, so each has an equal part of the rate. */
static void charge_accept(struct endpoint *endpoint) {
    unsigned reactors = endpoint->reactor->bus->reactor_count;
    uint32_t rate = (settings_of(endpoint)->accept_rate + reactors - 1) / reactors;
    endpoint->paused_until = bucket_take(&endpoint->accepts, rate, 1, endpoint->reactor->loop.now);
}

/* The socket itself went to the new process with the port. */
static void peer_save(struct layer *layer, struct saved map) {
    const struct peer *peer = CONTAINER_OF(layer, struct peer, layer);
    pack_uint32(save_field(map, "socket"), (uint32_t)peer->endpoint->io.fd);
    save_address(map, "peer", &peer->path.peer);
    save_address(map, "local", &peer->path.local);
    save_number(map, "interface", peer->path.interface);
    save_number(map, "allowance", peer->allowance);
}

static struct peer *peer_new(struct endpoint *endpoint, const struct udp_path *path) {
    static const struct layer_type TYPE = {"udp", layer_up, peer_write, .free = peer_free,
                                           .save = peer_save};
    struct peer *peer = memory_new(1, sizeof *peer);
    *peer = (struct peer){{&TYPE}, .endpoint = endpoint, .path = *path, .listed = true};
    index_add(&endpoint->peers, &peer->node, key_of(&peer->path));
    endpoint->peer_count++;
    return peer;
}

static struct peer *peer_add(struct endpoint *endpoint, const struct udp_path *path) {
    struct peer *peer = peer_new(endpoint, path);
    metric_add(METRIC_ACCEPTS, 1);
    peer->conn =
        ingress_add(endpoint->reactor, endpoint->listener, FD_SHARED, &path->peer, &peer->layer);
    /* A refused peer must not use up the rate of the others. */
    if (connection_has_socket(peer->conn))
        charge_accept(endpoint);
    layer_opened(&peer->layer);
    return peer;
}

/* A datagram from a closing peer's address begins a new connection. */
static struct peer *peer_find(struct endpoint *endpoint, const struct udp_path *path) {
    struct index_node *node = index_find(&endpoint->peers, key_of(path));
    struct peer *peer = node ? CONTAINER_OF(node, struct peer, node) : NULL;
    if (!peer || peer->conn->stage <= STAGE_OPEN)
        return peer;
    unlist(peer);
    return NULL;
}

/* Bytes that only a script's size function can judge count as a frame. */
static bool holds_frame_of(struct endpoint *endpoint, const struct listener_config *listener,
                           struct slice bytes) {
    struct framer framer = {
        .input = bytes, .scratch.work = endpoint->framing_work, .stalled = true};
    enum cut_result result =
        listener->protocol->cut(&framer, &(struct cut_context){listener}, &(struct cut){0});
    endpoint->framing_work = framer.scratch.work;
    framer_close(&framer);
    return result == CUT_FRAME || result == CUT_ASK;
}

static bool holds_a_frame(struct endpoint *endpoint, const struct address *peer,
                          struct slice bytes) {
    const struct listener_config *listener = settings_of(endpoint);
    for (size_t i = 0; i < scripts_count(listener); i++)
        if (holds_frame_of(endpoint, scripts_at(listener, i), bytes))
            return true;
    if (listener->variants)
        monitor_unknown_protocol(endpoint->reactor, endpoint->listener, peer, bytes);
    return false;
}

/* Returns NULL, with the cause, if the datagram must be dropped. */
static struct peer *admit_peer(struct endpoint *endpoint, const struct udp_path *path,
                               struct slice bytes, enum drop *cause) {
    if (endpoint->is_closed || endpoint->reactor->drain.begun || endpoint->reactor->halted)
        *cause = DROP_DRAINING;
    else if (endpoint->reactor->loop.now < endpoint->paused_until)
        *cause = DROP_ACCEPT_RATE;
    else if (!holds_a_frame(endpoint, &path->peer, bytes))
        *cause = DROP_NOT_A_FRAME;
    else
        return peer_add(endpoint, path);
    if (*cause == DROP_ACCEPT_RATE)
        symptoms_note(endpoint->reactor->bus->symptoms, endpoint->listener, SYMPTOM_ACCEPT_RATE,
                      NO_BYTES);
    return NULL;
}

/* `peer` is NULL if the path is new. */
static void deliver(struct endpoint *endpoint, struct peer *peer, const struct udp_path *path,
                    struct slice bytes) {
    const struct listener_config *listener = peer ? listener_of(peer->conn) : settings_of(endpoint);
    enum drop cause = DROP_PAUSED;
    const char *detail = NULL;
    if (!bytes.size || (framing_is_whole(listener->framing) && bytes.size > listener->max_frame)) {
        cause = DROP_NOT_A_FRAME;
        detail = bytes.size ? REASON_NAMES[REASON_FRAME_TOO_LARGE] : "empty";
    } else if (!peer) {
        peer = admit_peer(endpoint, path, bytes, &cause);
    }
    if (!peer) {
        monitor_drop(listener, &path->peer, cause, detail);
        return;
    }
    if (detail || !ingress_admits(peer->conn)) {
        device_log_drop(peer->conn, cause, detail);
        return;
    }
    size_t allowance = peer->allowance + AMPLIFICATION * (bytes.size + HEADERS);
    peer->allowance = allowance < ALLOWANCE_LIMIT ? (uint32_t)allowance : ALLOWANCE_LIMIT;
    stack_read(peer->conn, bytes);
}

static struct endpoint *endpoint_find(struct reactor *reactor, int fd) {
    struct endpoint *endpoint = reactor->endpoints;
    while (endpoint && endpoint->io.fd != fd)
        endpoint = endpoint->next;
    return endpoint;
}

/* When a port goes from the wildcard to one address, the new sockets get the datagrams of the old
 * ones' peers, and the kernel spreads them over the reactors in another way. */
static void seek_peer(struct reactor *reactor, const struct REACTOR_DATAGRAM *it,
                      struct slice bytes) {
    for (struct endpoint *endpoint = reactor->endpoints; endpoint; endpoint = endpoint->next) {
        struct peer *peer =
            endpoint->port->bound.port == it->port ? peer_find(endpoint, &it->path) : NULL;
        if (peer) {
            deliver(endpoint, peer, &it->path, bytes);
            return;
        }
    }
    bus_send_now(reactor->bus, bus_reactor((reactor->id + 1) % reactor->bus->reactor_count),
                 NO_HANDLE, MESSAGE_FROM(REACTOR_DATAGRAM, it), bytes);
}

void datagrams_take_passed(struct reactor *reactor, const struct REACTOR_DATAGRAM *it,
                           struct slice bytes) {
    struct endpoint *endpoint = endpoint_find(reactor, it->fd);
    if (it->origin != reactor->id)
        seek_peer(reactor, it, bytes);
    else if (endpoint)
        deliver(endpoint, peer_find(endpoint, &it->path), &it->path, bytes);
}

static void take(struct endpoint *endpoint, const struct udp_path *path, struct slice bytes) {
    METRIC_ADD_FOR(endpoint->listener, BYTES_READ, bytes.size);
    struct reactor *reactor = endpoint->reactor;
    struct peer *peer = peer_find(endpoint, path);
    if (peer || !endpoint->port || !endpoint->port->has_predecessor)
        deliver(endpoint, peer, path, bytes);
    else if (buffer_pressure() == BUFFER_EXHAUSTED)
        monitor_drop(settings_of(endpoint), &path->peer, DROP_PAUSED, NULL);
    else
        seek_peer(reactor,
                  &(struct REACTOR_DATAGRAM){*path, reactor->id, endpoint->io.fd,
                                             endpoint->port->bound.port},
                  bytes);
}

static void on_readable(struct ev_loop *ev, ev_io *io, int events) {
    (void)ev, (void)events;
    struct endpoint *endpoint = CONTAINER_OF(io, struct endpoint, io);
    struct udp_input *input = endpoint->reactor->udp_input;
    uint32_t overflows = endpoint->overflows;
    unsigned count = UDP_BATCH;
    for (int batch = 0; batch < BATCHES_PER_ITERATION && count == UDP_BATCH; batch++) {
        count = udp_receive(io->fd, input, &endpoint->overflows);
        metric_add(METRIC_DATAGRAMS_READ, count);
        for (unsigned i = 0; i < count; i++)
            take(endpoint, &input->paths[i], slice_of(input->bytes[i], input->sizes[i]));
    }
    if (count == UDP_BATCH) /* More are waiting, and would overflow the socket between polls. */
        batching_hurry(&endpoint->reactor->batching, endpoint->reactor->loop.woke_us);
    metric_add(METRIC_DATAGRAMS_DROPPED + DROP_RECEIVE_BUFFER, endpoint->overflows - overflows);
}

static struct endpoint *endpoint_add(struct reactor *reactor, uint8_t listener) {
    struct endpoint *endpoint = memory_new(1, sizeof *endpoint);
    endpoint->next = reactor->endpoints;
    endpoint->reactor = reactor;
    endpoint->listener = listener;
    return reactor->endpoints = endpoint;
}

static void release_port(struct reactor *reactor, const struct udp_port *port) {
    bus_send_now(reactor->bus, BUS_ACCEPTOR, NO_HANDLE, MESSAGE(ACCEPTOR_UDP_RELEASED, port),
                 NO_BYTES);
}

void datagrams_serve(struct reactor *reactor, const struct REACTOR_UDP_PORT *udp) {
    if (!reactor->udp_input)
        reactor->udp_input = memory_new(1, sizeof *reactor->udp_input);
    struct endpoint *endpoint = endpoint_find(reactor, udp->fd);
    if (endpoint) {
        release_port(reactor, udp->port);
    } else {
        endpoint = endpoint_add(reactor, udp->listener);
        endpoint->port = udp->port;
        ev_io_init(&endpoint->io, on_readable, udp->fd, EV_READ);
        ev_io_start(reactor->loop.ev, &endpoint->io);
    }
    endpoint->listener = udp->listener;
    endpoint->is_closed = udp->is_closed;
    datagrams_flush(reactor); /* A port without peers is then free when the reload ends. */
}

unsigned datagrams_socket_index(const struct connection *conn) {
    const struct endpoint *endpoint =
        CONTAINER_OF(conn->stack->transport.bottom, struct peer, layer)->endpoint;
    unsigned index = 0;
    while (endpoint->port->sockets[index] != endpoint->io.fd)
        index++;
    return index;
}

static struct endpoint *find_inherited(struct reactor *reactor, const struct tape_item *layer) {
    struct endpoint *endpoint = reactor->endpoints;
    while (endpoint && endpoint->io.fd != inherited_peek(layer, "socket"))
        endpoint = endpoint->next;
    return endpoint;
}

bool datagrams_can_restore(struct reactor *reactor, const struct tape_item *layer) {
    return find_inherited(reactor, layer);
}

struct layer *datagrams_restore(struct connection *conn, const struct tape_item *layer) {
    struct endpoint *endpoint = find_inherited(reactor_of(conn), layer);
    struct udp_path path = {saved_address(layer, "peer"), saved_address(layer, "local"),
                            (uint32_t)saved_number(layer, "interface")};
    if (!endpoint || peer_find(endpoint, &path))
        return NULL;
    struct peer *peer = peer_new(endpoint, &path);
    peer->conn = conn;
    peer->allowance = (uint32_t)saved_number(layer, "allowance");
    return &peer->layer;
}

void datagrams_simulate(struct reactor *reactor, struct datagram_capture *capture) {
    endpoint_add(reactor, 0)->capture = capture;
}

void datagrams_feed(struct reactor *reactor, const struct address *peer, struct slice bytes) {
    take(reactor->endpoints, &(struct udp_path){.peer = *peer}, bytes);
}

void datagrams_open_peer(struct reactor *reactor, const struct address *peer) {
    const struct udp_path path = {.peer = *peer};
    if (!peer_find(reactor->endpoints, &path))
        peer_add(reactor->endpoints, &path);
}

bool datagrams_end_peer(struct reactor *reactor, const struct address *peer) {
    struct peer *found = peer_find(reactor->endpoints, &(struct udp_path){.peer = *peer});
    if (found)
        layer_end(&found->layer, REASON_NAMES[REASON_PEER_CLOSED], NULL);
    return found;
}

void datagrams_flush(struct reactor *reactor) {
    for (struct endpoint **link = &reactor->endpoints, *it; (it = *link);) {
        flush(it);
        if (!it->is_closed || it->peer_count || it->port->has_predecessor) {
            link = &it->next;
            continue;
        }
        *link = it->next;
        ev_io_stop(reactor->loop.ev, &it->io);
        release_port(reactor, it->port);
        free(it);
    }
}

void datagrams_free(struct reactor *reactor) {
    for (struct endpoint *it = reactor->endpoints, *next; it; it = next) {
        next = it->next;
        free(it);
    }
    free(reactor->udp_input);
}
