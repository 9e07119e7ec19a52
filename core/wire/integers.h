/* Reads a long array of msgpack integers, such as samples, with few mispredicted branches. */
#pragma once

#include "wire/item.h"

uint32_t integers_read(struct input *in, struct tape_item *items, uint32_t count);

/* Reads some of an array's `count` items as `item_read` would, and returns how many. It stops at
 * anything but an integer of up to 32 bits, and a few bytes before the input's end. */
ITEM_INLINE uint32_t integers_take(struct input *in, struct tape_item **next, uint32_t count) {
    enum { WORTH_A_CALL = 16 };
    if (count < WORTH_A_CALL)
        return 0;
    struct input copy = *in; /* lets the caller's copy stay in registers */
    uint32_t taken = integers_read(&copy, *next, count);
    in->at = copy.at;
    *next += taken;
    return taken;
}
