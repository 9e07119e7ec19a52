#include "cluster/peers.h"

#include <stdlib.h>

#include "base/log.h"
#include "cluster/clocks.h"
#include "cluster/heartbeat.h"
#include "cluster/presence_slots.h"
#include "presence/kick.h"

/* A node that is gone stays in the API's list for this long. */
#define LISTED_US (86400 * UINT64_C(1000000))

enum { WAITING_LIMIT = 32 << 20 };

struct peer_slot {
    struct remote_devices_entry *entry; /* It is NULL if the slot is vacant. */
    unsigned watch;                     /* This watch was the last to show it. */
    bool listed;
};

static struct peer *peer_of(struct index_node *node) {
    return node ? CONTAINER_OF(node, struct peer, node) : NULL;
}

static struct peer *next_peer(struct cluster *cluster, const struct peer *peer) {
    return peer_of(peer ? index_next((struct index_node *)&peer->node)
                        : index_from(&cluster->peers, slice_text("")));
}

static struct peer *peer_named(struct cluster *cluster, struct slice name) {
    struct peer *peer = peer_of(index_find(&cluster->peers, name));
    if (peer)
        return peer;
    peer = memory_new(1, sizeof *peer);
    peer->beat.node.state = NODE_STOPPED;
    memcpy(peer->beat.node.name, name.bytes, name.size);
    index_add(&cluster->peers, &peer->node, slice_text(peer->beat.node.name));
    return peer;
}

/* Makes our store retry the device's waiting commands, or with no id those of all devices. */
static void wake_commands(struct cluster *cluster, struct slice id) {
    struct store_quota *quota = cluster->bus->store_quota;
    /* Retries must not crowd out events. Under load, one later retry for all replaces them. */
    bool crowded = quota->queued > quota->max_queue / 2;
    cluster->store_missed_logins = crowded || (cluster->store_missed_logins && id.size);
    if (crowded)
        return;
    store_quota_charge(quota, id.size);
    cluster_send(cluster, BUS_STORE, MESSAGE_WITHOUT_FIELDS(STORE_RETRY_COMMANDS), id);
}

static void end_older_login(struct cluster *cluster, const struct online_device *it) {
    if (clocks_is_far_ahead(cluster, it->session))
        return; /* Its own node is about to end it. */
    bool wins_ties = slice_compare(it->node, slice_text(cluster->settings->node)) < 0;
    online_table_keep_up(cluster->bus->online_table, it->session);
    presence_kick_before(cluster->bus, it->id, it->session + wins_ties, REASON_REPLACED);
}

static void update_listing(struct cluster *cluster, const struct peer *peer,
                           struct peer_slot *slot) {
    bool listed =
        slot->entry && node_is_online(&peer->beat.node) && slot->entry->run == peer->beat.run;
    if (listed == slot->listed)
        return;
    slot->listed = listed;
    (listed ? remote_devices_add : remote_devices_remove)(cluster->bus->remote_devices,
                                                          slot->entry);
    if (listed && cluster->phase == PHASE_JOINED) {
        end_older_login(cluster, &slot->entry->online_device);
        wake_commands(cluster, slot->entry->online_device.id);
    }
}

static void vacate(struct cluster *cluster, struct peer_slot *slot) {
    if (slot->listed)
        remote_devices_remove(cluster->bus->remote_devices, slot->entry);
    free(slot->entry);
    *slot = (struct peer_slot){0};
}

static void forget(struct cluster *cluster, struct peer *peer) {
    for (size_t i = 0; i < peer->slot_count; i++)
        vacate(cluster, &peer->slots[i]);
    remote_devices_forget_node(cluster->bus->remote_devices, peer->beat.node.name);
    index_remove(&cluster->peers, &peer->node);
    buffer_release(&peer->loss.records);
    chain_clear(&peer->waiting);
    free(peer->slots);
    free(peer);
}

void peers_free(struct cluster *cluster) {
    for (struct peer *peer; (peer = next_peer(cluster, NULL));)
        forget(cluster, peer);
}

void peers_on_watch_begun(struct cluster *cluster) {
    for (struct peer *peer = NULL; (peer = next_peer(cluster, peer));) {
        peer->revision = 0;
        peer->caught_up = false;
    }
}

static void vacate_unshown(struct cluster *cluster, struct peer *peer) {
    for (size_t i = 0; i < peer->slot_count; i++)
        if (peer->slots[i].watch != cluster->watches)
            vacate(cluster, &peer->slots[i]);
}

void peers_on_joined(struct cluster *cluster) {
    for (struct peer *peer = next_peer(cluster, NULL), *next; peer; peer = next) {
        next = next_peer(cluster, peer);
        /* An outage may have been everybody's, so each node gets its full timeout again. */
        peer->overdue = cluster->loop.now + peer->beat.timeout;
        /* If NATS has lost a dead node's keys, only we still know which sessions to end. */
        if (peer->revision)
            vacate_unshown(cluster, peer);
        for (size_t i = 0; i < peer->slot_count; i++)
            if (peer->slots[i].listed)
                end_older_login(cluster, &peer->slots[i].entry->online_device);
        if (!peer->revision && !node_is_online(&peer->beat.node))
            forget(cluster, peer);
    }
    wake_commands(cluster, slice_text(""));
}

void peers_on_slot(struct cluster *cluster, struct slice name, size_t number, struct slice value) {
    struct peer *peer = peer_named(cluster, name);
    struct online_device device = {.node = name};
    uint64_t run = slot_read(cluster, value, &device);
    if (number >= peer->slot_count) {
        if (!run)
            return;
        size_t count = number + number / 4 + 1;
        peer->slots = memory_resize(peer->slots, count * sizeof *peer->slots);
        while (peer->slot_count < count)
            peer->slots[peer->slot_count++] = (struct peer_slot){0};
    }
    struct peer_slot *slot = &peer->slots[number], old = *slot;
    *slot =
        (struct peer_slot){run ? remote_devices_entry_new(&device, run) : NULL, cluster->watches};
    update_listing(cluster, peer, slot); /* Readers must find the old or the new. */
    vacate(cluster, &old);
}

static void prepare_loss(struct cluster *cluster, struct peer *peer) {
    peer->loss_revision = peer->revision;
    buffer_release(&peer->loss.records);
    peer->loss = (struct loss){.run = peer->beat.run, .heartbeat = cluster->lease.sent};
    for (size_t i = 0; i < peer->slot_count; i++)
        if (peer->slots[i].entry && peer->slots[i].entry->run == peer->beat.run)
            loss_add(&peer->loss, &peer->slots[i].entry->online_device);
    cluster->lease.urgent = true;
}

void peers_report_losses(struct cluster *cluster, uint64_t heartbeat) {
    for (struct peer *peer = NULL; (peer = next_peer(cluster, peer));)
        if (peer->loss.records && heartbeat > peer->loss.heartbeat)
            loss_store(cluster, &peer->loss);
}

static void log_change(const struct node *node) {
    if (node->state == NODE_LOST)
        LOG(LOG_WARN, "a node is lost", log_text("node", node->name),
            log_number("devices", node->devices));
    else
        LOG(LOG_INFO, node_is_online(node) ? "a node is online" : "a node has stopped",
            log_text("node", node->name));
}

bool peers_send(struct cluster *cluster, uint64_t run, struct slice fields, uint64_t ticket) {
    for (struct peer *peer = NULL; (peer = next_peer(cluster, peer));) {
        if (peer->beat.run == run && peer->beat.upgrading && peer->waiting.size < WAITING_LIMIT) {
            message_append(&peer->waiting, NO_HANDLE,
                           (struct outgoing){0, slice_of(&ticket, sizeof ticket)}, fields);
            return true;
        }
    }
    return nats_client_send(cluster->client, run, fields, ticket);
}

/* A request whose caller has given up is dropped. If the run has ended, NATS refuses the others. */
static void send_waiting(struct cluster *cluster, struct peer *peer, uint64_t run) {
    for (const struct message *it; (it = message_first(&peer->waiting));
         message_drop_first(&peer->waiting)) {
        uint64_t ticket = *(const uint64_t *)it->payload;
        if (!ticket || calls_find(&cluster->calls, ticket))
            nats_client_send(cluster->client, run, slice_skip(message_payload(it), sizeof ticket),
                             ticket);
    }
}

void peers_on_heartbeat(struct cluster *cluster, const struct heartbeat *beat, uint64_t revision) {
    struct peer *peer = peer_named(cluster, slice_text(beat->node.name));
    uint64_t was = node_is_online(&peer->beat.node) ? peer->beat.run : 0;
    uint64_t is = node_is_online(&beat->node) ? beat->run : 0;
    bool reappears = !peer->revision && cluster->phase == PHASE_JOINED;
    if (!beat->upgrading || was != is)
        send_waiting(cluster, peer, peer->beat.run);
    /* A node that begins an upgrade waits to hear that we hold our requests. */
    cluster->lease.urgent |= beat->upgrading && !peer->beat.upgrading;
    peer->beat = *beat;
    peer->revision = cluster->lease.seen = revision;
    peer->overdue = cluster->loop.now + beat->timeout;
    peer->caught_up = cluster->phase != PHASE_LOADING && !beat->behind;
    cluster->lease.urgent |= is && beat->joining;
    if (was != is) {
        log_change(&beat->node);
        for (size_t i = 0; i < peer->slot_count; i++)
            update_listing(cluster, peer, &peer->slots[i]);
    }
    if (was && was != is)
        forwarding_abandon(cluster, was);
    if (beat->run)
        remote_devices_set_node(cluster->bus->remote_devices, &beat->node);
    if (beat->finder == cluster->run && peer->loss_revision != revision)
        prepare_loss(cluster, peer);
    if (beat->finder != cluster->run && beat->run == peer->loss.run)
        buffer_release(&peer->loss.records); /* Another survivor wrote last, or the node is back. */
    if (reappears)
        vacate_unshown(cluster, peer);
    /* While the bucket loads, that may be our own last run, under another name. */
    if (is && beat->store == cluster->store && cluster->phase != PHASE_LOADING)
        LOG_SAMPLED("cluster store", LOG_ERROR,
                    "another node runs on a copy of this one's store: commands can run twice, and "
                    "calls can reach the wrong store. Give it an empty data_dir",
                    log_text("node", beat->node.name));
}

uint64_t peers_find_lost(struct cluster *cluster) {
    uint64_t next = CLOCK_NEVER;
    for (struct peer *peer = NULL; (peer = next_peer(cluster, peer));) {
        if (!node_is_online(&peer->beat.node))
            continue;
        if (cluster->loop.now >= peer->overdue) {
            struct heartbeat beat = peer->beat;
            beat.node.state = NODE_LOST;
            beat.finder = cluster->run;
            heartbeat_write(cluster, &beat, &peer->revision);
            peer->overdue = cluster->loop.now + cluster_heartbeat_ms(cluster);
        }
        next = clock_earlier(next, peer->overdue);
    }
    return next;
}

void peers_tick(struct cluster *cluster) {
    if (cluster->store_missed_logins)
        wake_commands(cluster, slice_text(""));
    for (struct peer *peer = NULL; (peer = next_peer(cluster, peer));) {
        const struct node *node = &peer->beat.node;
        if (!node_is_online(node) && cluster_common_us(cluster) > node->last_seen + LISTED_US)
            remote_devices_forget_node(cluster->bus->remote_devices, node->name);
    }
}

const struct peer *peers_next(struct cluster *cluster, const struct peer *peer) {
    while ((peer = next_peer(cluster, peer)) && !node_is_online(&peer->beat.node))
        continue;
    return peer;
}

const struct peer *peers_find_store(struct cluster *cluster, uint64_t store) {
    const struct peer *found = NULL;
    /* A node that was renamed is there twice. */
    for (struct peer *peer = NULL; (peer = next_peer(cluster, peer));)
        if (peer->beat.store == store && (!found || node_is_online(&peer->beat.node)))
            found = peer;
    return found;
}

uint64_t peers_reach_store(struct cluster *cluster, const struct requester *caller,
                           uint64_t store) {
    const struct peer *peer = peers_find_store(cluster, store);
    if (peer && node_is_online(&peer->beat.node))
        return peer->beat.run;
    const char *doubt = cluster_doubt(cluster);
    struct error cause;
    if (peer && !doubt)
        error_set(&cause, "this is kept by the node %s, which is %s", peer->beat.node.name,
                  NODE_STATE_NAMES[peer->beat.node.state]);
    else
        error_set(&cause, "%s", doubt ? doubt : "this is kept in a store that no node has now");
    requester_refuse(cluster, caller, OUTCOME_UNREACHABLE, cause.text);
    return 0;
}
