#include "wire/native.h"

#include <endian.h>

static uint32_t get_u32(const uint8_t *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return be32toh(value);
}

static void put_u32(uint8_t *at, uint32_t value) {
    value = htobe32(value);
    memcpy(at, &value, sizeof value);
}

static bool flags_valid(uint8_t flags) {
    unsigned role = flags & ~(unsigned)NATIVE_DEFLATE;
    return role <= NATIVE_RESPONSE || role == (NATIVE_RESPONSE | NATIVE_ERROR);
}

enum native_result native_take(struct slice *input, size_t max_frame, struct native_frame *frame) {
    const uint8_t *at = input->bytes;
    size_t size = input->size;
    if ((size > 0 && at[0] != 'M') || (size > 1 && at[1] != 'G'))
        return NATIVE_BAD_MAGIC;
    if (size > 2 && at[2] != NATIVE_VERSION)
        return NATIVE_BAD_VERSION;
    if (size > 3 && !flags_valid(at[3]))
        return NATIVE_BAD_FLAGS;
    if (size < NATIVE_HEADER)
        return NATIVE_PARTIAL;

    size_t length = get_u32(at + 6), head = native_head_size(at[3]);
    if (length > max_frame)
        return NATIVE_TOO_LARGE;
    size_t whole = NATIVE_HEADER + length;
    if (whole < head)
        return NATIVE_TOO_SHORT;
    if (size < whole)
        return NATIVE_PARTIAL;

    *frame = (struct native_frame){
        .flags = at[3],
        .type = (uint16_t)(at[4] << 8 | at[5]),
        .sequence = head > NATIVE_HEADER ? get_u32(at + NATIVE_HEADER) : 0,
        .body = slice_of(at + head, whole - head),
    };
    *input = slice_skip(*input, whole);
    return NATIVE_WHOLE;
}

void native_put_head(uint8_t *out, const struct native_frame *frame) {
    size_t head = native_head_size(frame->flags);
    out[0] = 'M';
    out[1] = 'G';
    out[2] = NATIVE_VERSION;
    out[3] = frame->flags;
    out[4] = (uint8_t)(frame->type >> 8);
    out[5] = (uint8_t)frame->type;
    put_u32(out + 6, (uint32_t)(head - NATIVE_HEADER + frame->body.size));
    if (head > NATIVE_HEADER)
        put_u32(out + NATIVE_HEADER, frame->sequence);
}

void native_append(struct buffer **out, const struct native_frame *frame) {
    size_t head = native_head_size(frame->flags);
    native_put_head(buffer_reserve(out, head + frame->body.size), frame);
    (*out)->end += head;
    buffer_append(out, frame->body);
}
