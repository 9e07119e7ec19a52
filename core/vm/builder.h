/* Makes Lua values from the tape, whatever their shape. */
#pragma once

#include <lua.h>

#include "wire/tape.h"

/* Lua: builder(array_metatable, map_metatable, leaf) returns a function that builds the value on
 * the tape. `leaf(index)` makes the kinds that the C API cannot or that Lua defines. */
int builder_new(lua_State *lua);

/* No byte of msgpack becomes more than this in Lua. */
enum { BUILDER_BYTES_PER_BYTE = 128 };

/* About how much Lua memory the tape's value would take. */
size_t builder_cost(const struct tape *tape);
