/* Paces the garbage collector from outside, so that it works between handlers and its time can be
 * measured. LuaJIT's own pacing stays on further out, for a handler that allocates much at once. */
#pragma once

#include "vm/guard.h"

struct collector {
    size_t due_at; /* the heap's size at which to call `collector_step` */
};

void collector_step(struct collector *collector, struct guard *guard, lua_State *lua);
