/* Numbers of 8 bytes, the lowest first, as our own stored and shared forms have them. */
#pragma once

#include <endian.h>

#include "base/buffer.h"

static inline void le64_append(struct buffer **out, uint64_t number) {
    buffer_append(out, slice_of(&(uint64_t){htole64(number)}, sizeof number));
}

/* Cuts a number off the front of `*rest`. Returns false if too few bytes are left. */
static inline bool le64_take(struct slice *rest, uint64_t *number) {
    if (rest->size < sizeof *number)
        return false;
    memcpy(number, slice_take(rest, sizeof *number).bytes, sizeof *number);
    *number = le64toh(*number);
    return true;
}
