#include "bus/roster.h"

#include <endian.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "bus/message.h"

enum { BROADCAST_BACKLOG_LIMIT = 32 << 20 };

const char *const NODE_STATE_NAMES[] = {"ready", "draining", "stopped", "lost", NULL};

struct roster {
    pthread_mutex_t lock;
    struct index entries;
    struct node *nodes;
    size_t node_count;
    _Atomic enum roster_standing standing;
    _Atomic size_t broadcast_backlog;
};

struct roster *roster_new(void) {
    struct roster *roster = memory_new(1, sizeof *roster);
    pthread_mutex_init(&roster->lock, NULL);
    return roster;
}

void roster_free(struct roster *roster) {
    if (!roster)
        return;
    pthread_mutex_destroy(&roster->lock);
    free(roster->nodes);
    free(roster);
}

void roster_set_standing(struct roster *roster, enum roster_standing standing) {
    roster->standing = standing;
}

enum roster_standing roster_standing(const struct roster *roster) {
    return roster ? roster->standing : ROSTER_WHOLE;
}

const char *roster_doubt(const struct roster *roster) {
    static const char *const DOUBTS[] = {
        [ROSTER_CUT_OFF] = "this node cannot reach NATS, and so knows only its own devices",
        [ROSTER_NAME_TAKEN] = "another node has this one's name, so this one is not in the cluster",
        [ROSTER_CATCHING_UP] = "the cluster is catching up, and a node has yet to tell its devices",
        [ROSTER_WHOLE] = NULL,
    };
    return DOUBTS[roster_standing(roster)];
}

bool roster_admit_broadcast(struct roster *roster, size_t size) {
    if (roster->broadcast_backlog > BROADCAST_BACKLOG_LIMIT)
        return false;
    roster->broadcast_backlog += message_span(size);
    return true;
}

void roster_release_broadcast(struct roster *roster, size_t size) {
    roster->broadcast_backlog -= message_span(size);
}

static struct slice put(uint8_t **end, struct slice bytes) {
    struct slice copy = slice_of(*end, bytes.size);
    *end = bytes.size ? mempcpy(*end, bytes.bytes, bytes.size) : *end;
    return copy;
}

/* The key sorts by id, then the newest session first, then by node. No id has a NUL, and the
 * entry's address makes each key unique. */
struct roster_entry *roster_entry_new(const struct sighting *sighting, uint64_t run) {
    size_t size = sighting->id.size + sighting->node.size + 2 + 2 * sizeof(uint64_t) +
                  sighting->tenant.size + sighting->listener.size + sighting->peer.size;
    struct roster_entry *entry = memory_new(1, sizeof *entry + size);
    uint64_t age = htobe64(~sighting->session), address = (uintptr_t)entry;
    struct sighting copy = *sighting;
    uint8_t *end = entry->text;
    copy.id = put(&end, sighting->id);
    end++;
    put(&end, slice_of(&age, sizeof age));
    copy.node = put(&end, sighting->node);
    end++;
    put(&end, slice_of(&address, sizeof address));
    entry->node.key = slice_of(entry->text, (size_t)(end - entry->text));
    copy.tenant = put(&end, sighting->tenant);
    copy.listener = put(&end, sighting->listener);
    copy.peer = put(&end, sighting->peer);
    entry->sighting = copy;
    entry->run = run;
    return entry;
}

void roster_add(struct roster *roster, struct roster_entry *entry) {
    pthread_mutex_lock(&roster->lock);
    index_add(&roster->entries, &entry->node, entry->node.key);
    pthread_mutex_unlock(&roster->lock);
}

void roster_remove(struct roster *roster, struct roster_entry *entry) {
    pthread_mutex_lock(&roster->lock);
    index_remove(&roster->entries, &entry->node);
    pthread_mutex_unlock(&roster->lock);
}

static const struct roster_entry *entry_of(const struct index_node *node) {
    return CONTAINER_OF(node, struct roster_entry, node);
}

uint64_t roster_find(struct roster *roster, struct slice id) {
    if (!roster)
        return 0;
    pthread_mutex_lock(&roster->lock);
    const struct index_node *node = index_from(&roster->entries, id);
    uint64_t run = node && slice_equal(entry_of(node)->sighting.id, id) ? entry_of(node)->run : 0;
    pthread_mutex_unlock(&roster->lock);
    return run;
}

void roster_visit(struct roster *roster, struct slice first, roster_visitor *visit, void *context) {
    pthread_mutex_lock(&roster->lock);
    struct slice last = {0};
    for (struct index_node *it = index_from(&roster->entries, first); it; it = index_next(it)) {
        const struct sighting *sighting = &entry_of(it)->sighting;
        /* What follows the id in a key can make it sort after a `first` that the id is before. */
        bool wanted = !slice_equal(sighting->id, last) && slice_compare(sighting->id, first) >= 0;
        if (wanted && !visit(context, sighting))
            break;
        last = sighting->id;
    }
    pthread_mutex_unlock(&roster->lock);
}

/* Takes the node of this name out, and returns where one belongs. */
static struct node *make_way(struct roster *roster, const char *name) {
    struct node *at = roster->nodes, *end = at + roster->node_count;
    while (at < end && strcmp(at->name, name) < 0)
        at++;
    if (at < end && !strcmp(at->name, name)) {
        memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
        roster->node_count--;
    }
    return at;
}

void roster_set_node(struct roster *roster, const struct node *node) {
    pthread_mutex_lock(&roster->lock);
    roster->nodes = memory_resize(roster->nodes, (roster->node_count + 1) * sizeof *node);
    struct node *at = make_way(roster, node->name);
    memmove(at + 1, at, (size_t)(roster->nodes + roster->node_count++ - at) * sizeof *at);
    *at = *node;
    pthread_mutex_unlock(&roster->lock);
}

void roster_forget_node(struct roster *roster, const char *name) {
    pthread_mutex_lock(&roster->lock);
    make_way(roster, name);
    pthread_mutex_unlock(&roster->lock);
}

struct node *roster_nodes(struct roster *roster, size_t *count) {
    pthread_mutex_lock(&roster->lock);
    *count = roster->node_count;
    struct node *nodes = memory_new(*count + 1, sizeof *nodes);
    for (size_t i = 0; i < *count; i++)
        nodes[i] = roster->nodes[i];
    pthread_mutex_unlock(&roster->lock);
    return nodes;
}
