/* A new connection wakes the acceptor, a reactor, a worker and the store, which costs more than its
 * login. So in a storm the acceptor lets connections collect in the backlog before it polls. That
 * would slow a client that opens one connection after another, so it stops if fewer then come.
 * Times are in microseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

enum {
    /* A storm has at least this many connections in a window. */
    ACCEPT_WINDOW_US = 10000,
    ACCEPT_CROWD = 10,
    /* The acceptor waits for about this many connections, but no longer than the limit. */
    ACCEPT_BATCH = 48,
    ACCEPT_INTERVAL_LIMIT_US = 5000,
    /* A batch of this size shows that the storm has grown, so its rate is measured anew. */
    ACCEPT_BATCH_LIMIT = 120,
    /* So many intervals in a row that gather too little show a client that waits for each
     * connection. It loses at most a hundredth of its time to further tries. */
    ACCEPT_TRIES = 2,
    ACCEPT_RETRY_US = 100 * ACCEPT_TRIES * ACCEPT_INTERVAL_LIMIT_US,
};

struct accept_batching {
    uint64_t window_start, retry_at;
    uint32_t count;    /* in the window */
    uint32_t interval; /* the least time between two polls */
    uint32_t expected; /* in each interval */
    uint32_t misses;   /* intervals in a row that have gathered too little */
};

/* Counts the connections that one poll has found. */
static inline void accept_batching_count(struct accept_batching *it, uint32_t count, uint64_t now) {
    uint64_t elapsed = now - it->window_start;
    if (it->interval) {
        bool is_short = count * 2 < it->expected || elapsed > it->interval + ACCEPT_WINDOW_US;
        it->misses = is_short ? it->misses + 1 : 0;
        if (is_short && it->misses % ACCEPT_TRIES == 0)
            it->retry_at = now + ACCEPT_RETRY_US;
        if (is_short || count >= ACCEPT_BATCH_LIMIT)
            it->interval = 0;
        it->window_start = now;
        return;
    }
    it->count += count;
    if (elapsed < ACCEPT_WINDOW_US)
        return;
    uint64_t gap = MAX(elapsed / it->count, 1);
    it->window_start = now;
    it->count = 0;
    if (gap <= ACCEPT_WINDOW_US / ACCEPT_CROWD && now >= it->retry_at) {
        it->interval = (uint32_t)MIN(gap * ACCEPT_BATCH, ACCEPT_INTERVAL_LIMIT_US);
        it->expected = (uint32_t)(it->interval / gap);
    }
}
