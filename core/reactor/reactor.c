#include "reactor/reactor.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"
#include "reactor/connection.h"
#include "reactor/egress.h"
#include "reactor/lane.h"
#include "reactor/timeouts.h"

enum { MESSAGES_PER_TURN = 2048 };

typedef void connection_visitor(struct connection *conn, const struct config *old);

static void each_connection(struct reactor *reactor, connection_visitor *visit,
                            const struct config *old) {
    for (unsigned worker = 0; worker < reactor->bus->worker_count; worker++) {
        const struct table *table = &reactor->lanes[worker].connections;
        for (uint32_t i = 0; i < table->end; i++)
            if (table_at(table, i))
                visit(table_at(table, i), old);
    }
}

static void reload_connection(struct connection *conn, const struct config *old) {
    timeouts_reload(conn, &old->listeners[conn->listener]);
}

static void send_away(struct connection *conn, const struct config *old) {
    (void)old;
    if (conn->stage != STAGE_OPEN)
        return;
    egress_goaway(conn, REASON_SHUTDOWN);
    connection_end(conn, REASON_SHUTDOWN, (struct slice){0});
}

static void commit(struct reactor *reactor, const struct config *config) {
    const struct config *old = reactor->config;
    reactor->config = config_hold(config);
    each_connection(reactor, reload_connection, old);
    config_release(old);
    bus_report(reactor->bus, NULL);
}

static void obey_worker(struct connection *conn, const struct message *message) {
    switch (message->kind) {
    case MESSAGE_WRITE:
        egress_write(conn, message_payload(message));
        break;
    case MESSAGE_PROBE:
        egress_probe(conn);
        break;
    case MESSAGE_PAUSE:
        connection_pause(conn, PAUSE_WORKER, message->flags);
        break;
    case MESSAGE_LOGGED_IN:
        conn->logged_in = true;
        break;
    case MESSAGE_LOGIN_OVER:
        timeouts_login_pending(conn, -1);
        break;
    case MESSAGE_SET_IDLE:
        conn->own_idle = true;
        conn->idle_ms = (uint32_t)message->number;
        timeouts_start(conn, TIMEOUT_READ_IDLE);
        break;
    case MESSAGE_CLOSE:
        connection_close(conn, message->type, message_payload(message));
        break;
    default:
        connection_done(conn);
    }
}

static void obey(struct reactor *reactor, const struct message *message) {
    switch (message->kind) {
    case MESSAGE_CREDIT:
        lane_credit(&reactor->lanes[message->handle.worker], message->number);
        break;
    case MESSAGE_ACCEPTED:
        connection_open(reactor, message);
        break;
    case MESSAGE_COMMIT:
        commit(reactor, message->pointer);
        break;
    case MESSAGE_DRAIN:
        reactor->draining = true;
        each_connection(reactor, send_away, NULL);
        break;
    case MESSAGE_STOP:
        loop_stop(&reactor->loop);
        bus_report(reactor->bus, NULL);
        break;
    default: {
        struct connection *conn = reactor_find(reactor, message->handle);
        if (conn)
            obey_worker(conn, message);
    }
    }
}

static uint64_t turn(struct loop *loop) {
    struct reactor *reactor = CONTAINER_OF(loop, struct reactor, loop);
    int budget = MESSAGES_PER_TURN;
    for (const struct message *message; budget && (message = inbox_next(&reactor->inbox)); budget--)
        obey(reactor, message);
    timeouts_run(reactor);
    egress_flush_gathered(reactor);
    connection_reap(reactor);

    outbox_flush(&reactor->acceptor);
    for (unsigned i = 0; i < reactor->bus->worker_count; i++)
        lane_flush(&reactor->lanes[i]);
    if (reactor->draining && !reactor->connection_count) {
        reactor->draining = false;
        bus_report(reactor->bus, NULL);
    }
    reactor->turn++;
    return budget ? wheel_next(&reactor->wheel) : LOOP_AGAIN;
}

struct reactor *reactor_start(struct bus *bus, const struct config *config, unsigned id) {
    struct reactor *reactor = memory_new(1, sizeof *reactor);
    reactor->bus = bus;
    reactor->config = config_hold(config);
    reactor->id = id;
    reactor->turn = 1;
    reactor->inbox.channel = &bus->reactors[id];
    reactor->acceptor.channel = &bus->acceptor;
    reactor->lanes = memory_new(bus->worker_count, sizeof *reactor->lanes);
    for (unsigned i = 0; i < bus->worker_count; i++)
        lane_init(&reactor->lanes[i], reactor, &bus->workers[i]);
    list_init(&reactor->finished);
    loop_init(&reactor->loop, reactor->inbox.channel, turn);
    wheel_init(&reactor->wheel, reactor->loop.now);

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
        table_free(&reactor->lanes[i].connections);
    chain_clear(&reactor->inbox.backlog);
    loop_close(&reactor->loop);
    config_release(reactor->config);
    free(reactor->lanes);
    free(reactor);
}
