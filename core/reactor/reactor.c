#include "reactor/reactor.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/thread.h"
#include "bus/lifecycle.h"
#include "reactor/admission.h"
#include "reactor/budget.h"
#include "reactor/choice.h"
#include "reactor/close.h"
#include "reactor/datagrams.h"
#include "reactor/drain.h"
#include "reactor/egress.h"
#include "reactor/expiry.h"
#include "reactor/flow.h"
#include "reactor/frames.h"
#include "reactor/groups.h"
#include "reactor/ingress.h"
#include "reactor/monitor.h"
#include "reactor/pause.h"
#include "reactor/stack.h"
#include "reactor/timeouts.h"
#include "reactor/upgrade.h"

enum { MESSAGES_PER_ITERATION = 2048, MEMBERS_PER_ITERATION = 512 };

static void commit(struct reactor *reactor, const struct config *config) {
    const struct config *old = reactor->config;
    reactor->config = config_hold(config);
    buffer_set_budget(config->gateway.buffer_memory);
    struct scan all = {0};
    for (struct connection *conn; (conn = connection_next(reactor, &all));) {
        timeouts_reload(conn, listener_variant(&old->listeners[conn->listener], conn->script));
        choice_reload(conn);
        stack_reload(conn);
    }
    config_release(old);
    bus_report(reactor->bus, NULL);
}

static void review_keys(struct reactor *reactor, struct slice id) {
    struct scan all = {0};
    for (struct connection *conn; (conn = connection_next(reactor, &all));)
        stack_review_key(conn, id);
}

/* A run of writes is split where it crosses the end of a buffer. The parts are gathered, since
 * sending them separately would make a pipelining device split its requests too. */
static void write_for_worker(struct connection *conn, const struct message *message) {
    const struct message *next = inbox_peek(&reactor_of(conn)->inbox);
    if (next && (next->kind == REACTOR_WRITE || next->kind == REACTOR_WRITE_TEXT) &&
        handle_bits(next->handle) == handle_bits(message->handle))
        conn->last_write = (uint16_t)reactor_of(conn)->iteration;
    egress_write(conn, message_payload(message), message->kind == REACTOR_WRITE_TEXT);
}

static void handle_for_input(struct connection *conn, const struct message *message) {
    switch (message->kind) {
    case REACTOR_LOGGED_IN:
        monitor_login(conn);
        conn->logged_in = true;
        admission_settle(conn);
        break;
    case REACTOR_LOGIN_HANDLED:
        timeouts_login_pending(conn, -1);
        break;
    case REACTOR_RESUME_FRAMING:
        frames_resume(conn);
        connection_weigh(conn);
        break;
    case REACTOR_AWAITING_REPLY:
        timeouts_device_asked(conn);
        batching_hurry(&reactor_of(conn)->batching, reactor_of(conn)->loop.woke_us);
        break;
    case REACTOR_PAUSE:
        pause_set(conn, PAUSE_WORKER, FIELDS(message, REACTOR_PAUSE)->cause == HOLD_BACK_QUEUE);
        pause_set(conn, PAUSE_RATE, FIELDS(message, REACTOR_PAUSE)->cause == HOLD_BACK_RATE);
        break;
    case REACTOR_QUEUE_WEIGHT:
        connection_set_queue_weight(conn, FIELDS(message, REACTOR_QUEUE_WEIGHT)->weight);
        break;
    case REACTOR_FRAMED:
        timeouts_frame_read(conn);
        timeouts_login_pending(conn, FIELDS(message, REACTOR_FRAMED)->is_login);
        break;
    case REACTOR_NOT_A_FRAME:
        frames_refuse(conn, FIELDS(message, REACTOR_NOT_A_FRAME)->reason,
                      FIELDS(message, REACTOR_NOT_A_FRAME)->cause);
        break;
    case REACTOR_SET_IDLE:
        conn->own_idle = true;
        conn->idle_ms = FIELDS(message, REACTOR_SET_IDLE)->timeout_ms;
        timeouts_start(conn, TIMEOUT_READ_IDLE);
        break;
    }
}

static void handle_for_connection(struct connection *conn, const struct message *message) {
    switch (message->kind) {
    case REACTOR_WRITE:
    case REACTOR_WRITE_TEXT:
        write_for_worker(conn, message);
        break;
    case REACTOR_AWAIT_DRAINED:
        conn->awaits_drained = true;
        egress_review(conn);
        break;
    case REACTOR_AWAIT_FLUSHED:
        conn->awaits_flushed = true;
        egress_review(conn);
        break;
    case REACTOR_JOIN:
        groups_join(conn, message_payload(message));
        break;
    case REACTOR_LEAVE:
        groups_leave(conn, message_payload(message));
        break;
    case REACTOR_RETIRE:
        close_connection(conn, CLOSE_GRACEFULLY, REASON_SHUTDOWN);
        break;
    case REACTOR_DONE:
        close_after_worker(conn);
        break;
    case REACTOR_DECIDE:
        stack_decide(conn, FIELDS(message, REACTOR_DECIDE)->status, BYTES(message, REACTOR_DECIDE));
        break;
    case REACTOR_CHOSEN:
        choice_take_answer(conn, FIELDS(message, REACTOR_CHOSEN));
        break;
    case REACTOR_KEY:
        stack_take_key(conn, FIELDS(message, REACTOR_KEY)->is_barred,
                       (const char *)BYTES(message, REACTOR_KEY).bytes);
        break;
    case REACTOR_SET_TRACES:
        conn->traces |= FIELDS(message, REACTOR_SET_TRACES)->started;
        conn->traces &= (uint16_t)~FIELDS(message, REACTOR_SET_TRACES)->stopped;
        break;
    case REACTOR_SAMPLE:
        monitor_handled(conn, FIELDS(message, REACTOR_SAMPLE));
        break;
    case REACTOR_CLOSE:
        close_explained(conn, (struct closing){CLOSE_SOON, FIELDS(message, REACTOR_CLOSE)->reason,
                                               .name = BYTES(message, REACTOR_CLOSE)});
        break;
    case REACTOR_DISPLACE:
        if (conn->is_stranger)
            close_connection(conn, CLOSE_NOW, REASON_DISPLACED);
        break;
    }
}

static void handle_message(struct reactor *reactor, const struct message *message) {
    if (reactor->upgrade.is_holding && upgrade_holds(reactor, message))
        return;
    if (message->kind >= KINDS_TO_REACTOR && message->kind <= REACTOR_DISPLACE) {
        struct connection *conn = connection_find(reactor, message->handle);
        if (conn)
            (message->kind <= REACTOR_SET_IDLE ? handle_for_input : handle_for_connection)(conn,
                                                                                           message);
        return;
    }
    switch (message->kind) {
    case REACTOR_CREDIT:
        reactor->batching.published += FIELDS(message, REACTOR_CREDIT)->published;
        ingress_take_credit(&reactor->flows[message->handle.worker],
                            FIELDS(message, REACTOR_CREDIT)->footprint);
        break;
    case REACTOR_ACCEPTED:
        ingress_accept(reactor, FIELDS(message, REACTOR_ACCEPTED));
        break;
    case REACTOR_REVIEW_KEYS:
        review_keys(reactor, message_payload(message));
        break;
    case REACTOR_DATAGRAM:
        datagrams_take_passed(reactor, FIELDS(message, REACTOR_DATAGRAM),
                              BYTES(message, REACTOR_DATAGRAM));
        break;
    case REACTOR_UDP_PORT:
        datagrams_serve(reactor, FIELDS(message, REACTOR_UDP_PORT));
        break;
    case ORDER_COMMIT:
        commit(reactor, FIELDS(message, ORDER_COMMIT)->config);
        break;
    case ORDER_DRAIN:
        drain_start(reactor);
        break;
    case ORDER_DRAIN_LISTENERS:
        drain_start_listeners(reactor, &FIELDS(message, ORDER_DRAIN_LISTENERS)->listeners);
        break;
    case ORDER_HALT:
        drain_halt(reactor);
        break;
    case TRACE_SET:
        monitor_set_trace(reactor, message);
        break;
    case REACTOR_BROADCAST:
        groups_broadcast(reactor, message);
        break;
    case ORDER_UPGRADE:
    case ORDER_RESTORE:
    case REACTOR_SAVED:
    case REACTOR_DROPPED_SCRIPTS:
        upgrade_receive(reactor, message);
        break;
    case ORDER_STOP:
        loop_stop(&reactor->loop);
        bus_report(reactor->bus, NULL);
        break;
    }
}

/* Returns false if this iteration's budget ran out first. */
static bool empty_inbox(struct reactor *reactor) {
    for (int messages = 0, members = 0;
         messages < MESSAGES_PER_ITERATION && members < MEMBERS_PER_ITERATION;) {
        /* Later messages wait for a broadcast, so that output stays in order. */
        if (reactor->broadcast_next) {
            members++;
            egress_broadcast(groups_next_member(reactor), reactor->broadcast);
        } else {
            const struct message *message = inbox_next(&reactor->inbox);
            if (!message)
                return true;
            messages++;
            handle_message(reactor, message);
        }
        if (reactor->upgrade.order.serial) /* Each step of an upgrade ends an iteration. */
            return false;
        if (!reactor->loop.is_frozen)
            budget_enforce(reactor);
    }
    return false;
}

static bool is_empty(const struct busy *busy) {
    return !busy->held.size && !busy->framer && !busy->choice && !busy->output.size &&
           !list_linked(&busy->waiting) && !busy->logins_pending && !busy->sample_weight &&
           !busy->held_since && busy->conn->stage <= STAGE_OPEN && !timeouts_keep_busy(busy->conn);
}

/* Writes the output that was gathered, and frees what is no longer needed. */
static void settle_busy_parts(struct reactor *reactor) {
    for (struct list *link; (link = list_shift(&reactor->opened));) {
        struct connection *conn = CONTAINER_OF(link, struct busy, opened)->conn;
        if (!conn->blocked)
            egress_flush(conn);
        if (conn->stage == STAGE_FINISHED)
            close_release(conn);
        else if (is_empty(conn->busy))
            busy_free(conn);
    }
}

static uint64_t iterate(struct loop *loop) {
    struct reactor *reactor = CONTAINER_OF(loop, struct reactor, loop);
    bool was_frozen = loop->is_frozen, emptied = empty_inbox(reactor);
    uint64_t next = CLOCK_NEVER;
    /* After a pause, the sockets are read before any timeout is believed. */
    if (!was_frozen && !loop->is_frozen) {
        emptied &= ingress_continue_handshakes(reactor);
        expiry_run(reactor);
        budget_enforce(reactor);
        next = clock_earlier(drain_continue(reactor), upgrade_retire_relayed(reactor));
    }
    settle_busy_parts(reactor);
    datagrams_flush(reactor);

    outbox_flush(&reactor->acceptor);
    drain_report_listeners(reactor);
    for (unsigned i = 0; i < reactor->bus->worker_count; i++)
        flow_flush(&reactor->flows[i]);
    metric_set(METRIC_CONNECTIONS, reactor->connection_count);
    upgrade_report_step(reactor);
    reactor->iteration++;
    if (reactor->endpoints) /* Datagrams that wait for long overflow their socket. */
        batching_pause_following(&reactor->batching, loop->woke_us);
    loop->poll_interval_us = batching_interval(&reactor->batching, loop->polled_us);
    if (!loop->poll_interval_us && !reactor->endpoints && flows_are_backlogged(reactor))
        loop->poll_interval_us = BATCHING_INTERVAL_US;
    if (!emptied || (reactor->drain.under_way && !reactor->connection_count))
        return LOOP_AGAIN;
    if (loop->is_frozen)
        return CLOCK_NEVER;
    if (buffer_pressure() == BUFFER_EXHAUSTED && next > loop->now)
        next = loop->now + 1; /* The budget must be enforced again soon. */
    return next < wheel_next(&reactor->wheel) ? next : wheel_next(&reactor->wheel);
}

struct reactor *reactor_new(struct bus *bus, const struct config *config, unsigned id) {
    struct reactor *reactor = memory_new(1, sizeof *reactor);
    reactor->bus = bus;
    reactor->config = config_hold(config);
    buffer_set_budget(config->gateway.buffer_memory);
    reactor->id = id;
    reactor->iteration = 1;
    reactor->inbox.channel = &bus->channels[bus_reactor(id)];
    reactor->acceptor.channel = &bus->channels[BUS_ACCEPTOR];
    reactor->flows = memory_new(bus->worker_count, sizeof *reactor->flows);
    for (unsigned i = 0; i < bus->worker_count; i++)
        flow_init(&reactor->flows[i], reactor, i);
    list_init(&reactor->opened);
    list_init(&reactor->handshakes);
    loop_init(&reactor->loop, reactor->inbox.channel, iterate);
    reactor->upgrade.is_holding = reactor->upgrade.is_restoring = bus->is_successor;
    reactor->loop.is_frozen = bus->is_successor;
    wheel_init(&reactor->wheel, reactor->loop.now);
    return reactor;
}

struct loop *reactor_loop(struct reactor *reactor) {
    return &reactor->loop;
}

struct reactor *reactor_start(struct bus *bus, const struct config *config, unsigned id) {
    struct reactor *reactor = reactor_new(bus, config, id);
    char name[24];
    snprintf(name, sizeof name, "reactor-%u", id);
    loop_start(&reactor->loop, name);
    if (config->gateway.pin_threads)
        thread_pin(reactor->loop.thread, id);
    return reactor;
}

void reactor_join(struct reactor *reactor) {
    loop_join(&reactor->loop);
}

void reactor_free(struct reactor *reactor) {
    for (unsigned i = 0; i < reactor->bus->worker_count; i++)
        table_free(&reactor->flows[i].connections);
    chain_clear(&reactor->inbox.backlog);
    loop_close(&reactor->loop);
    datagrams_free(reactor);
    drain_free(reactor);
    upgrade_free(reactor);
    config_release(reactor->config);
    free(reactor->flows);
    free(reactor);
}
