/* Makes Lua values from the tape, whatever their shape. */
#pragma once

#include <lua.h>

/* Lua: builder(array_metatable, map_metatable, leaf) returns a function that builds the value on
 * the tape. `leaf(index)` makes the kinds that the C API cannot or that Lua defines. */
int builder_new(lua_State *lua);
