#include "vm/collector.h"

#include "base/clock.h"
#include "base/metrics.h"

enum {
    STEP_BYTES = 64 << 10, /* allocation between two steps of a cycle */
    STEP_SPEED = 8,        /* times LuaJIT's own pace, so that a cycle ends soon */
    STEP_LIMIT = 4 << 20,
    BACKSTOP = 12 << 20,
};

/* A cycle marks all live data, so a small heap gets slack beyond its own size: little while garbage
 * is rare, and more while cycles would otherwise follow each other closely. */
enum { LEAST_SLACK = 1 << 20, MOST_SLACK = 8 << 20, CLOSE_US = 15000, FAR_US = 60000 };

static size_t next_slack(struct collector *collector, const struct heap *heap, uint64_t now) {
    uint64_t gap = now - collector->finished_at;
    size_t slack = collector->slack;
    collector->finished_at = now;
    if (gap < CLOSE_US && slack < MOST_SLACK && slack < heap->limit / 16)
        slack *= 2;
    else if (gap > FAR_US)
        slack /= 2;
    return collector->slack = slack > LEAST_SLACK ? slack : LEAST_SLACK;
}

void collector_step(struct collector *collector, struct guard *guard, lua_State *lua) {
    const size_t *used = &guard->heap.used;
    size_t owed = STEP_BYTES + (*used > collector->due_at ? *used - collector->due_at : 0);
    uint64_t start = clock_us();
    int kib = (int)((owed < STEP_LIMIT ? owed : STEP_LIMIT) * STEP_SPEED >> 10);
    bool finished = lua_gc(lua, LUA_GCSTEP, kib);
    metric_add(METRIC_LUA_COLLECTION, clock_us() - start);
    guard_notice_room(guard);

    size_t slack = finished ? next_slack(collector, &guard->heap, start) : STEP_BYTES;
    collector->due_at = *used + (finished && *used / 2 > slack ? *used / 2 : slack);
    lua_gc(lua, LUA_GCSETPAUSE, 200 + (int)((size_t)BACKSTOP * 100 / *used));
    lua_gc(lua, LUA_GCRESTART, -1); /* -1: not now, but after that pause */
}
