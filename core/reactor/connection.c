#include "reactor/connection.h"

#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "io/socket.h"
#include "reactor/egress.h"
#include "reactor/groups.h"
#include "reactor/ingress.h"
#include "reactor/lane.h"
#include "reactor/timeouts.h"
#include "reactor/vendor.h"

static void on_ready(struct ev_loop *ev, ev_io *io, int events) {
    (void)ev;
    struct connection *conn = CONTAINER_OF(io, struct connection, io);
    if (events & EV_ERROR) {
        connection_drop(conn, REASON_RESET);
        return;
    }
    if (events & EV_WRITE)
        egress_flush(conn);
    if (events & EV_READ && ev_is_active(io) && io->events & EV_READ)
        ingress_read(conn);
}

static unsigned least_used_lane(const struct reactor *reactor) {
    unsigned workers = reactor->bus->worker_count, best = reactor->id % workers;
    for (unsigned i = 0; i < workers; i++)
        if (reactor->lanes[i].connections.count < reactor->lanes[best].connections.count)
            best = i;
    return best;
}

void connection_open(struct reactor *reactor, const struct message *accepted) {
    unsigned worker = least_used_lane(reactor);
    struct table_key key;
    struct connection *conn = table_add(&reactor->lanes[worker].connections, &key);
    reactor->connection_count++;
    ev_io_init(&conn->io, on_ready, (int)accepted->number, EV_READ);
    conn->io.data = &reactor->lanes[worker];
    conn->handle = handle_new(reactor->id, worker, key);
    conn->listener = (uint8_t)accepted->type;
    conn->opened_at = reactor->loop.now;
    memcpy(&conn->peer, accepted->payload, sizeof conn->peer);
    conn->taps = taps_for_peer(&reactor->taps, &conn->peer);
    metric_add(METRIC_CONNECTIONS_ACTIVE, 1);
    metric_add(METRIC_CONNECTIONS_BEFORE_LOGIN, 1);
    ev_io_start(reactor->loop.ev, &conn->io);
    timeouts_open(conn);
    lane_post(conn, (struct message){.kind = MESSAGE_OPEN, .type = conn->listener},
              message_payload(accepted));
}

void connection_watch(struct connection *conn) {
    bool reads = conn->stage == STAGE_OPEN ? !conn->pauses : !conn->peer_finished;
    int events = (reads ? EV_READ : 0) | (conn->blocked ? EV_WRITE : 0);
    int watched = ev_is_active(&conn->io) ? conn->io.events & (EV_READ | EV_WRITE) : 0;
    if (events == watched || !connection_has_socket(conn))
        return;
    struct ev_loop *ev = reactor_of(conn)->loop.ev;
    ev_io_stop(ev, &conn->io);
    ev_io_set(&conn->io, conn->io.fd, events);
    if (events)
        ev_io_start(ev, &conn->io);
}

void connection_pause(struct connection *conn, enum pause pause, bool on) {
    uint8_t pauses = (uint8_t)(on ? conn->pauses | pause : conn->pauses & ~pause);
    bool turns = !pauses != !conn->pauses;
    if (pauses > conn->pauses)
        metric_add(METRIC_PAUSES + (unsigned)__builtin_ctz(pause), 1);
    conn->pauses = pauses;
    if (turns) {
        (pauses ? metric_add : metric_subtract)(METRIC_CONNECTIONS_PAUSED, 1);
        timeouts_pause_changed(conn);
        connection_watch(conn);
    }
}

static void end(struct connection *conn, enum reason reason, struct slice name, bool socket_gone) {
    if (conn->stage != STAGE_OPEN)
        return;
    vendor_end(conn);
    conn->stage = STAGE_ENDING;
    conn->reason = (uint8_t)reason;
    metric_add(METRIC_CLOSES + reason, 1);
    metric_subtract(METRIC_CONNECTIONS_ACTIVE, 1);
    metric_subtract(METRIC_CONNECTIONS_BEFORE_LOGIN, !conn->logged_in);
    list_remove(&conn->in_line);
    connection_watch(conn);

    struct ending ending = {
        .lifetime_ms = reactor_of(conn)->loop.now - conn->opened_at,
        .unsent = conn->output.size,
        .socket_gone = socket_gone,
    };
    if (!name.size)
        name = slice_text(REASON_NAMES[reason]);
    snprintf(ending.reason, sizeof ending.reason, "%.*s", (int)name.size, name.bytes);
    lane_post(conn, (struct message){.kind = MESSAGE_END, .type = (uint16_t)reason},
              slice_of(&ending, sizeof ending));
}

void connection_end(struct connection *conn, enum reason reason, struct slice name) {
    end(conn, reason, name, false);
}

void connection_close(struct connection *conn, enum reason reason, struct slice name) {
    connection_end(conn, reason, name);
    if (!conn->hurried) {
        conn->hurried = true;
        timeouts_start(conn, TIMEOUT_CLOSE);
    }
}

static void close_socket(struct connection *conn) {
    ev_io_stop(reactor_of(conn)->loop.ev, &conn->io);
    if (conn->output.size)
        socket_abort(conn->io.fd);
    else
        close(conn->io.fd);
    conn->io.fd = -1;
    wheel_remove(&conn->deadline);
}

void connection_drop(struct connection *conn, enum reason reason) {
    if (!connection_has_socket(conn))
        return;
    end(conn, reason, (struct slice){0}, true);
    close_socket(conn);
    egress_discard(conn);
}

void connection_done(struct connection *conn) {
    /* After the last answer, since a device may hang up on reading it. */
    if (conn->reason == REASON_BAD_VERSION)
        egress_goaway(conn, REASON_BAD_VERSION);
    conn->stage = STAGE_FLUSHING;
    connection_advance(conn);
}

void connection_advance(struct connection *conn) {
    if (conn->stage < STAGE_FLUSHING || conn->stage == STAGE_FINISHED || conn->output.size)
        return;
    if (connection_has_socket(conn) && conn->peer_finished)
        close_socket(conn);
    if (!connection_has_socket(conn)) {
        conn->stage = STAGE_FINISHED;
        list_append(&reactor_of(conn)->finished, &conn->in_line);
    } else if (conn->stage == STAGE_FLUSHING) {
        conn->stage = STAGE_LINGERING;
        shutdown(conn->io.fd, SHUT_WR);
        timeouts_start(conn, TIMEOUT_CLOSE);
    }
}

void connection_reap(struct reactor *reactor) {
    for (struct list *link; (link = list_shift(&reactor->finished));) {
        struct connection *conn = CONTAINER_OF(link, struct connection, in_line);
        struct message released = {.kind = MESSAGE_RELEASED, .type = conn->listener};
        outbox_post(&reactor->acceptor, &released, (struct slice){0});
        metric_subtract(METRIC_CONNECTIONS_PAUSED, conn->pauses != 0);
        groups_leave_all(conn);
        buffer_release(&conn->partial);
        vendor_free(conn);
        table_remove(&lane_of(conn)->connections, conn->handle.index);
        reactor->connection_count--;
    }
}
