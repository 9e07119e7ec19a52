/* Keeps LuaJIT's known miscompilations (hazards.c) out of a state. Turning optimisations off would
 * slow every handler and not cure all, so a filter checks each trace before it becomes machine
 * code. Probes run once in a process, and show which cures this LuaJIT needs. */
#pragma once

#include <stddef.h>

#include "vm/luajit/compiler.h"

struct trace_filter {
    struct compiler *compiler;
    unsigned faults;         /* a bit for each miscompilation to cure */
    bool loops_are_deferred; /* the loop optimisation is off until one more loop is compiled */
};

/* Cures a new state whose libraries are open. A fault with no cure ends the process. If the
 * compiler's layout is unknown or a cure fails, the state only interprets. */
void miscompilations_cure(struct trace_filter *filter, lua_State *lua);

/* The state's allocator calls this first for each allocation that `trace_filter_wants`, because
 * LuaJIT allocates a trace's final copy just before it generates the code. The events of
 * `jit.attach` would come too late. */
void trace_filter_check(struct trace_filter *filter, size_t size);

static inline bool trace_filter_wants(const struct trace_filter *filter, const void *block,
                                      size_t size) {
    return size > sizeof(struct compiler_trace) && !block && filter->compiler->trace.number;
}
