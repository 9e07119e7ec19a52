/* Runs the garbage collector between handlers, where its time can be measured. LuaJIT's own pacing
 * remains as a backstop for a handler that allocates much at once. */
#pragma once

#include "vm/guard.h"

struct collector {
    size_t due_at;               /* the heap's size at which to call `collector_step` */
    size_t slack;                /* the garbage that was allowed before this cycle */
    uint64_t ended_us, spent_us; /* when the last cycle ended, and the steps' time since */
    size_t freed;                /* in this cycle */
    bool has_waited;             /* this cycle has let garbage gather before its end */
};

/* Returns the next slack, from the last cycle's cost and the time since the one before. */
size_t collector_slack(size_t slack, size_t live, uint64_t spent_us, uint64_t elapsed_us);

void collector_step(struct collector *collector, struct guard *guard, lua_State *lua);
