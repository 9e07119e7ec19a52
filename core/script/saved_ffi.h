/* Saved values (bus/saved_values.h), as Lua calls them. */
#pragma once

#include "script/ffi.h"

#pragma GCC visibility push(default)

/* Whether the device may have any, so that `script_load_values` is worth its wait. */
bool script_may_have_values(struct script *script, const char *device, size_t device_size);

/* `bytes` is the device's id, and then the prefix of the keys. */
void script_load_values(struct script *script, uint32_t ticket, double session, const char *bytes,
                        size_t size, size_t device_size);

/* Sends the change from `vm_pack` to the store, and returns NULL or why it takes nothing now. A
 * change that is not `limited` is never refused. One that is `fenced` fails as `replaced` unless
 * `session` is the device's newest. With a ticket of 0, no outcome comes. */
const char *script_save_values(struct script *script, uint32_t ticket, double session,
                               const char *device, size_t device_size, bool limited, bool fenced);

/* These give the records of the events that were drafted. */
const char *script_draft_bytes(struct script *script);
double script_draft_size(struct script *script);

#pragma GCC visibility pop
