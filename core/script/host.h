/* What scripts run on. A worker is one host, and the test kit is the other. */
#pragma once

#include "bus/bus.h"
#include "bus/to_reactor.h"
#include "bus/to_worker.h"
#include "script/service_call.h"

struct script_host {
    struct bus *bus;
    unsigned address; /* The outcomes of the script's calls come to this inbox. */

    /* Returns the next message for the script, which is valid until the next call, or NULL. */
    const struct message *(*receive)(struct script_host *host);

    /* Returns the outbox for the thread at `address`, to add one message to. */
    struct outbox *(*outbox)(struct script_host *host, unsigned address);

    /* Sends what that outbox holds now, ahead of anything that takes another way to the thread. */
    void (*flush)(struct script_host *host, unsigned address);

    void (*call)(struct script_host *host, const struct service_call *call);

    /* Returns the time in milliseconds. */
    uint64_t (*now)(struct script_host *host);

    /* Returns the wall clock's time in milliseconds. */
    uint64_t (*unix_now)(struct script_host *host);

    uint32_t published; /* for the next REACTOR_CREDIT */
};

/* Sends a message about a connection to its reactor. */
static inline void host_send(struct script_host *host, struct handle handle,
                             struct outgoing outgoing, struct slice bytes) {
    outbox_send(host->outbox(host, bus_reactor(handle.reactor)), handle, outgoing, bytes);
}

/* Answers a WORKER_BATCH_END, which lets the reactor send as many bytes again. */
static inline void host_return_credit(struct script_host *host, const struct message *end) {
    host_send(host, end->handle,
              MESSAGE(REACTOR_CREDIT, FIELDS(end, WORKER_BATCH_END)->footprint, host->published),
              NO_BYTES);
    host->published = 0;
}
