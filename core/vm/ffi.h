/* What Lua calls without leaving compiled code. Both C and the FFI read this file, so it is plain
 * declarations. */
#pragma once

#include <stddef.h>

#include "wire/tape_item.h"

#pragma GCC visibility push(default)

struct crc;
struct vm;

/* The results of the last `vm_unpack` and `vm_pack`. */
struct vm_results {
    const struct tape_item *items;
    const uint8_t *shape;
    uint32_t shape_size; /* 0 if the value has no shape */
    const uint8_t *packed;
    uint32_t packed_size;
};

const struct vm_results *vm_results(struct vm *vm);

/* Reads msgpack onto the tape, which then points into `bytes`. Returns NULL, or the fault. */
const char *vm_unpack(struct vm *vm, const uint8_t *bytes, size_t size);

/* After a `vm_unpack` of `size` bytes: NULL, or the fault if the value is over `max_decoded`. */
const char *vm_check_decoded(struct vm *vm, size_t size, size_t max_decoded);

/* Turns a value that `string.buffer` encoded into msgpack. Returns NULL, or the fault. */
const char *vm_pack(struct vm *vm, const uint8_t *serial);

/* Whether script code may have to stop; `core.enforce` decides. */
bool vm_alarmed(struct vm *vm);

/* Whether script code was stopped in this stretch. */
bool vm_stopped(struct vm *vm);

/* Writes twice `size` bytes to `text`. */
void vm_hex(void *text, const uint8_t *bytes, size_t size);

/* `crc` is from `core.crc`. */
uint32_t vm_crc(const struct crc *crc, const uint8_t *bytes, size_t size);

double vm_memory_limit(struct vm *vm);

/* From the kernel. */
uint32_t vm_random(void);

#pragma GCC visibility pop
