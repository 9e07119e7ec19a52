#include "vm/luajit/miscompilations.h"

#include <lauxlib.h>
#include <luajit.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "vm/embedded.h"
#include "vm/luajit/hazards.h"

static unsigned present_faults;

/* If this is set, the compiler is off in every state. */
static const char *compiler_problem;

void trace_filter_check(struct trace_filter *filter, size_t size) {
    struct compiler_trace *trace = &filter->compiler->trace;
    /* The loop optimisation allocates a smaller block. After an error there, LuaJIT subtracts that
     * block from its count of used memory although it never added it. */
    if (!trace->link_type || size < (trace->ir_end - IR_FIRST) * sizeof(union ir))
        return;
    /* The next loop is nearly always the rejected one. If not, that one is rejected again. */
    if (filter->loops_are_deferred && trace->link == trace->number) {
        filter->compiler->flags |= COMPILER_OPTIMISES_LOOPS;
        filter->loops_are_deferred = false;
    }
    filter->compiler->flags |= COMPILER_FUSES_OPERANDS;
    for (size_t i = 0; i < MISCOMPILATION_COUNT; i++) {
        const struct miscompilation *fault = &MISCOMPILATIONS[i];
        if (!(filter->faults >> i & 1) || !hazard_remains(fault, trace))
            continue;
        if (fault->cure == CURE_NO_FUSION) { /* the code generator has yet to read this flag */
            filter->compiler->flags &= ~(uint32_t)COMPILER_FUSES_OPERANDS;
            continue;
        }
        if (fault->cure == CURE_NO_LOOP_OPTIMISATION) {
            filter->compiler->flags &= ~(uint32_t)COMPILER_OPTIMISES_LOOPS;
            filter->loops_are_deferred = true;
        }
        /* The compiler catches this error and drops the trace. The running code never sees it. */
        lua_pushnil(filter->compiler->lua);
        lua_error(filter->compiler->lua);
    }
}

static void run(lua_State *lua, const char *code) {
    if (luaL_dostring(lua, code))
        error_exit("%s", lua_tostring(lua, -1));
}

static void apply(struct trace_filter *filter, lua_State *lua, unsigned faults) {
    *filter = (struct trace_filter){compiler_of(lua), faults};
    for (size_t i = 0; i < MISCOMPILATION_COUNT; i++)
        if (faults >> i & 1 && MISCOMPILATIONS[i].lua)
            run(lua, MISCOMPILATIONS[i].lua);
}

static void *allocate_for_probe(void *owner, void *block, size_t old_size, size_t size) {
    (void)old_size;
    struct trace_filter *filter = owner;
    if (filter->compiler && trace_filter_wants(filter, block, size))
        trace_filter_check(filter, size);
    if (size)
        return memory_resize(block, size);
    free(block);
    return NULL;
}

/* Each run has a new state, so that the compiler always takes the same course. */
static bool passes(const char *probe, unsigned cured_faults) {
    struct trace_filter filter = {0};
    lua_State *lua = lua_newstate(allocate_for_probe, &filter);
    luaL_openlibs(lua);
    embedded_preload(lua);
    apply(&filter, lua, cured_faults);
    run(lua, "return (require 'moongate.luajit.probes')");
    lua_getfield(lua, -1, probe);
    bool is_right = !lua_pcall(lua, 0, 1, 0) && lua_toboolean(lua, -1);
    lua_close(lua);
    return is_right;
}

static const char *find_faults(void) {
    if (!compiler_locate())
        return "its compiler has an unknown layout";
    for (size_t i = 0; i < MISCOMPILATION_COUNT; i++) {
        const char *probe = MISCOMPILATIONS[i].probe;
        if (probe && passes(probe, present_faults))
            continue;
        if (!MISCOMPILATIONS[i].hazard && !MISCOMPILATIONS[i].lua)
            error_exit("this LuaJIT computes wrong results (%s). On Debian 12, install "
                       "libluajit2-5.1-2; elsewhere, a 64-bit LuaJIT 2.1 from 2023 or later",
                       probe);
        present_faults |= 1U << i;
        if (probe && !passes(probe, present_faults))
            return probe;
    }
    return NULL;
}

static void run_probes(void) {
    compiler_problem = find_faults();
    if (compiler_problem)
        LOG(LOG_WARN, "this LuaJIT's compiler cannot be checked, so Lua is only interpreted",
            log_text("cause", compiler_problem));
}

void miscompilations_cure(struct trace_filter *filter, lua_State *lua) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static struct compiler idle;
    pthread_once(&once, run_probes);
    if (compiler_problem) {
        *filter = (struct trace_filter){&idle};
        luaJIT_setmode(lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF);
    } else {
        apply(filter, lua, present_faults);
    }
}
