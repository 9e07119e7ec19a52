#include "cluster/membership.h"

#include "base/log.h"
#include "base/metrics.h"
#include "cluster/clocks.h"
#include "cluster/heartbeat.h"
#include "cluster/lease.h"
#include "cluster/peers.h"
#include "cluster/presence_slots.h"
#include "cluster/upgrade.h"

static void set_standing(struct cluster *cluster) {
    bool joined = cluster->phase == PHASE_JOINED, whole = true;
    unsigned nodes = 1;
    EACH_PEER(cluster, peer) {
        whole &= peer->caught_up;
        nodes += joined;
    }
    enum remote_devices_standing standing =
        whole ? REMOTE_DEVICES_WHOLE : REMOTE_DEVICES_CATCHING_UP;
    if (!joined)
        standing = cluster->lease.rival ? REMOTE_DEVICES_NAME_TAKEN : REMOTE_DEVICES_CUT_OFF;
    remote_devices_set_standing(cluster->bus->remote_devices, standing);
    metric_set(METRIC_CLUSTER_CONNECTED, joined);
    metric_set(METRIC_CLUSTER_NODES, nodes);
}

static void enter(struct cluster *cluster, enum cluster_phase phase) {
    cluster->phase = phase;
    set_standing(cluster);
}

static void log_disconnection(struct cluster *cluster, struct slice cause) {
    if (slice_is(cause, cluster->last_error.text))
        return;
    error_set(&cluster->last_error, "%.*s", (int)cause.size, cause.bytes);
    LOG_SAMPLED("cluster", LOG_WARN, "cut off from the cluster", log_slice("error", cause));
}

static void on_own_heartbeat(struct cluster *cluster, const struct heartbeat *beat,
                             uint64_t revision) {
    enum lease_change change = lease_on_heartbeat(cluster, beat, revision);
    if (change == LEASE_TAKEN && cluster->phase == PHASE_JOINED) {
        lease_on_watch_loaded(cluster);
        enter(cluster, PHASE_JOINING);
    }
    if (change != LEASE_HELD)
        return;
    upgrade_on_own_heartbeat(cluster, beat, revision);
    slots_retry_unconfirmed(cluster, beat->count);
    peers_report_losses(cluster, beat->count);
    if (cluster->phase == PHASE_JOINED)
        return;
    peers_on_joined(cluster);
    enter(cluster, PHASE_JOINED);
    cluster->last_error.text[0] = '\0';
    LOG(LOG_INFO, "joined the cluster", log_text("cluster", cluster->settings->name),
        log_text("node", cluster->settings->node));
}

/* Returns SLOT_LIMIT if the text is no such number. */
static size_t slot_number(struct slice text) {
    size_t number = text.size ? 0 : SLOT_LIMIT;
    for (size_t i = 0; i < text.size && number < SLOT_LIMIT; i++) {
        unsigned digit = (unsigned)(text.bytes[i] - '0');
        number = digit > 9 ? SLOT_LIMIT : number * 10 + digit;
    }
    return number < SLOT_LIMIT ? number : SLOT_LIMIT;
}

/* A key of another form is left to a newer version. */
static void on_entry(struct cluster *cluster, const struct message *message) {
    const struct CLUSTER_WATCH_ENTRY *entry = FIELDS(message, CLUSTER_WATCH_ENTRY);
    struct slice value = BYTES(message, CLUSTER_WATCH_ENTRY),
                 key = slice_take(&value, entry->key_size);
    const uint8_t *dot = memchr(key.bytes, '.', key.size);
    if (!dot || dot - key.bytes > NODE_NAME_LIMIT)
        return;
    struct slice name = slice_take(&key, (size_t)(dot - key.bytes)), rest = slice_skip(key, 1);
    bool is_own = slice_is(name, cluster->settings->node);
    size_t slot = slot_number(rest);
    if (slot < SLOT_LIMIT && is_own) {
        slots_on_entry(cluster, slot, value);
    } else if (slot < SLOT_LIMIT) {
        peers_on_slot(cluster, name, slot, value);
    } else if (slice_is(rest, HEARTBEAT_KEY)) {
        struct heartbeat beat = heartbeat_read(cluster, name, value);
        clocks_on_heartbeat(cluster, &beat, entry->stored_at);
        (is_own ? on_own_heartbeat : peers_on_heartbeat)(cluster, &beat, entry->revision);
    }
}

void membership_on_watch(struct cluster *cluster, const struct message *message) {
    if (message->kind == CLUSTER_WATCH_ENDED) {
        enter(cluster, PHASE_DISCONNECTED);
        log_disconnection(cluster, message_payload(message));
    } else if (message->kind == CLUSTER_WATCH_BEGUN) {
        cluster->watches++;
        enter(cluster, PHASE_LOADING);
        lease_on_watch_begun(cluster);
        slots_on_watch_begun(cluster);
        peers_on_watch_begun(cluster);
    } else if (cluster->phase == PHASE_DISCONNECTED) {
        return; /* The message is from a watch that we gave up. */
    } else if (message->kind == CLUSTER_WATCH_LOADED) {
        enter(cluster, PHASE_JOINING);
        lease_on_watch_loaded(cluster);
        slots_on_watch_loaded(cluster);
    } else {
        if (cluster->phase == PHASE_LOADING)
            cluster->lease.progress = cluster->loop.now;
        on_entry(cluster, message);
    }
}

uint64_t membership_run(struct cluster *cluster) {
    if (cluster->phase != PHASE_DISCONNECTED && lease_has_stalled(cluster)) {
        cluster->phase = PHASE_DISCONNECTED;
        nats_client_rewatch(cluster->client);
    }
    set_standing(cluster);
    uint64_t next = CLOCK_NEVER;
    if (cluster->phase == PHASE_JOINED) {
        slots_write(cluster);
        /* The events for a lost node's sessions would not reach the store during an upgrade. */
        next = cluster->upgrade.stage ? CLOCK_NEVER : peers_find_lost(cluster);
    }
    metric_set(METRIC_CLUSTER_BACKLOG,
               cluster->slots.unwritten_count + cluster->slots.unconfirmed_count);
    return clock_earlier(next, lease_renew(cluster));
}
