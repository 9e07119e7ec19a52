/* The frequent shapes, numbered from 1. Input is first tried against the latest ones. Both the
 * memory and the time that wrong guesses may take are bounded. A zeroed cache is empty. */
#pragma once

#include "wire/shape.h"

enum {
    SHAPE_CACHE_LIMIT = 64,        /* each shape is a branch in the compiled code that builds it */
    SHAPE_CACHE_HITS = 32,         /* a shape is cached once it has come this often */
    SHAPE_CACHE_CANDIDATES = 256,  /* shapes being counted */
    SHAPE_CACHE_REFUSALS = 1 << 16 /* this many show that the traffic has changed */
};

struct shape_cache {
    uint32_t count, refusals;
    uint32_t misses;                   /* also grows while guessing is paused */
    uint32_t unknown;                  /* values in a row whose shape was not frequent */
    uint8_t recent[SHAPE_CACHE_LIMIT]; /* numbers, the latest first */
    uint32_t hashes[SHAPE_CACHE_LIMIT];
    struct candidate {
        uint32_t hash, hits;
    } candidates[SHAPE_CACHE_CANDIDATES];
    struct shape shapes[SHAPE_CACHE_LIMIT];
};

/* Does what `tape_read` does, and sets `*number` to that of the value's shape, or to 0. */
const char *shape_cache_read(struct shape_cache *cache, struct tape *tape, struct slice input,
                             uint32_t *number);

void shape_cache_clear(struct shape_cache *cache);

/* An outdated cache is full, and has long had to refuse frequent shapes. */
static inline bool shape_cache_is_outdated(const struct shape_cache *cache) {
    return cache->refusals >= SHAPE_CACHE_REFUSALS;
}
