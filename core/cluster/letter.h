/* What nodes tell each other, and keep in the buckets: a msgpack array of a kind's name and then
 * numbers and bytes. A newer version only adds fields at the end, which an older one ignores. */
#pragma once

#include "base/memory.h"
#include "wire/tape.h"

struct letter_field {
    bool is_number;
    uint64_t number;
    struct slice bytes;
};

static inline struct letter_field letter_number(uint64_t number) {
    return (struct letter_field){true, number};
}

static inline struct letter_field letter_bytes(struct slice bytes) {
    return (struct letter_field){.bytes = bytes};
}

/* Replaces the content of `*out`, and returns it. Use LETTER. */
struct slice letter_write(struct buffer **out, const char *kind, const struct letter_field *fields,
                          size_t count);

#define LETTER(out, kind, ...)                                                                     \
    letter_write(out, kind, (struct letter_field[]){__VA_ARGS__},                                  \
                 COUNT_OF(((struct letter_field[]){__VA_ARGS__})))

/* A letter being read. A fault is sticky, so that it is checked once, after the last field. */
struct letter {
    struct slice kind;
    const struct tape_item *next, *end;
    bool damaged;
};

/* It lasts as long as `bytes`, and until the tape's next use. */
struct letter letter_open(struct tape *tape, struct slice bytes);

/* A field that is missing, of another type or over `most` is a fault, and comes back empty. */
uint64_t letter_take_number(struct letter *letter, uint64_t most);
struct slice letter_take_bytes(struct letter *letter, size_t most);

static inline bool letter_is(const struct letter *letter, const char *kind) {
    return !letter->damaged && slice_is(letter->kind, kind);
}
