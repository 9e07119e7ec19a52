/* The module `moongate.rig`, which lua/types/rig.lua describes. */
#pragma once

#include <lua.h>

int rig_bindings_open(lua_State *lua);
