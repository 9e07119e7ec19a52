/* Rewrites a script so that each operand of `..` first passes through a function. Lua itself keeps
 * only 14 digits of a number there, which is one too few for an IMEI. */
#pragma once

#include "base/buffer.h"

/* `source` must compile, and keeps its line numbers. `function` is a Lua expression. */
void concat_wrap_operands(struct buffer **out, struct slice source, const char *function);
