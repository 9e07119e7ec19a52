/* Metrics and traces, as Lua calls them. Both C and the FFI read this file, so it is plain
 * declarations. */
#pragma once

#include "script/ffi.h"

#pragma GCC visibility push(default)

/* Sends the record from `vm_pack` to the connection's taps. */
void script_trace(struct script *script, uint32_t slot);
bool script_is_traced(struct script *script, uint32_t slot);

void script_count_refusal(const char *code);
void script_count_unmatched(void);

/* The metric of a script's counter, or -1 if there are too many. */
int script_counter(struct script *script, const char *name);
void script_count(int metric, double amount);

#pragma GCC visibility pop
