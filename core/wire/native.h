/* The native frame:  "MG" 2 | version 1 | flags 1 | type 2 | length 4 | [sequence 4] body */
#pragma once

#include "base/buffer.h"

enum { NATIVE_VERSION = 1, NATIVE_HEADER = 10, NATIVE_SEQUENCE = 4 };
enum { NATIVE_HEAD_LIMIT = NATIVE_HEADER + NATIVE_SEQUENCE };

enum native_flag {
    NATIVE_REQUEST = 0x01,
    NATIVE_RESPONSE = 0x02,
    NATIVE_ERROR = 0x04,
    NATIVE_DEFLATE = 0x08,
};

enum native_type {
    NATIVE_PING = 0x0001,
    NATIVE_GOAWAY = 0x0002,
    NATIVE_FIRST_SCRIPT_TYPE = 0x0100
};

struct native_frame {
    uint8_t flags;
    uint16_t type;
    uint32_t sequence;
    struct slice body;
};

enum native_result {
    NATIVE_WHOLE,
    NATIVE_PARTIAL,
    NATIVE_BAD_MAGIC,
    NATIVE_BAD_VERSION,
    NATIVE_BAD_FLAGS,
    NATIVE_TOO_SHORT,
    NATIVE_TOO_LARGE,
};

/* Takes one frame off the front of `input`, which moves only on NATIVE_WHOLE. A fault shows as soon
 * as the byte that proves it is there. `max_frame` bounds the length field. */
enum native_result native_take(struct slice *input, size_t max_frame, struct native_frame *frame);

/* Writes what goes before the frame's body: `native_head_size(frame->flags)` bytes. */
void native_put_head(uint8_t *out, const struct native_frame *frame);

/* Appends the whole frame. */
void native_append(struct buffer **out, const struct native_frame *frame);

static inline size_t native_head_size(uint8_t flags) {
    return flags & (NATIVE_REQUEST | NATIVE_RESPONSE) ? NATIVE_HEAD_LIMIT : NATIVE_HEADER;
}
