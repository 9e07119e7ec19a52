#pragma once

#include <lua.h>

/* Adds the encodings and checks to the table on top of the stack. */
void bytes_register(lua_State *lua);
