#pragma once

#include <lua.h>

/* Adds OpenSSL's digests and ciphers to the table on top of the stack. */
void crypto_register(lua_State *lua);
