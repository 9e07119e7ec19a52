/* Runs busted on spec/ inside the gateway's own Lua state, so that specs meet the real runtime. */
#include <stdio.h>
#include <stdlib.h>

#include "script/state.h"

static const char RUN_BUSTED[] = "arg = { [0] = 'spec-runner', '--no-auto-insulate', ... }\n"
                                 "require 'busted.runner' { standalone = false }\n";

int main(int argc, char **argv) {
    struct config config = {.holders = 1};
    struct script *script = script_new(NULL, &config);
    lua_State *lua = script->vm->lua;
    luaL_loadstring(lua, RUN_BUSTED);
    for (int i = 1; i < argc; i++)
        lua_pushstring(lua, argv[i]);
    struct error error;
    bool passed = vm_call(script->vm, argc - 1, 0, &error);
    if (!passed)
        fprintf(stderr, "%s\n", error.text);
    script_free(script);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
