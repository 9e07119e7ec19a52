#include "cluster/upgrade.h"

#include "bus/to_cluster.h"
#include "bus/to_store.h"
#include "cluster/forwarding.h"
#include "cluster/peers.h"
#include "cluster/presence_slots.h"

/* The old process sends heartbeats until the new one serves, but never as many as this. */
enum { HEARTBEAT_MARGIN = 1 << 20, REJOIN_MS = 3000 };

bool upgrade_holds_call(struct cluster *cluster, const struct message *message) {
    bool keeps_membership =
        message->kind == STORE_PRESENCE || message->kind >= KINDS_OF_ANSWERS ||
        (message->kind >= CLUSTER_WATCH_BEGUN && message->kind <= CLUSTER_WATCH_ENDED);
    if (cluster->upgrade.stage < UPGRADE_HOLDING ||
        (keeps_membership && !cluster->upgrade.has_left))
        return false;
    message_copy(&cluster->upgrade.held, message);
    return true;
}

static void end(struct cluster *cluster) {
    cluster->upgrade.stage = NOT_UPGRADING;
    cluster->lease.urgent = true;
    inbox_put_back(&cluster->inbox, &cluster->upgrade.held);
}

uint64_t upgrade_watch_rejoining(struct cluster *cluster) {
    if (cluster->upgrade.stage != UPGRADE_REJOINING)
        return CLOCK_NEVER;
    if (cluster_doubt(cluster) && !cluster->last_error.text[0] &&
        cluster->loop.now < cluster->upgrade.rejoin_until)
        return cluster->upgrade.rejoin_until;
    end(cluster);
    return LOOP_AGAIN;
}

void upgrade_on_own_heartbeat(struct cluster *cluster, const struct heartbeat *beat,
                              uint64_t revision) {
    if (!cluster->upgrade.announcement && beat->count > cluster->upgrade.announced_after)
        cluster->upgrade.announcement = revision;
}

/* A node sends requests until it has read the announcement, which may be long after we have. */
static bool do_all_know(struct cluster *cluster) {
    bool know = cluster->upgrade.announcement != 0;
    EACH_PEER(cluster, peer) {
        know &= peer->revision && peer->beat.seen >= cluster->upgrade.announcement;
    }
    return know;
}

static void on_echo(struct cluster *cluster, struct cluster_call *call,
                    const struct message *answer) {
    (void)cluster, (void)call, (void)answer;
}

/* Heartbeats come through another thread than requests, so a confirmation can overtake a node's
 * last requests. The echo follows those, and the upgrade waits for it as for any call. */
static void await_last_requests(struct cluster *cluster) {
    struct cluster_call *call =
        call_begin(cluster, &(struct requester){0}, cluster_timeout_ms(cluster), on_echo);
    nats_client_echo(cluster->client, call->waiting.ticket);
}

/* Returns whether the other nodes may not know yet, or a call is under way. */
static bool settle(struct cluster *cluster) {
    if (cluster->upgrade.stage == NOT_UPGRADING) {
        cluster->upgrade.stage = UPGRADE_ANNOUNCED;
        cluster->upgrade.announced_after = cluster->lease.sent;
        cluster->upgrade.announcement = 0;
        cluster->upgrade.is_known = false;
        cluster->lease.urgent = true;
    }
    if (cluster->phase == PHASE_JOINED && !cluster->upgrade.is_known) {
        if (!do_all_know(cluster))
            return true;
        cluster->upgrade.is_known = true;
        await_last_requests(cluster);
    }
    return cluster->calls.records.count;
}

static void offer(const struct cluster *cluster, struct buffer **out) {
    struct saved record = saved_record(out, "node");
    save_text(record, "cluster", cluster->settings->name);
    save_text(record, "node", cluster->settings->node);
    saved_end_record(record);
}

static void save(struct cluster *cluster, struct buffer **out) {
    cluster->upgrade.stage = UPGRADE_HOLDING;
    forwarding_hold_drain(cluster);
    forwarding_release_drain(cluster);
    struct saved record = saved_record(out, "run");
    save_number(record, "run", cluster->run);
    save_number(record, "heartbeats", cluster->lease.sent);
    save_flag(record, "ever_held", cluster->lease.ever_held);
    saved_end_record(record);
    slots_save(cluster, out);
}

void upgrade_restore_cluster(struct cluster *cluster, struct slice bytes) {
    const struct tape_item *record = saved_read(&cluster->tape, bytes);
    if (saved_is(record, "kind", "slot")) {
        slots_restore(cluster, record);
    } else if (saved_number(record, "run")) {
        cluster->run = saved_number(record, "run");
        cluster->lease.sent = saved_number(record, "heartbeats") + HEARTBEAT_MARGIN;
        cluster->lease.ever_held = saved_flag(record, "ever_held");
    }
}

static void resume(struct cluster *cluster) {
    if (!cluster->client) {
        slots_add_missing(cluster);
        cluster->upgrade.stage = UPGRADE_REJOINING;
        cluster->upgrade.rejoin_until = cluster->loop.now + REJOIN_MS;
        cluster->client = nats_client_open(cluster->inbox.channel, cluster->settings, cluster->run);
    } else if (cluster->upgrade.stage != UPGRADE_REJOINING) {
        end(cluster);
    }
}

void upgrade_cluster(struct cluster *cluster, const struct ORDER_UPGRADE *message) {
    const struct ORDER_UPGRADE order = *message; /* Resuming frees the message. */
    struct upgrade_report report = {0};
    if (order.step == UPGRADE_OFFER) {
        offer(cluster, &report.saved.records);
    } else if (order.step == UPGRADE_SETTLE) {
        report.is_busy = settle(cluster);
    } else if (order.step == UPGRADE_FREEZE && cluster->upgrade.stage == UPGRADE_ANNOUNCED) {
        cluster->upgrade.stage = UPGRADE_REFUSING;
    } else if (order.step == UPGRADE_SAVE) {
        save(cluster, &report.saved.records);
    } else if (order.step == UPGRADE_RESUME) {
        resume(cluster);
        report.is_busy = cluster->upgrade.stage == UPGRADE_REJOINING;
    } else if (order.step == UPGRADE_LEAVE) {
        cluster->phase =
            PHASE_DISCONNECTED; /* So it writes nothing more, not even that it stops. */
        cluster->upgrade.has_left = true;
    }
    bus_flush(cluster->bus, cluster->outboxes);
    upgrade_send_report(cluster->bus, &order, &report);
}
