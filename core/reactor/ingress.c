#include "reactor/ingress.h"

#include "base/metrics.h"
#include "io/proxy.h"
#include "io/socket.h"
#include "reactor/budget.h"
#include "reactor/choice.h"
#include "reactor/close.h"
#include "reactor/egress.h"
#include "reactor/flow.h"
#include "reactor/monitor.h"
#include "reactor/pause.h"
#include "reactor/stack.h"

/* Handshakes cost far more than frames, so they get only this much of each iteration. */
enum { OPENING_US_PER_ITERATION = 2000 };

static void read_socket(struct connection *conn) {
    /* While buffer memory is tight, reads are smaller. Once it is used up, the connections that
     * hold any of it stop reading. */
    enum buffer_pressure pressure = buffer_pressure();
    size_t room = pressure == BUFFER_AMPLE ? READ_SIZE : READ_SIZE / 16;
    if (conn->io.fd < 0 || reactor_of(conn)->loop.is_frozen ||
        (pressure == BUFFER_EXHAUSTED && conn->weight))
        return;
    uint8_t *scratch = reactor_of(conn)->scratch;
    ssize_t count = socket_read(conn->io.fd, scratch, room);
    if (count > 0) {
        METRIC_ADD_FOR(conn->listener, BYTES_READ, (size_t)count);
        (conn->stack ? stack_read : choice_read)(conn, slice_of(scratch, (size_t)count));
        connection_weigh(conn);
        if (busy_of(conn)->held_since)
            pause_review_age(conn);
    } else if (count == 0) {
        conn->peer_finished = true;
        choice_end_input(conn, REASON_PEER_CLOSED, NULL);
        pause_update_io(conn);
        close_advance(conn);
    } else if (count == SOCKET_BROKEN) {
        close_connection(conn, CLOSE_NOW, REASON_RESET);
    }
}

static bool wait_in(struct list *list, struct connection *conn, enum pause pause) {
    list_append(list, &busy_open(conn)->waiting);
    pause_set(conn, pause, true);
    return false;
}

bool ingress_admits(struct connection *conn) {
    struct reactor *reactor = reactor_of(conn);
    if (conn->stage > STAGE_OPEN)
        return true;
    if (conn->pauses)
        return false;
    if (conn->stage == STAGE_OPEN || conn->choosing)
        return (flow_has_credit(flow_of(conn)) && flow_has_share(conn)) ||
               wait_in(&flow_of(conn)->waiting, conn, PAUSE_CREDIT);
    return (reactor->opening_us < OPENING_US_PER_ITERATION && list_empty(&reactor->handshakes)) ||
           wait_in(&reactor->handshakes, conn, PAUSE_OPENING);
}

/* Reads only once, so that one device cannot keep the reactor from the others. */
static void try_read(struct connection *conn) {
    if (ingress_admits(conn))
        read_socket(conn);
}

void ingress_take_credit(struct flow *flow, size_t footprint) {
    flow_credit(flow, footprint);
    /* The waiting connections read at once, since the poller would always favour the same ones. */
    struct list *next = flow->waiting.next;
    while (next != &flow->waiting && flow_has_credit(flow)) {
        struct connection *conn = waiting_connection(next);
        next = next->next;
        if (!flow_has_share(conn))
            continue;
        list_remove(&busy_open(conn)->waiting);
        pause_set(conn, PAUSE_CREDIT, false);
        if (!conn->pauses)
            try_read(conn);
    }
}

bool ingress_continue_handshakes(struct reactor *reactor) {
    while (reactor->opening_us < OPENING_US_PER_ITERATION && !list_empty(&reactor->handshakes)) {
        struct connection *conn = waiting_connection(reactor->handshakes.next);
        list_remove(&busy_open(conn)->waiting);
        pause_set(conn, PAUSE_OPENING, false);
        if (!conn->pauses)
            read_socket(conn);
    }
    reactor->opening_us = 0;
    return list_empty(&reactor->handshakes);
}

static void on_ready(struct ev_loop *ev, ev_io *io, int events) {
    (void)ev;
    struct connection *conn = CONTAINER_OF(io, struct connection, io);
    if (events & EV_ERROR) {
        close_connection(conn, CLOSE_NOW, REASON_RESET);
        return;
    }
    if (events & EV_WRITE) {
        batching_pause_following(&reactor_of(conn)->batching, reactor_of(conn)->loop.woke_us);
        egress_flush(conn);
    }
    if (events & EV_READ && ev_is_active(io) && io->events & EV_READ)
        try_read(conn);
    budget_enforce(reactor_of(conn));
}

static size_t load_of(const struct flow *flow) {
    return flow_lags(flow) ? SIZE_MAX : flow->connections.count;
}

static unsigned least_used_flow(const struct reactor *reactor) {
    unsigned workers = reactor->bus->worker_count, best = reactor->id % workers;
    for (unsigned i = 0; i < workers; i++)
        if (load_of(&reactor->flows[i]) < load_of(&reactor->flows[best]))
            best = i;
    return best;
}

struct connection *ingress_new(struct reactor *reactor, uint8_t listener, int fd,
                               const struct address *peer) {
    unsigned worker = least_used_flow(reactor);
    struct connection *conn =
        table_add(&reactor->flows[worker].connections, &(struct table_key){0});
    reactor->connection_count++;
    reactor->connections_by_listener[listener]++;
    ev_io_init(&conn->io, on_ready, fd, EV_READ);
    conn->io.data = &reactor->flows[worker];
    conn->listener = listener;
    conn->script = NO_SCRIPT;
    conn->opened_at = reactor->loop.now;
    conn->peer = *peer;
    metric_add(METRIC_DESCRIPTORS, fd != FD_SHARED);
    return conn;
}

struct connection *ingress_add(struct reactor *reactor, uint8_t listener, int fd,
                               const struct address *peer, struct layer *bottom) {
    struct connection *conn = ingress_new(reactor, listener, fd, peer);
    monitor_count(conn);
    metric_add(METRIC_LISTENER_ACCEPTS + listener, 1);
    pause_update_io(conn);
    stack_open(conn, bottom);
    return conn;
}

void ingress_accept(struct reactor *reactor, const struct REACTOR_ACCEPTED *accepted) {
    const struct address *peer = &accepted->peer;
    struct connection *conn = ingress_add(reactor, accepted->listener, accepted->fd, peer, NULL);

    /* Until its PROXY header is read, a connection counts as its balancer's, so we read at once. */
    if (conn->stage == STAGE_OPENING && proxy_is_trusted(listener_of(conn), peer))
        try_read(conn);
}
