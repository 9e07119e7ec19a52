/* Reads the frame rules that a script declared. */
#pragma once

#include <lua.h>

#include "wire/framer.h"

/* From the `moongate.Vendor` at `index`. NULL, with the file and line of the fault, on failure. */
struct framing *rules_read(lua_State *lua, int index, size_t max_frame, struct error *error);
