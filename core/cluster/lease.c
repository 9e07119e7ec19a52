#include "cluster/lease.h"

#include <stdio.h>

#include "base/log.h"
#include "cluster/heartbeat.h"

void lease_on_watch_begun(struct cluster *cluster) {
    cluster->lease.revision = cluster->lease.taken_until = 0;
    /* The bucket may be a new one, whose revisions begin again. */
    cluster->lease.seen = cluster->upgrade.announcement = 0;
    cluster->lease.progress = cluster->loop.now;
}

void lease_on_watch_loaded(struct cluster *cluster) {
    struct lease *lease = &cluster->lease;
    lease->sent_before_load = lease->echoed = lease->sent;
    lease->progress = cluster->loop.now;
    lease->behind = lease->urgent = true;
}

static enum lease_change on_other_run(struct cluster *cluster, const struct heartbeat *beat) {
    struct lease *lease = &cluster->lease;
    /* An earlier run on our own store is dead, since we have locked its `data_dir`. */
    bool came_before = beat->store == cluster->store && !lease->ever_held;
    if (came_before || !node_is_online(&beat->node)) {
        lease->taken_until = lease->rival = 0;
        lease->urgent = true;
        return LEASE_NOTHING;
    }
    /* If it is dead, the other nodes get the time to find that, and to end its sessions. */
    lease->taken_until = cluster->loop.now + beat->timeout * 5 / 4;
    if (cluster->phase != PHASE_LOADING && lease->rival != beat->run) {
        lease->rival = beat->run;
        LOG(LOG_ERROR,
            "another live node has this name: this one serves its own devices, and stays out of "
            "the cluster until that one is gone. Give each its own cluster.node",
            log_text("node", beat->node.name));
    }
    return LEASE_TAKEN;
}

enum lease_change lease_on_heartbeat(struct cluster *cluster, const struct heartbeat *beat,
                                     uint64_t revision) {
    struct lease *lease = &cluster->lease;
    lease->revision = revision;
    if (beat->run != cluster->run)
        return on_other_run(cluster, beat);
    lease->was_lost |= beat->node.state == NODE_LOST;
    if (beat->node.state == NODE_LOST || beat->count <= lease->sent_before_load ||
        cluster->phase == PHASE_LOADING) {
        lease->next = 0; /* A heartbeat under way expects an older revision, and will fail. */
        return LEASE_NOTHING;
    }
    if (lease->was_lost) {
        LOG(LOG_WARN, "the other nodes had found this one lost; its devices are online again", {0});
        online_table_announce_again(cluster->bus->online_table);
    }
    lease->was_lost = false;
    lease->ever_held = true;
    lease->rival = 0;
    lease->echoed = lease->sent;
    lease->progress = cluster->loop.now;
    return LEASE_HELD;
}

bool lease_has_stalled(const struct cluster *cluster) {
    const struct lease *lease = &cluster->lease;
    uint64_t since = lease->progress > lease->taken_until ? lease->progress : lease->taken_until;
    return cluster->loop.now > since + cluster_timeout_ms(cluster);
}

static void beat(struct cluster *cluster, const uint64_t *revision) {
    struct online_table *table = cluster->bus->online_table;
    struct heartbeat beat = {
        .node = {.version = MOONGATE_VERSION,
                 .state = cluster->state,
                 .devices = online_table_count(table),
                 .last_seen = online_table_clock(table)},
        .run = cluster->run,
        .store = cluster->store,
        .count = ++cluster->lease.sent,
        .timeout = cluster->settings->node_timeout,
        .seen = cluster->lease.seen,
        .joining = cluster->phase == PHASE_JOINING,
        .behind = cluster->lease.behind,
        .upgrading = cluster->upgrade.stage && cluster->upgrade.stage != UPGRADE_REJOINING,
    };
    snprintf(beat.node.name, sizeof beat.node.name, "%s", cluster->settings->node);
    heartbeat_write(cluster, &beat, revision);
}

uint64_t lease_renew(struct cluster *cluster) {
    struct lease *lease = &cluster->lease;
    uint64_t now = cluster->loop.now;
    if (cluster->phase < PHASE_JOINING)
        return CLOCK_NEVER;
    if (now < lease->taken_until)
        return lease->taken_until;
    if (lease->behind && !cluster->slots.unwritten_count) {
        lease->behind = false;
        lease->urgent = true;
    }
    if (now >= lease->next || (lease->urgent && lease->echoed == lease->sent)) {
        beat(cluster, &lease->revision);
        lease->urgent = false;
        lease->next = now + cluster_heartbeat_ms(cluster);
    }
    return lease->next;
}

void lease_give_up(struct cluster *cluster) {
    cluster->state = NODE_STOPPED;
    /* This overwrites any revision, since a heartbeat may be under way. */
    if (cluster->phase == PHASE_JOINED)
        beat(cluster, NULL);
}
