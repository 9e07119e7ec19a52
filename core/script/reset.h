/* What a worker does on losing its Lua state: everything that lived there is given up. */
#pragma once

#include "script/state.h"

/* Closes every connection as `worker_reset`, takes their devices offline, and lets go of commands,
 * files and alarms. */
void reset_abandon(struct script *script, const char *cause);

/* Gives the new state an object for each of those connections, to see their closes through. */
void reset_adopt(struct script *script);
