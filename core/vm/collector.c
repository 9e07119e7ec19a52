#include "vm/collector.h"

#include "base/clock.h"
#include "base/metrics.h"

enum {
    STEP_BYTES = 64 << 10, /* allocation between two steps of a cycle */
    STEP_SPEED = 8,        /* times LuaJIT's own pace, so that a cycle ends soon */
    STEP_LIMIT = 4 << 20,
    PIECE_BYTES = 8 << 10, /* a piece of a step sweeps about 1,600 objects */
    BACKSTOP = 4 << 20,
};

/* The slack is the garbage allowed between cycles. A cycle marks all live data, so even a small
 * heap gets up to AMPLE_SLACK. More would gain little, since it would not fit the CPU's cache. */
enum { LEAST_SLACK = 256 << 10, AMPLE_SLACK = 4 << 20 };

/* The slack grows until collecting takes one part in this many of the time. */
enum { TIME_SHARE = 32 };

size_t collector_slack(size_t slack, size_t live, uint64_t spent_us, uint64_t elapsed_us) {
    size_t least = live / 16 > LEAST_SLACK ? live / 16 : LEAST_SLACK;
    size_t most = live / 2 > AMPLE_SLACK ? live / 2 : AMPLE_SLACK;
    size_t wanted = slack * spent_us * TIME_SHARE / (elapsed_us + 1);
    return wanted < least ? least : wanted > most ? most : wanted;
}

/* Works for `budget` bytes of allocation. Returns true if it is time to let garbage gather.
 *
 * At the end of a cycle LuaJIT halves a string table that is mostly empty, and under load it would
 * rebuild the table soon after. So a cycle that has freed most of the heap waits just before its
 * end, where the sweep finds only old objects, and by its end the table is full again. */
static bool advance(struct collector *collector, const size_t *used, lua_State *lua,
                    size_t budget) {
    for (size_t done = 0; done < budget; done += PIECE_BYTES) {
        size_t before = *used;
        if (lua_gc(lua, LUA_GCSTEP, PIECE_BYTES >> 10)) {
            if (!collector->has_waited)
                return true;
            collector->has_waited = false;
            collector->freed = 0;
        } else if (*used < before) {
            collector->freed += before - *used;
        } else if (collector->freed > *used && !collector->has_waited) {
            return collector->has_waited = true;
        }
    }
    return false;
}

void collector_step(struct collector *collector, struct guard *guard, lua_State *lua) {
    const size_t *used = &guard->heap.used;
    size_t owed = STEP_BYTES + (*used > collector->due_at ? *used - collector->due_at : 0);
    uint64_t start = clock_cpu_us();
    bool finished =
        advance(collector, used, lua, (owed < STEP_LIMIT ? owed : STEP_LIMIT) * STEP_SPEED);
    uint64_t spent = clock_cpu_us() - start;
    metric_add(METRIC_LUA_COLLECTION, spent);
    guard_notice_room(guard);

    collector->spent_us += spent;
    collector->due_at = *used + STEP_BYTES;
    if (finished) {
        uint64_t now = clock_us();
        size_t slack = collector_slack(collector->slack, *used, collector->spent_us,
                                       now - collector->ended_us);
        *collector = (struct collector){.due_at = *used + slack,
                                        .slack = slack,
                                        .ended_us = now,
                                        .has_waited = collector->has_waited};
    }
    lua_gc(lua, LUA_GCSETPAUSE, 200 + (int)((size_t)BACKSTOP * 100 / *used));
    lua_gc(lua, LUA_GCRESTART, -1); /* -1 makes LuaJIT wait for that pause */
}
