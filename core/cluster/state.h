/* The state of the cluster's thread, which no other thread may touch.
 *
 * Every node watches all of one bucket, and writes the keys under its own name: `NAME.node`, its
 * heartbeat (lease.h), and `NAME.0` and up, a slot for each device (presence_slots.h). JetStream
 * orders all writes, so a node whose heartbeat comes back has seen all earlier ones. */
#pragma once

#include "bus/calls.h"
#include "cluster/nats_client.h"
#include "cluster/node_message.h"
#include "io/loop.h"
#include "presence/online_table.h"
#include "presence/remote_devices.h"
#include "shared/traces.h"

enum cluster_phase {
    PHASE_DISCONNECTED,
    PHASE_LOADING, /* The bucket is being read. */
    PHASE_JOINING, /* Our heartbeat has not come back yet. */
    PHASE_JOINED,
};

/* This is the value of a node's key. */
struct heartbeat {
    struct node node;
    uint64_t run, store;
    uint64_t count;   /* The run has sent this many. */
    uint64_t timeout; /* This is the node's `node_timeout`. */
    uint64_t finder;  /* This run found the node lost, and wrote in its place. */
    uint64_t seen;    /* The node has read the others' heartbeats up to this revision. */
    bool joining;     /* The node wants a heartbeat from every other at once. */
    bool upgrading;   /* The node is being upgraded, so requests to it are to wait. */
    bool behind;      /* Some of its slots are yet to be written. */

    uint64_t clock_lead; /* We set this to `last_seen` less `clock_us` on arrival. */
};

struct lease {
    uint64_t revision;
    uint64_t seen;                           /* The revision of the latest heartbeat of another. */
    uint64_t sent, echoed, sent_before_load; /* These count heartbeats. */
    uint64_t next;                           /* The next heartbeat is due then. */
    uint64_t progress;                       /* The watch last proved to work then. */
    uint64_t taken_until;                    /* Another run holds our name until then. */
    uint64_t rival;                          /* That run has proved to be alive. */
    bool urgent, behind, was_lost, ever_held;
};

struct presence_slots {
    struct pages all;
    uint32_t count;
    struct index taken; /* Its keys are the devices' ids. */
    struct list vacant, unwritten, unconfirmed;
    size_t unwritten_count, unconfirmed_count;
};

/* We keep this trace for another node. */
struct remote_trace {
    uint64_t run, until;
    unsigned number; /* on that node */
};

/* See upgrade.h. */
struct cluster_upgrade {
    enum {
        NOT_UPGRADING,
        UPGRADE_ANNOUNCED, /* Our heartbeats ask the other nodes to wait. */
        UPGRADE_REFUSING,  /* Their requests are refused, since no device is served. */
        UPGRADE_HOLDING,   /* Calls and requests wait in `held`. */
        UPGRADE_REJOINING, /* They still do, until this new process knows the other nodes. */
    } stage;
    bool has_left;
    bool is_known;            /* Every other node has confirmed the announcement. */
    uint64_t announced_after; /* We had sent this many heartbeats. */
    uint64_t announcement;    /* The revision of the first one since, once it has come back. */
    uint64_t rejoin_until;
    struct chain held;
};

struct cluster {
    struct loop loop;
    struct bus *bus;
    const struct config *config, *first_config; /* `settings` lies in the first. */
    const struct cluster_config *settings;
    struct inbox inbox;
    struct outbox *outboxes;
    uint64_t run, store;

    struct nats_client *client; /* The first ORDER_COMMIT opens it. */
    enum cluster_phase phase;
    enum node_state state;
    unsigned watches; /* Watches begun so far. */
    uint64_t next_tick;
    struct error last_error;
    bool knows_clock_is_behind, knows_clock_is_ahead;

    struct lease lease;
    struct presence_slots slots;
    struct index peers;
    bool store_missed_logins; /* Not every remote login was passed to the store. */

    /* See entries.c. */
    enum { START_BEFORE, START_CONNECTING, START_CATCHING_UP, START_DONE } start;
    uint64_t connect_until;

    struct calls calls;
    uint64_t drain_until; /* It is 0 before ORDER_DRAIN. */
    size_t calls_holding_drain;
    bool halted, drain_reported;
    struct cluster_upgrade upgrade;

    struct traces traces;
    struct remote_trace remote_traces[TRACE_LIMIT];
    unsigned remote_traces_begun;

    struct buffer *packed; /* Node messages are written to this, and read onto the tape. */
    struct tape tape;
};

static inline uint64_t cluster_heartbeat_ms(const struct cluster *cluster) {
    return cluster->settings->node_timeout / 10;
}

/* We wait this long for an answer that takes no work. */
static inline uint64_t cluster_timeout_ms(const struct cluster *cluster) {
    return cluster->settings->node_timeout / 3;
}

/* The nodes share the clock that numbers sessions. A request carries its deadline by that clock, so
 * it cannot run late after a delay on its way. */
static inline uint64_t cluster_common_us(const struct cluster *cluster) {
    return online_table_clock(cluster->bus->online_table);
}

/* Returns why devices on other nodes may be unknown here, or NULL. */
static inline const char *cluster_doubt(const struct cluster *cluster) {
    return remote_devices_doubt(cluster->bus->remote_devices);
}

static inline void cluster_send(struct cluster *cluster, unsigned address, struct outgoing message,
                                struct slice bytes) {
    outbox_send(&cluster->outboxes[address], NO_HANDLE, message, bytes);
}

/* When NATS cannot keep up, messages that nobody awaits are dropped. */
static inline bool cluster_is_overloaded(const struct cluster *cluster) {
    return cluster->inbox.backlog.size > 32 << 20;
}
