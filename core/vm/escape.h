/* The way out of Lua code that no hook can stop, such as a pattern that backtracks for minutes: a
 * jump straight out of LuaJIT. The state that is left behind can only be thrown away. */
#pragma once

#include <stdbool.h>

/* Finds LuaJIT's code in memory. Call it before any signal can come. */
void escape_prepare(void);

/* Whether a signal interrupted LuaJIT's own code. Only there is a jump safe: it holds no lock,
 * while the C library and our own functions may. */
bool escape_is_safe(const void *signal_context);
