/* Rewrites a script so that it can be stopped while compiled, keeping its line numbers. Each loop
 * turn, jump and call burns a unit of fuel. When none is left, `refuel` returns more or raises.
 * Each operand of `..` passes through `exact`; see concat.h. */
#pragma once

#include "base/buffer.h"

/* `source` must compile. The result takes `refuel` and `exact`, and returns the script's main
 * function. With `by_call`, the result needs no upvalues, and is the main function itself. */
void instrument(struct buffer **out, struct slice source, bool by_call);
