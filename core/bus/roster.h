/* The other nodes of a cluster, and the devices that are online there, as this node last heard.
 * The cluster's thread writes and any thread may read; one lock guards it. */
#pragma once

#include "base/index.h"
#include "config/config.h"

/* These numbers cross the network. */
enum node_state { NODE_READY, NODE_DRAINING, NODE_STOPPED, NODE_LOST };

extern const char *const NODE_STATE_NAMES[];

struct node {
    char name[NODE_NAME_LIMIT + 1], version[32];
    enum node_state state;
    uint64_t devices;
    uint64_t last_seen; /* Unix microseconds */
};

static inline bool node_is_online(const struct node *node) {
    return node->state < NODE_STOPPED;
}

/* An online device, as the API shows it. */
struct sighting {
    struct slice id, tenant, listener, peer, node;
    uint64_t session;
    bool attached;
};

struct roster_entry {
    struct index_node node;
    struct sighting sighting;
    uint64_t run; /* the process that has the device */
    uint8_t text[];
};

/* How far the roster can be believed. */
enum roster_standing {
    ROSTER_CUT_OFF,
    ROSTER_NAME_TAKEN,  /* and so it is cut off too */
    ROSTER_CATCHING_UP, /* what it has is right, but it may lack devices */
    ROSTER_WHOLE,
};

struct roster;

struct roster *roster_new(void);

/* The entries are not the roster's to free. */
void roster_free(struct roster *roster);

void roster_set_standing(struct roster *roster, enum roster_standing standing);

/* ROSTER_WHOLE for NULL, which is the roster of a gateway that is on its own. */
enum roster_standing roster_standing(const struct roster *roster);

/* Why a device that is not found may still be online, as a sentence. NULL if it is offline. */
const char *roster_doubt(const struct roster *roster);

static inline bool roster_is_cut_off(const struct roster *roster) {
    return roster_standing(roster) < ROSTER_CATCHING_UP;
}

/* Counts a broadcast on its way to the cluster's thread, which may be waiting for NATS. False if
 * 32 MiB are, and it must be left out. That thread releases each that it takes. */
bool roster_admit_broadcast(struct roster *roster, size_t size);
void roster_release_broadcast(struct roster *roster, size_t size);

/* Copies the sighting's text. The result is for `free`. */
struct roster_entry *roster_entry_new(const struct sighting *sighting, uint64_t run);

void roster_add(struct roster *roster, struct roster_entry *entry);
void roster_remove(struct roster *roster, struct roster_entry *entry);

/* The run that was last known to have the device's newest session, or 0. Takes a NULL roster. */
uint64_t roster_find(struct roster *roster, struct slice id);

/* Returns whether to go on. It runs under the lock, so it is brief and calls nothing here. */
typedef bool roster_visitor(void *context, const struct sighting *sighting);

/* Visits each device's newest session in the byte order of the ids, from `first` on. */
void roster_visit(struct roster *roster, struct slice first, roster_visitor *visit, void *context);

/* Adds the node, or replaces the one of its name. */
void roster_set_node(struct roster *roster, const struct node *node);
void roster_forget_node(struct roster *roster, const char *name);

/* A copy of the nodes in the order of their names. It is for `free`. */
struct node *roster_nodes(struct roster *roster, size_t *count);
