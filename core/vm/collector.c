#include "vm/collector.h"

#include "base/clock.h"
#include "base/metrics.h"

enum {
    STEP_BYTES = 64 << 10, /* allocation between two steps of a cycle */
    STEP_SPEED = 8,        /* times LuaJIT's own pace, so that a cycle ends soon */
    STEP_LIMIT = 4 << 20,
    BACKSTOP = 4 << 20,
};

/* A cycle marks all live data, so a small heap gets this much slack. More would push the table of
 * strings out of the CPU's cache, which costs vendor protocols a third more. */
enum { LEAST_SLACK = 1 << 20 };

void collector_step(struct collector *collector, struct guard *guard, lua_State *lua) {
    const size_t *used = &guard->heap.used;
    size_t owed = STEP_BYTES + (*used > collector->due_at ? *used - collector->due_at : 0);
    uint64_t start = clock_us();
    int kib = (int)((owed < STEP_LIMIT ? owed : STEP_LIMIT) * STEP_SPEED >> 10);
    bool finished = lua_gc(lua, LUA_GCSTEP, kib);
    metric_add(METRIC_LUA_COLLECTION, clock_us() - start);
    guard_notice_room(guard);

    size_t slack = *used / 2 > LEAST_SLACK ? *used / 2 : LEAST_SLACK;
    collector->due_at = *used + (finished ? slack : STEP_BYTES);
    lua_gc(lua, LUA_GCSETPAUSE, 200 + (int)((size_t)BACKSTOP * 100 / *used));
    lua_gc(lua, LUA_GCRESTART, -1); /* -1: not now, but after that pause */
}
