/* Lua calls these through the FFI, which also reads this file, so it has only plain
 * declarations. */
#pragma once

#include <stddef.h>

#include "wire/tape_item.h"

#pragma GCC visibility push(default)

struct crc;
struct vm;

struct vm_results {
    const struct tape_item *items;
    uint32_t shape;   /* its number in the shape cache, or 0 */
    bool is_outdated; /* Lua should now call `vm_forget_shapes` */
    const uint8_t *packed;
    uint32_t packed_size;
};

const struct vm_results *vm_results(struct vm *vm);

/* Reads msgpack onto the tape, which then points into `bytes`. Returns NULL, or the fault. */
const char *vm_unpack(struct vm *vm, const uint8_t *bytes, size_t size);

/* These also refuse a value that would take over `max_decoded` bytes in Lua. */
const char *vm_unpack_within(struct vm *vm, const uint8_t *bytes, size_t size, size_t max_decoded);
const char *vm_unpack_json(struct vm *vm, const uint8_t *text, size_t size, size_t max_decoded);

/* Returns a cached shape's bytes (wire/shape.h). */
const uint8_t *vm_shape(struct vm *vm, uint32_t number);

void vm_forget_shapes(struct vm *vm);

/* Encodes the value in the encoder's input table. Returns NULL, or what msgpack cannot hold. */
const char *vm_pack(struct vm *vm);

/* Converts that result to JSON. Returns NULL, or what JSON cannot hold. */
const char *vm_packed_to_json(struct vm *vm);

/* While `vm_alarmed`, `core.enforce` must decide whether to stop the script. */
bool vm_alarmed(struct vm *vm);
bool vm_stopped(struct vm *vm);

/* Writes twice `size` bytes to `text`. */
void vm_hex(void *text, const uint8_t *bytes, size_t size);

bool vm_is_bcd(const uint8_t *bytes, size_t size);

/* These are wire/text_fields.h. `first` and `last` count from 1, and a range outside the text
 * gives NaN. A `base` of 0 reads a decimal number. */
int vm_split(const uint8_t *text, size_t size, uint8_t separator, uint32_t *starts, size_t room);
double vm_number(const uint8_t *text, size_t size, int first, int last, int base);

/* Returns the first of the fields `first` to `last` that has `wanted` bytes, or 0. `starts` is the
 * `size` bytes of offsets that `vm_split` gave. */
int vm_find_field(const void *starts, size_t size, int wanted, int first, int last);

/* Ids and topics must be UTF-8 with no control characters. */
bool vm_is_name(const uint8_t *text, size_t size);

/* `crc` is from `core.crc`. */
double vm_crc(const struct crc *crc, const uint8_t *bytes, size_t size);

double vm_memory_limit(struct vm *vm);

#pragma GCC visibility pop
