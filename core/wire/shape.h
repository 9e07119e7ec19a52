/* A value's shape: its structure, keys and kinds without the data. Devices repeat a few shapes,
 * and Lua builds the tables of a known one with code made for it. */
#pragma once

#include "wire/tape.h"

enum { SHAPE_LIMIT = 512, SHAPE_KEY = 0x80 };

/* Writes the tape's shape to `out`, which has room for SHAPE_LIMIT bytes, item by item:
 *   an array or map    its kind, then its size in one byte
 *   a map's key        SHAPE_KEY plus its size, then its bytes
 *   TAPE_NUMBERS       its kind alone, whatever its size, and nothing for its items
 *   anything else      its kind
 * Returns the size, or 0 if the value has no shape: it is too large, or has a key that is no short
 * string. */
size_t shape_write(uint8_t *out, const struct tape *tape);
