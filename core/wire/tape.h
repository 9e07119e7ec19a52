/* msgpack read into a flat list of values, each container followed by what it holds. This is the
 * one msgpack reader: tables, JSON and shapes are all made from a tape. */
#pragma once

#include "base/buffer.h"
#include "wire/tape_item.h"

enum { TAPE_DEPTH_LIMIT = 32, TAPE_INPUT_LIMIT = 128 << 20 };

/* Doubles hold every integer up to this. */
#define TAPE_EXACT_LIMIT (INT64_C(1) << 53)

/* A zeroed tape is valid. */
struct tape {
    struct buffer *storage;
    struct tape_item *items;
    size_t count;
};

/* Replaces the tape's content with the one value in `input`; no bytes mean nil. Returns NULL, or
 * what is wrong. Memory follows the bytes that are there, never what a count claims. */
const char *tape_read(struct tape *tape, struct slice input);

/* Gets the memory that `tape_read` needs for so many bytes. False if the system refuses it. */
bool tape_prepare(struct tape *tape, size_t size);

void tape_release(struct tape *tape);

static inline struct slice tape_bytes(const struct tape_item *item) {
    return slice_of(item->bytes, item->size);
}
