/* Paces the garbage collector from outside, so that it works between handlers and its time can be
 * measured. LuaJIT's own pacing stays on further out, for a handler that allocates much at once. */
#pragma once

#include "vm/guard.h"

struct collector {
    size_t due_at;               /* the heap's size at which to call `collector_step` */
    size_t slack;                /* what was allocated before the cycle now under way or due */
    uint64_t ended_us, spent_us; /* when the last cycle ended, and the steps' time since */
    size_t large_peak;           /* the most `used_by_large` since */
};

/* The garbage to allow before the next cycle, given what the last one cost and the time from the
 * end of the one before. A heap that fills slowly can afford to be collected early. `large` is
 * the part of `slack` that was in large blocks. */
size_t collector_slack(size_t slack, size_t large, size_t live, uint64_t spent_us,
                       uint64_t elapsed_us);

void collector_step(struct collector *collector, struct guard *guard, lua_State *lua);
