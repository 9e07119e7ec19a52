/* The Lua module `moongate.core`. Its types are in lua/types/core.lua. */
#pragma once

#include <lua.h>

int bindings_open(lua_State *lua);
