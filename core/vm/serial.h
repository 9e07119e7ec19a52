/* Lua values to msgpack. LuaJIT's `string.buffer` walks a value at C speed and without leaving
 * compiled code; this turns what it wrote into msgpack. */
#pragma once

#include "base/buffer.h"

/* The metatables that `values.lua` registers with the buffer, in this order. */
enum serial_mark { SERIAL_ARRAY, SERIAL_MAP, SERIAL_BIN, SERIAL_EXT, SERIAL_UNMARKED };

/* `serial` is trusted to be one whole value. Returns NULL, or why msgpack cannot hold it. */
const char *serial_to_msgpack(struct buffer **out, const uint8_t *serial);
