/* One executable holds every target, and the environment's FUZZ_TARGET picks one. A target must not
 * crash or keep a buffer, and most also hold the result against a second way to get it. */
#pragma once

#include "base/buffer.h"

/* Defines a target, whose body has `struct slice input`. Its seeds go into run.py. */
#define FUZZ(name)                                                                                 \
    static void fuzz_##name(struct slice input);                                                   \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        fuzz_add(#name, fuzz_##name);                                                              \
    }                                                                                              \
    static void fuzz_##name(struct slice input)

#define CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

void fuzz_add(const char *name, void (*run)(struct slice input));
_Noreturn void fuzz_fail(const char *file, int line, const char *cause);

/* Takes a byte off the front to choose with. An empty input gives 0. */
uint8_t fuzz_byte(struct slice *input);

/* A buffer that is released when the run ends. */
struct buffer **fuzz_buffer(void);

/* A copy with a NUL after it, which lasts as long. */
const char *fuzz_text(struct slice bytes);

/* Cuts up a stream. Each piece is a block of its own that the next call frees, so that ASan sees a
 * read past its end, or a pointer that was kept. */
struct cutter {
    struct slice rest;
    size_t most;
    uint32_t random;
    uint8_t *piece;
};

/* An empty slice at the end. */
struct slice cutter_next(struct cutter *cutter);

/* Checks that `read` logs the same for the whole stream, for single bytes and for uneven pieces.
 * Returns that log. */
struct slice fuzz_cuts(struct slice stream, const void *context,
                       void (*read)(struct cutter *, const void *context, struct buffer **log));
