/* Runs busted on spec/ inside the gateway's own Lua state, so that specs meet the real runtime.
 * Usage, from the project's root: spec-runner [BUSTED ARGUMENT...] */
#include <stdio.h>
#include <stdlib.h>

#include "script/state.h"

/* Lua: limited(seconds, bytes, fn) is pcall(fn) under `handler_cpu` and `worker_memory`. It has to
 * be C, since the limits would stop the spec's own Lua too. */
static int limited(lua_State *lua) {
    struct guard *guard = &vm_of(lua)->guard;
    guard_limit(guard, (uint32_t)(luaL_checknumber(lua, 1) * 1000),
                (size_t)luaL_checknumber(lua, 2));
    lua_settop(lua, 3);
    int status = lua_pcall(lua, 0, 1, 0);
    guard_limit(guard, 0, SIZE_MAX);
    lua_pushboolean(lua, status == 0);
    lua_insert(lua, -2);
    return 2;
}

static bool run_specs(struct vm *vm, int argc, char **argv) {
    lua_State *lua = vm->lua;
    if (luaL_loadfile(lua, "spec/support/run.lua")) {
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
        return false;
    }
    lua_pushcfunction(lua, limited);
    for (int i = 1; i < argc; i++)
        lua_pushstring(lua, argv[i]);
    struct error error;
    if (vm_call(vm, argc, 1, &error))
        return lua_toboolean(lua, -1);
    fprintf(stderr, "%s\n", error.text);
    return false;
}

int main(int argc, char **argv) {
    struct config config = {.holders = 1};
    struct script *script = script_new(NULL, &config);
    bool passed = run_specs(script->vm, argc, argv);
    script_free(script);
    buffer_pool_close();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
