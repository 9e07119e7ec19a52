#include "reactor/acceptor.h"

#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_acceptor.h"
#include "bus/to_reactor.h"
#include "bus/upgrade.h"
#include "health/symptoms.h"
#include "io/loop.h"
#include "io/socket.h"
#include "io/udp.h"
#include "limits/capacity.h"
#include "reactor/accept_batching.h"
#include "reactor/dialer.h"
#include "reactor/heap_trimming.h"
#include "reactor/listening.h"
#include "shared/labels.h"

enum { ACCEPTS_PER_ITERATION = 128, PAUSE_MS = 100, SHORT_PAUSE_MS = 1 };

static_assert((int)ACCEPT_BATCH_LIMIT <= ACCEPTS_PER_ITERATION, "or batching would limit the rate");

/* A batch might overflow a smaller backlog, or a smaller limit on connections before login. */
enum { BATCHING_ROOM = 1024 };

struct acceptor {
    struct loop loop;
    struct bus *bus;
    const struct config *config; /* NULL until the first commit */
    struct inbox inbox;
    struct outbox *outboxes;
    unsigned next_reactor;
    uint32_t accepted; /* since the last turn */
    struct accept_batching batching;
    struct heap_trimming trimming;
    struct list sockets;                        /* of struct listening */
    struct dialer *dialers[CONFIG_BLOCK_LIMIT]; /* by listener */
};

static void close_socket(struct acceptor *acceptor, struct listening *socket) {
    if (!socket->is_new) {
        ev_io_stop(acceptor->loop.ev, &socket->io);
        ev_timer_stop(acceptor->loop.ev, &socket->pause);
    }
    listening_close(socket);
}

/* UDP sockets stay, since their peers have no other. */
static void stop_accepting(struct acceptor *acceptor) {
    EACH_LISTENING (&acceptor->sockets, it)
        if (!it->udp)
            close_socket(acceptor, it);
    for (size_t i = 0; i < COUNT_OF(acceptor->dialers); i++) {
        dialer_stop(acceptor->dialers[i]);
        acceptor->dialers[i] = NULL;
    }
}

static void assign(void *context, size_t index, int fd, const struct address *peer) {
    struct acceptor *acceptor = context;
    unsigned reactor = acceptor->next_reactor++ % acceptor->bus->reactor_count;
    outbox_send(&acceptor->outboxes[bus_reactor(reactor)], NO_HANDLE,
                MESSAGE(REACTOR_ACCEPTED, .fd = fd, .listener = (uint8_t)index, .peer = *peer),
                NO_BYTES);
}

static void release(struct acceptor *acceptor, const struct ACCEPTOR_RELEASED *released) {
    if (acceptor->dialers[released->listener])
        dialer_lost(acceptor->dialers[released->listener]);
    if (!released->was_refused)
        return;
    /* A refused connection must not use up the rate of the others. */
    EACH_LISTENING (&acceptor->sockets, it) {
        if (it->listener != released->listener)
            continue;
        bucket_refund(&it->accepts, acceptor->config->listeners[it->listener].accept_rate);
        if (ev_is_active(&it->pause))
            loop_set_timer(acceptor->loop.ev, &it->pause, 0);
    }
}

static void release_udp(struct acceptor *acceptor, const struct udp_port *port) {
    EACH_LISTENING (&acceptor->sockets, it) {
        if (it->udp != port || --it->udp_holds || it->next_listener != NO_LISTENER)
            continue;
        close_socket(acceptor, it);
        listening_mark_predecessors(&acceptor->sockets);
        for (unsigned i = 0; i < acceptor->bus->reactor_count; i++)
            outbox_send(&acceptor->outboxes[bus_reactor(i)], NO_HANDLE,
                        MESSAGE_WITHOUT_FIELDS(REACTOR_UDP_CLOSED), NO_BYTES);
        bus_flush(acceptor->bus, acceptor->outboxes);
        return;
    }
}

/* Returns false, and leaves the cause in errno, if no connection could be accepted. */
static bool accept_one(struct acceptor *acceptor, const struct listening *socket, int listener) {
    struct address peer;
    int fd = socket_accept(socket->io.fd, &peer);
    if (fd < 0)
        return false;
    metric_add(METRIC_ACCEPTS, 1);
    acceptor->accepted++;
    capacity_count_socket(acceptor->bus->capacity, +1);
    assign(acceptor, (size_t)listener, fd, &peer);
    return true;
}

/* New connections wait in the kernel's backlog meanwhile. */
static void pause_socket(struct acceptor *acceptor, struct listening *socket, uint64_t ms) {
    loop_set_timer(acceptor->loop.ev, &socket->pause, ms);
    ev_io_stop(acceptor->loop.ev, &socket->io);
}

static void on_pause_over(struct ev_loop *ev, ev_timer *timer, int events) {
    (void)events;
    ev_io_start(ev, &CONTAINER_OF(timer, struct listening, pause)->io);
}

static void on_connections(struct ev_loop *ev, ev_io *io, int events) {
    (void)ev, (void)events;
    struct acceptor *acceptor = io->data;
    struct listening *socket = CONTAINER_OF(io, struct listening, io);
    uint32_t rate = acceptor->config->listeners[socket->listener].accept_rate;
    for (int i = 0; i < ACCEPTS_PER_ITERATION; i++) {
        if (!capacity_may_accept(acceptor->bus->capacity)) {
            /* The reactors are about to close displaced and refused connections. */
            pause_socket(acceptor, socket, SHORT_PAUSE_MS);
            return;
        }
        int cause = accept_one(acceptor, socket, socket->listener) ? 0 : errno;
        if (!cause) {
            uint64_t next = bucket_take(&socket->accepts, rate, 1, acceptor->loop.now);
            if (next) {
                metric_add(METRIC_DELAYS + RATE_ACCEPTS, 1);
                symptoms_note(acceptor->bus->symptoms, (size_t)socket->listener,
                              SYMPTOM_ACCEPT_DELAYED, NO_BYTES);
                pause_socket(acceptor, socket, next - acceptor->loop.now);
                return;
            }
        } else if (cause == EAGAIN) {
            return;
        } else if (cause == EMFILE || cause == ENFILE || cause == ENOBUFS || cause == ENOMEM) {
            /* The listener stays readable, so going on would spin. */
            LOG_SAMPLED("accept", LOG_ERROR, "cannot accept", log_text("error", strerror(cause)));
            metric_add(METRIC_ACCEPT_ERRORS, 1);
            pause_socket(acceptor, socket, PAUSE_MS);
            return;
        }
    }
}

/* Tells the reactors whose the port's new peers are. */
static void assign_udp(struct acceptor *acceptor, struct listening *socket, int listener) {
    if (listener == socket->listener)
        return;
    bool is_closed = listener == NO_LISTENER;
    uint8_t index = (uint8_t)(is_closed ? socket->listener : listener);
    for (unsigned i = 0; i < socket->udp->count; i++)
        bus_send_now(
            acceptor->bus, bus_reactor(i % acceptor->bus->reactor_count), NO_HANDLE,
            MESSAGE(REACTOR_UDP_PORT, socket->udp, socket->udp->sockets[i], index, is_closed),
            NO_BYTES);
    socket->udp_holds += socket->udp->count;
    socket->listener = listener;
}

static void give_up_socket(struct acceptor *acceptor, struct listening *socket) {
    int heir = listening_find_heir(&acceptor->sockets, socket);
    if (socket->udp) {
        /* The kernel prefers it to a wildcard's socket, so it must take the wildcard's peers. */
        assign_udp(acceptor, socket, heir);
        return;
    }
    if (heir == NO_LISTENER && config_has_listener(acceptor->config, (size_t)socket->listener))
        heir = socket->listener;
    /* Closing it would reset the connections that wait in its backlog. */
    while (heir != NO_LISTENER && capacity_may_accept(acceptor->bus->capacity) &&
           accept_one(acceptor, socket, heir))
        continue;
    close_socket(acceptor, socket);
}

static void use_socket(struct acceptor *acceptor, struct listening *socket,
                       const struct config *old) {
    const struct listener_config *settings = &acceptor->config->listeners[socket->next_listener];
    const struct listener_config *before =
        socket->listener == socket->next_listener ? &old->listeners[socket->listener] : NULL;
    bool is_unchanged = before && !strcmp(before->block.name, settings->block.name) &&
                        !memcmp(&before->listen, &settings->listen, sizeof before->listen);
    if (socket->is_new) {
        int fd = socket->io.fd;
        ev_io_init(&socket->io, on_connections, fd, EV_READ);
        ev_init(&socket->pause, on_pause_over);
        socket->io.data = acceptor;
        if (!socket->udp)
            ev_io_start(acceptor->loop.ev, &socket->io);
    } else {
        listening_reconfigure(socket, settings);
    }
    socket->is_new = false;
    socket->asked = settings->listen;
    if (!is_unchanged)
        LOG(LOG_INFO, "listening", log_text("listener", settings->block.name),
            log_text("address", address_format(&socket->bound).text));
    if (socket->udp)
        assign_udp(acceptor, socket, socket->next_listener);
    else
        socket->listener = socket->next_listener;
}

static void adjust_dialers(struct acceptor *acceptor) {
    const struct config *config = acceptor->config;
    for (size_t i = 0; i < config->listener_count; i++) {
        struct dialer **dialer = &acceptor->dialers[i];
        if (!config_has_listener(config, i)) {
            dialer_stop(*dialer);
            *dialer = NULL;
        } else if (config->listeners[i].connect && !*dialer) {
            *dialer = dialer_start(&acceptor->loop, &acceptor->config, i, assign, acceptor);
        }
    }
}

static void commit(struct acceptor *acceptor, const struct config *config) {
    const struct config *old = acceptor->config;
    acceptor->config = config_hold(config);
    capacity_configure(acceptor->bus->capacity, capacity_plan(config));
    listening_mark_predecessors(&acceptor->sockets);
    EACH_LISTENING (&acceptor->sockets, it) {
        if (it->next_listener == NO_LISTENER)
            give_up_socket(acceptor, it);
        else
            use_socket(acceptor, it, old);
    }
    adjust_dialers(acceptor);
    config_release(old);
}

static void obey(struct acceptor *acceptor, const struct message *order) {
    struct error error;
    bool is_done = true;
    if (order->kind == ORDER_PREPARE)
        is_done = listening_prepare(&acceptor->sockets, acceptor->config,
                                    FIELDS(order, ORDER_PREPARE)->config, &error);
    else if (order->kind == ORDER_COMMIT)
        commit(acceptor, FIELDS(order, ORDER_COMMIT)->config);
    else
        stop_accepting(acceptor);
    if (order->kind == ORDER_STOP)
        loop_stop(&acceptor->loop);
    /* The reactors must have every connection before they are told to drain. */
    bus_flush(acceptor->bus, acceptor->outboxes);
    bus_report(acceptor->bus, is_done ? NULL : error.text);
}

static void upgrade(struct acceptor *acceptor, const struct ORDER_UPGRADE *order) {
    struct upgrade_report report = {0};
    if (order->step == UPGRADE_OFFER)
        listening_save(&acceptor->sockets, acceptor->config, &report.saved);
    else
        acceptor->loop.is_frozen = order->step != UPGRADE_RESUME;
    upgrade_send_report(acceptor->bus, order, &report);
}

static bool lacks_room_for_batches(const struct config *config) {
    EACH_LISTENER (config, it)
        if (it->backlog < BATCHING_ROOM ||
            (it->max_connections_before_login && it->max_connections_before_login < BATCHING_ROOM))
            return true;
    return false;
}

static void plan_next_poll(struct acceptor *acceptor) {
    if (!acceptor->accepted)
        return;
    accept_batching_count(&acceptor->batching, acceptor->accepted, acceptor->loop.woke_us);
    acceptor->accepted = 0;
    acceptor->loop.poll_interval_us =
        lacks_room_for_batches(acceptor->config) ? 0 : acceptor->batching.interval;
}

static uint64_t iterate(struct loop *loop) {
    struct acceptor *acceptor = CONTAINER_OF(loop, struct acceptor, loop);
    bus_flush(acceptor->bus, acceptor->outboxes);
    if (heap_trimming_count(&acceptor->trimming, acceptor->accepted, loop->now))
        malloc_trim(0);
    plan_next_poll(acceptor);
    for (const struct message *message; (message = inbox_next(&acceptor->inbox));) {
        if (message->kind == ACCEPTOR_RELEASED)
            release(acceptor, FIELDS(message, ACCEPTOR_RELEASED));
        else if (message->kind == ACCEPTOR_UDP_RELEASED)
            release_udp(acceptor, FIELDS(message, ACCEPTOR_UDP_RELEASED)->port);
        else if (message->kind == ACCEPTOR_DIALLED)
            dialer_adopt(acceptor->dialers[FIELDS(message, ACCEPTOR_DIALLED)->listener]);
        else if (message->kind == ORDER_UPGRADE)
            upgrade(acceptor, FIELDS(message, ORDER_UPGRADE));
        else
            obey(acceptor, message);
    }
    return heap_trimming_next(&acceptor->trimming);
}

struct acceptor *acceptor_start(struct bus *bus, const struct config *config, struct error *error) {
    struct acceptor *acceptor = memory_new(1, sizeof *acceptor);
    acceptor->bus = bus;
    acceptor->inbox.channel = &bus->channels[BUS_ACCEPTOR];
    acceptor->outboxes = bus_outboxes(bus);
    list_init(&acceptor->sockets);
    loop_init(&acceptor->loop, acceptor->inbox.channel, iterate);
    acceptor->loop.is_frozen = bus->is_successor;
    if (!listening_start(&acceptor->sockets, config, error)) {
        acceptor_free(acceptor);
        return NULL;
    }
    loop_start(&acceptor->loop, "acceptor");
    return acceptor;
}

void acceptor_join(struct acceptor *acceptor) {
    loop_join(&acceptor->loop);
}

void acceptor_free(struct acceptor *acceptor) {
    stop_accepting(acceptor);
    EACH_LISTENING (&acceptor->sockets, it)
        close_socket(acceptor, it);
    chain_clear(&acceptor->inbox.backlog);
    loop_close(&acceptor->loop);
    config_release(acceptor->config);
    free(acceptor->outboxes);
    free(acceptor);
}
