#include "reactor/close.h"

#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_acceptor.h"
#include "io/socket.h"
#include "reactor/admission.h"
#include "reactor/egress.h"
#include "reactor/flow.h"
#include "reactor/groups.h"
#include "reactor/monitor.h"
#include "reactor/pause.h"
#include "reactor/timeouts.h"

/* Input that may still hold whole frames goes to the worker, which frames it before the end. */
static void hand_over_input(struct connection *conn) {
    struct busy *busy = busy_open(conn);
    const struct framer *framer = busy->framer;
    if (framer && framer->input.size &&
        (!framer->begun || (framer->framing && framer->framing->skips_garbage)))
        flow_send_chunk(conn, framer->input, framer->stalled);
    else if (framer)
        monitor_noise(conn, framer->input);
    for (; busy->held.size; message_drop_first(&busy->held))
        flow_send_chunk(conn, message_payload(message_first(&busy->held)), true);
}

/* No worker knows of the connection, so its line in the log is ours to write. */
static void end_unopened(struct connection *conn, const struct WORKER_END *ending) {
    LOG_SAMPLED(REASON_NAMES[busy_of(conn)->reason], LOG_INFO, "connection closed",
                log_text("reason", ending->reason_name), log_text("cause", ending->cause),
                log_text("peer", address_format(&conn->peer).text),
                log_text("listener", listener_of(conn)->block.name),
                log_number("reactor", reactor_of(conn)->id),
                log_number("lifetime_ms", ending->lifetime_ms));
    if (ending->socket_gone) {
        conn->stage = STAGE_FLUSHING;
        return;
    }
    conn->has_close_deadline = true;
    timeouts_start(conn, TIMEOUT_CLOSE);
    close_after_worker(conn);
}

/* Bytes that a worker has looked at and no script has taken are why the connection ends, unless the
 * gateway itself ends it. */
static void end_choice(struct connection *conn, struct closing *how) {
    const struct choice *choice = busy_of(conn)->choice;
    bool is_our_doing = how->reason != REASON_UNKNOWN_PROTOCOL && how->reason != REASON_RESET &&
                        how->reason != REASON_LOGIN_TIMEOUT;
    if (choice && choice->input && !choice->is_asking && !is_our_doing) {
        struct slice bytes = buffer_slice(choice->input);
        how->reason = REASON_UNKNOWN_PROTOCOL;
        conn->traces = traces_for_peer(&reactor_of(conn)->traces, &conn->peer);
        monitor_noise(conn, bytes);
        monitor_unknown_protocol(reactor_of(conn), conn->listener, &conn->peer, bytes);
    }
    conn->choosing = false;
    connection_free_choice(conn);
    chain_clear(&busy_open(conn)->held);
}

static void end_input(struct connection *conn, struct closing how) {
    bool opened = conn->stage == STAGE_OPEN;
    if (conn->choosing)
        end_choice(conn, &how);
    hand_over_input(conn);
    conn->stage = STAGE_ENDING;
    busy_open(conn)->reason = (uint8_t)how.reason;
    monitor_close(conn, how.reason);
    list_remove(&busy_open(conn)->waiting);
    pause_update_io(conn);

    uint64_t opened_at = conn->is_stranger ? conn->stranger->opened_at : conn->opened_at;
    struct WORKER_END ending = {
        .reason = how.reason,
        .lifetime_ms = reactor_of(conn)->loop.now - opened_at,
        .unsent = busy_of(conn)->output.size,
        .socket_gone = how.mode == CLOSE_NOW,
    };
    struct slice name = how.name.size ? how.name : slice_text(REASON_NAMES[how.reason]);
    snprintf(ending.reason_name, sizeof ending.reason_name, "%.*s", (int)name.size, name.bytes);
    snprintf(ending.cause, sizeof ending.cause, "%s", how.cause ? how.cause : "");
    if (opened)
        flow_send(conn, MESSAGE_FROM(WORKER_END, &ending), NO_BYTES);
    else
        end_unopened(conn, &ending);
}

static void close_socket(struct connection *conn) {
    ev_io_stop(reactor_of(conn)->loop.ev, &conn->io);
    if (busy_of(conn)->output.size)
        socket_abort(conn->io.fd);
    else if (conn->io.fd != FD_SHARED)
        close(conn->io.fd);
    metric_subtract(METRIC_DESCRIPTORS, conn->io.fd != FD_SHARED);
    if (conn->io.fd != FD_SHARED && !listener_of(conn)->connect)
        capacity_count_socket(reactor_of(conn)->bus->capacity, -1);
    conn->io.fd = FD_GONE;
    wheel_remove(&conn->deadline);
}

void close_explained(struct connection *conn, struct closing how) {
    if (conn->stage <= STAGE_OPEN)
        end_input(conn, how);
    if (how.mode == CLOSE_NOW && connection_has_socket(conn)) {
        close_socket(conn);
        egress_discard(conn);
    } else if (how.mode == CLOSE_SOON && !conn->has_close_deadline) {
        conn->has_close_deadline = true;
        timeouts_start(conn, TIMEOUT_CLOSE);
    }
}

void close_after_worker(struct connection *conn) {
    /* This follows the last answer, since a device may hang up on reading it. */
    if (busy_of(conn)->reason == REASON_BAD_VERSION)
        egress_goodbye(conn, REASON_BAD_VERSION);
    if (conn->stack && connection_has_socket(conn))
        transport_finish(&conn->stack->transport, REASON_NAMES[busy_of(conn)->reason]);
    conn->stage = STAGE_FLUSHING;
    close_advance(conn);
}

void close_advance(struct connection *conn) {
    if (conn->stage < STAGE_FLUSHING || conn->stage == STAGE_FINISHED || busy_of(conn)->output.size)
        return;
    if (conn->io.fd == FD_SHARED || (connection_has_socket(conn) && conn->peer_finished))
        close_socket(conn);
    if (!connection_has_socket(conn)) {
        conn->stage = STAGE_FINISHED;
        busy_open(conn); /* This lists it for the end of the iteration. */
    } else if (conn->stage == STAGE_FLUSHING) {
        conn->stage = STAGE_LINGERING;
        shutdown(conn->io.fd, SHUT_WR);
        timeouts_start(conn, TIMEOUT_CLOSE);
    }
}

void close_release(struct connection *conn) {
    struct reactor *reactor = reactor_of(conn);
    if (listener_of(conn)->connect ||
        (admission_was_refused(conn) && !listener_has_datagrams(listener_of(conn))))
        outbox_send(&reactor->acceptor, NO_HANDLE,
                    MESSAGE(ACCEPTOR_RELEASED, conn->listener, admission_was_refused(conn)),
                    NO_BYTES);
    metric_subtract(METRIC_CONNECTIONS_PAUSED, conn->pauses != 0);
    groups_leave_all(conn);
    admission_leave(conn);
    connection_set_queue_weight(conn, 0);
    connection_free_input(conn);
    busy_free(conn);
    reactor->connections_by_listener[conn->listener]--;
    table_remove(&flow_of(conn)->connections, table_key_of(conn).index);
    reactor->connection_count--;
}
