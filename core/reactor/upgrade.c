#include "reactor/upgrade.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io/relay.h"
#include "io/tls.h"
#include "io/tls_relayed.h"
#include "reactor/close.h"
#include "reactor/drain.h"
#include "reactor/flow.h"
#include "reactor/saving.h"

/* No relayed connection is closed in the first part of `tls_relay_time`. */
enum { QUIET_SHARE = 6 };

/* The two ends of the Unix socket that is to carry a TLS connection's plain bytes. */
struct relay_pair {
    struct connection *conn;
    int ends[2];
};

bool upgrade_holds(struct reactor *reactor, const struct message *message) {
    if (message_is_order(message) || message->kind == REACTOR_UDP_PORT ||
        message->kind == REACTOR_CREDIT || message->kind == REACTOR_SAVED)
        return false;
    message_copy(&reactor->upgrade.held, message);
    return true;
}

static bool save(struct connection *conn, struct slice worker_half, struct upgrade_report *report) {
    int fd = conn->io.fd;
    if (conn->stage <= STAGE_OPEN && conn->stack && tls_needs_relay(&conn->stack->transport)) {
        struct relay_pair pair = {conn};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair.ends))
            return error_set(&report->failure,
                             "cannot relay a TLS connection, which takes two more descriptors: %s",
                             strerror(errno));
        buffer_append(&reactor_of(conn)->upgrade.pairs, slice_of(&pair, sizeof pair));
        fd = pair.ends[1];
    }
    saving_save(conn, fd, worker_half, &report->saved);
    return true;
}

static bool is_closing_socket(const struct connection *conn) {
    return (conn->stage == STAGE_FLUSHING || conn->stage == STAGE_LINGERING) && conn->io.fd >= 0;
}

/* A connection may have opened or ended since the workers saved theirs. The step is then redone. */
static void save_all(struct reactor *reactor, struct upgrade_report *report) {
    size_t unsaved = 0;
    struct scan all = {0};
    for (struct connection *conn; (conn = connection_next(reactor, &all));) {
        unsaved += conn->stage == STAGE_OPEN || conn->stage == STAGE_ENDING;
        if ((conn->stage == STAGE_OPENING || is_closing_socket(conn)) &&
            !save(conn, NO_BYTES, report))
            return;
    }
    struct message_walk walk = {reactor->upgrade.worker_halves.head};
    for (const struct message *half; (half = message_walk_next(&walk));) {
        struct connection *conn = connection_find(reactor, half->handle);
        if (!conn || conn->stage != STAGE_OPEN)
            continue;
        if (!save(conn, message_payload(half), report))
            return;
        unsaved--;
    }
    report->is_busy = unsaved;
}

static bool take_pair(struct slice *rest, struct relay_pair *pair) {
    return rest->size && memcpy(pair, slice_take(rest, sizeof *pair).bytes, sizeof *pair);
}

/* Goes back to handling messages, as if nothing had been saved. */
static void forget_saved(struct reactor *reactor) {
    struct reactor_upgrade *upgrade = &reactor->upgrade;
    struct relay_pair pair;
    for (struct slice rest = buffer_slice(upgrade->pairs); take_pair(&rest, &pair);) {
        close(pair.ends[0]);
        close(pair.ends[1]);
    }
    buffer_release(&upgrade->pairs);
    chain_clear(&upgrade->worker_halves);
    upgrade->is_holding = false;
    inbox_put_back(&reactor->inbox, &upgrade->held);
}

static struct relay *start_relay(struct reactor *reactor) {
    struct relay *relay = reactor->upgrade.pairs ? relay_new(reactor->config) : NULL;
    struct relay_pair pair;
    for (struct slice rest = buffer_slice(reactor->upgrade.pairs); take_pair(&rest, &pair);) {
        struct connection *conn = pair.conn;
        close(pair.ends[1]);
        ev_io_stop(reactor->loop.ev, &conn->io);
        relay_add(relay, conn->io.fd, pair.ends[0], &conn->stack->transport,
                  &busy_open(conn)->output);
        conn->io.fd = FD_GONE;
    }
    buffer_release(&reactor->upgrade.pairs);
    if (relay)
        relay_start(relay);
    return relay;
}

/* The peers see nothing of this, since the new process holds each socket too. */
static void release_all(struct reactor *reactor) {
    struct scan all = {0};
    for (struct connection *conn; (conn = connection_next(reactor, &all));) {
        ev_io_stop(reactor->loop.ev, &conn->io);
        if (conn->io.fd >= 0)
            close(conn->io.fd);
        wheel_remove(&conn->deadline);
        chain_clear(&busy_open(conn)->output);
        close_release(conn);
    }
}

static void schedule_retirement(struct reactor *reactor, struct tls_relayed *relayed) {
    uint32_t span = reactor->config->gateway.tls_relay_time, quiet = span / QUIET_SHARE;
    uint64_t at = relayed->retirement.deadline;
    if (!reactor->upgrade.retirements) {
        reactor->upgrade.retirements = memory_new(1, sizeof(struct wheel));
        wheel_init(reactor->upgrade.retirements, reactor->loop.now);
    }
    wheel_add(reactor->upgrade.retirements, &relayed->retirement,
              at ? at : reactor->loop.now + quiet + arc4random_uniform(span - quiet));
}

static void resume_restored(struct reactor *reactor) {
    struct scan all = {0};
    for (struct connection *conn; (conn = connection_next(reactor, &all));) {
        struct tls_relayed *relayed = conn->stack ? tls_relayed_in(&conn->stack->transport) : NULL;
        if (relayed && reactor->config->gateway.tls_relay_time)
            schedule_retirement(reactor, relayed);
        saving_resume(conn);
    }
}

/* Only this process has these connections' scripts, so it must run their last handlers. */
static void close_dropped(struct reactor *reactor) {
    const bool *dropped = reactor->upgrade.dropped;
    struct scan all = {0};
    for (struct connection *conn; dropped && (conn = connection_next(reactor, &all));)
        if (conn->stage == STAGE_OPEN && dropped[saving_key(conn->listener, conn->script)])
            close_explained(conn, (struct closing){CLOSE_SOON, REASON_UPGRADE,
                                                   "the new config lacks its listener or script"});
}

static void note_dropped(struct reactor *reactor, struct slice keys) {
    if (!reactor->upgrade.dropped)
        reactor->upgrade.dropped = memory_new(UINT16_MAX + 1, sizeof(bool));
    for (size_t i = 0; i + 1 < keys.size; i += 2)
        reactor->upgrade.dropped[saving_key(keys.bytes[i], keys.bytes[i + 1])] = true;
    close_dropped(reactor);
}

static void obey(struct reactor *reactor, struct ORDER_UPGRADE order) {
    struct reactor_upgrade *upgrade = &reactor->upgrade;
    upgrade->order = order;
    reactor->loop.is_frozen = order.step != UPGRADE_RESUME;
    if (order.step == UPGRADE_SAVE) {
        upgrade->is_holding = true;
    } else if (order.step == UPGRADE_LEAVE) {
        upgrade->report.relay = start_relay(reactor);
        release_all(reactor);
    } else if (order.step == UPGRADE_RESUME || !upgrade->is_restoring) {
        forget_saved(reactor);
        if (upgrade->is_restoring)
            resume_restored(reactor);
        upgrade->is_restoring = false;
    }
    if (order.step == UPGRADE_FREEZE)
        close_dropped(reactor); /* Some may have come back since. */
    if (order.step == UPGRADE_RESUME) {
        free(upgrade->dropped);
        upgrade->dropped = NULL;
    }
}

static void restore(struct reactor *reactor, struct slice bytes) {
    struct error *failure = &reactor->upgrade.report.failure;
    struct tape tape = {0};
    if (!failure->text[0])
        saving_restore(reactor, saved_read(&tape, bytes), failure);
    tape_release(&tape);
}

void upgrade_receive(struct reactor *reactor, const struct message *message) {
    if (message->kind == REACTOR_SAVED)
        message_copy(&reactor->upgrade.worker_halves, message);
    else if (message->kind == REACTOR_DROPPED_SCRIPTS)
        note_dropped(reactor, message_payload(message));
    else if (message->kind == ORDER_RESTORE)
        restore(reactor, BYTES(message, ORDER_RESTORE));
    else
        obey(reactor, *FIELDS(message, ORDER_UPGRADE));
}

void upgrade_report_step(struct reactor *reactor) {
    struct reactor_upgrade *upgrade = &reactor->upgrade;
    if (!upgrade->order.serial)
        return;
    if (upgrade->order.step == UPGRADE_SAVE)
        save_all(reactor, &upgrade->report);
    upgrade_send_report(reactor->bus, &upgrade->order, &upgrade->report);
    upgrade->order.serial = 0;
    upgrade->report = (struct upgrade_report){0};
}

uint64_t upgrade_retire_relayed(struct reactor *reactor) {
    struct wheel *wheel = reactor->upgrade.retirements;
    if (!wheel)
        return CLOCK_NEVER;
    wheel_advance(wheel, reactor->loop.now);
    for (struct wheel_entry *due; (due = wheel_take(wheel));) {
        struct transport *transport =
            CONTAINER_OF(due, struct tls_relayed, retirement)->peer.layer.transport;
        uint64_t again = drain_one(CONTAINER_OF(transport, struct stack, transport)->conn);
        if (again != CLOCK_NEVER)
            wheel_add(wheel, due, again);
    }
    return wheel_next(wheel);
}

void upgrade_free(struct reactor *reactor) {
    chain_clear(&reactor->upgrade.held);
    chain_clear(&reactor->upgrade.worker_halves);
    chain_clear(&reactor->acceptor.staged);
    free(reactor->upgrade.dropped);
    free(reactor->upgrade.retirements);
}
