/* When each logged-in connection last sent a frame or a ping. Only its reactor writes the time, and
 * any thread may read it. It takes four bytes for each connection, and no lock. */
#pragma once

#include <stdatomic.h>

#include "base/memory.h"
#include "bus/handle.h"

enum { LAST_HEARD_PAGE = 1 << 16, LAST_HEARD_PAGES = 1 << 8, LAST_HEARD_TICK_MS = 10 };

/* The times of one reactor's connections to one worker. They are Unix time in ticks, which wraps,
 * so an age can be told for 248 days. */
struct heard_times {
    _Atomic(atomic_uint *) pages[LAST_HEARD_PAGES];
};

struct last_heard {
    unsigned worker_count, flow_count;
    struct heard_times flows[];
};

struct last_heard *last_heard_new(unsigned reactors, unsigned workers);
void last_heard_free(struct last_heard *times);

static inline void last_heard_set(struct last_heard *times, struct handle handle, double seconds) {
    struct heard_times *flow = &times->flows[handle.reactor * times->worker_count + handle.worker];
    _Atomic(atomic_uint *) *place = &flow->pages[handle.index / LAST_HEARD_PAGE];
    atomic_uint *page = atomic_load_explicit(place, memory_order_relaxed);
    if (!page)
        *place = page = memory_new(LAST_HEARD_PAGE, sizeof *page);
    atomic_store_explicit(&page[handle.index % LAST_HEARD_PAGE],
                          (uint32_t)(int64_t)(seconds * (1000.0 / LAST_HEARD_TICK_MS)),
                          memory_order_relaxed);
}

/* Returns Unix milliseconds, or 0. Until the first frame after a login, the time is that of an
 * earlier connection in its place. */
uint64_t last_heard_get(const struct last_heard *times, struct handle handle);
