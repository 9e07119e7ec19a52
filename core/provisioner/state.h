/* The state of the provisioner's thread, and its blocking calls to the other threads. */
#pragma once

#include <pthread.h>

#include "bus/to_provisioner.h"
#include "bus/to_store.h"
#include "credentials/entries.h"

/* Entries go to the store and to the bucket in batches of about this size. */
enum { BATCH_SIZE = 256 << 10 };

/* See leases.h. */
struct leases {
    bool is_loaded;
    uint64_t floor;    /* This node may lease no earlier tick. */
    int64_t offset_ms; /* With the monotonic clock, this gives a time that never goes back. */
    uint64_t bucket;   /* The identity of the bucket that had the mark. */
    uint64_t last_us, next_us;
};

/* See parts.h. */
struct parts {
    uint64_t import, count;
    uint64_t next; /* This one is read next. */
};

/* See sweep.h. */
struct sweep {
    bool is_needless;   /* This node has changed nothing since the last sweep began. */
    uint64_t bucket;    /* This is the identity of the bucket that is being swept, or 0. */
    uint64_t sequence;  /* This is the commit's, of the import that is being swept. */
    struct parts parts; /* These are that import's. */
    uint64_t rest_us, next_us;
};

struct provisioner {
    struct bus *bus;
    const struct config *config; /* No reload changes what we read of it. */
    pthread_t thread;
    atomic_bool stopping;               /* The main thread sets this. */
    struct chain jobs, imports, answer; /* An import lets the other jobs go first. */
    uint64_t ticket;

    struct bucket_position position;
    uint64_t next_poll_us;
    struct parts staged;      /* Its `count` is 0 unless an import is staged ahead of its commit. */
    uint64_t staged_until_us; /* It is undone if no commit has come by then. */
    struct plan *plan;        /* This is the newest that is open. */

    struct leases leases;
    struct sweep sweep;

    const char *code; /* These two say why the job has failed. */
    struct error error;
};

/* Returns false. */
bool provisioner_fail(struct provisioner *provisioner, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails once the gateway is stopping. Long loops call it. */
bool provisioner_goes_on(struct provisioner *provisioner);

/* Returns the caller for the next `provisioner_call`. */
static inline struct caller provisioner_caller(struct provisioner *provisioner) {
    return (struct caller){BUS_PROVISIONER, ++provisioner->ticket};
}

/* Waits for the answer, which lasts until the next call. It is NULL if the gateway is stopping. */
const struct message *provisioner_call(struct provisioner *provisioner, unsigned address,
                                       struct outgoing outgoing, struct slice bytes);

/* Waits for messages until that `clock_us`. It queues the jobs, and keeps the awaited answer. */
void provisioner_receive(struct provisioner *provisioner, uint64_t until_us);

static inline bool provisioner_has_cluster(const struct provisioner *provisioner) {
    return provisioner->config->cluster.block.line;
}
