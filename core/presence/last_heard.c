#include "presence/last_heard.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

struct last_heard *last_heard_new(unsigned reactors, unsigned workers) {
    size_t count = (size_t)reactors * workers;
    struct last_heard *times = memory_new(1, sizeof *times + count * sizeof *times->flows);
    times->worker_count = workers;
    times->flow_count = (unsigned)count;
    return times;
}

void last_heard_free(struct last_heard *times) {
    for (size_t flow = 0; flow < times->flow_count; flow++)
        for (size_t i = 0; i < LAST_HEARD_PAGES; i++)
            free(times->flows[flow].pages[i]);
    free(times);
}

uint64_t last_heard_get(const struct last_heard *times, struct handle handle) {
    const atomic_uint *page = times->flows[handle.reactor * times->worker_count + handle.worker]
                                  .pages[handle.index / LAST_HEARD_PAGE];
    uint32_t ticks = page ? page[handle.index % LAST_HEARD_PAGE] : 0;
    if (!ticks)
        return 0;
    uint64_t now = clock_unix_us() / 1000 / LAST_HEARD_TICK_MS;
    int32_t age = (int32_t)((uint32_t)now - ticks); /* It is negative if the clock was set back. */
    return (now - (age > 0 ? (uint64_t)age : 0)) * LAST_HEARD_TICK_MS;
}
