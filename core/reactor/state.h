/* Only the reactor's own thread may touch these structs. */
#pragma once

#include "base/index.h"
#include "base/wheel.h"
#include "bus/bus.h"
#include "bus/upgrade.h"
#include "config/config.h"
#include "io/loop.h"
#include "limits/holders.h"
#include "reactor/batching.h"
#include "shared/traces.h"

enum { READ_SIZE = 64 << 10 };

/* A scan goes through a reactor's connections, maybe over several iterations. It starts zeroed. */
struct scan {
    unsigned worker;
    uint32_t index;
};

struct drain {
    bool begun, under_way;
    struct scan telling, retiring;
    uint64_t retire_from, retired;
    double per_ms;

    /* Only the drain of the listeners that one reload has removed uses these. */
    struct drain *next;
    const struct listener_set *listeners; /* NULL stands for all. */
    uint64_t deadline;
};

/* See upgrade.h. */
struct reactor_upgrade {
    struct ORDER_UPGRADE order; /* Its serial is 0 once it has its report. */
    struct upgrade_report report;
    bool is_holding;   /* Messages about connections go to `held`. */
    bool is_restoring; /* This is the new process, which does not serve yet. */
    struct chain held, worker_halves;
    struct buffer *pairs; /* There is one for each TLS connection that was saved. */
    bool *dropped; /* This is by `saving_key`, or NULL if the new config keeps every script. */
    struct wheel *retirements; /* It is NULL unless a connection is relayed. */
};

struct reactor {
    struct loop loop;
    struct bus *bus;
    const struct config *config;
    unsigned id;
    uint32_t iteration;
    struct batching batching;
    struct drain drain;
    struct drain *removals;
    struct reactor_upgrade upgrade;
    bool halted; /* The drain's time is up. */

    struct inbox inbox;
    struct outbox acceptor;
    struct flow *flows; /* There is one for each worker. */
    size_t connection_count;
    uint32_t connections_by_listener[CONFIG_BLOCK_LIMIT];

    struct list opened; /* These busy parts were changed in this iteration. */

    struct list handshakes; /* These connections wait to go on with their handshakes. */
    uint64_t opening_us;    /* Handshakes have taken this long in this iteration. */

    struct endpoint *endpoints;
    struct udp_input *udp_input;

    struct index groups;
    const struct message *broadcast;
    const struct membership *broadcast_next; /* It is NULL unless a broadcast is under way. */

    uint32_t holders[WEIGHT_COUNT]; /* This is the reactor's part of the bus's counts. */
    struct scan evicting;
    uint64_t alerted_at;

    struct traces traces;
    unsigned unsampled; /* This many frames came since the last one that was timed. */
    uint64_t sampled_at;

    struct wheel wheel;
    uint8_t scratch[READ_SIZE];
};

/* A flow is the stream of messages from this reactor to one worker, with the connections that use
 * it. */
struct flow {
    struct reactor *reactor;
    struct handle handle; /* It names only the two threads. */
    struct outbox outbox;
    struct table connections;
    struct list waiting;    /* These connections wait for credit, the oldest first. */
    size_t in_flight;       /* The worker has yet to reach this many bytes. */
    uint32_t sent, reached; /* These count batches. */
    uint32_t timed;         /* Only this batch is being timed. */
    uint64_t timed_at, lag; /* `lag` is what the timed batch before it took. */
};
