/* Rewrites a script so that it can be stopped while compiled, keeping its line numbers. */
#pragma once

#include "base/buffer.h"

/* `source` must compile. The result is a chunk that takes a `refuel` function and returns the
 * script's main function. Each loop turn, jump and call burns a unit of fuel; when none is left,
 * `refuel` returns more or raises. */
void instrument(struct buffer **out, struct slice source);
