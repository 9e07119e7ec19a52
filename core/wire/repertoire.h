/* The shapes that keep coming, numbered from 1. Input is first tried against those that came last.
 * Memory is fixed, and so is the share of time that wrong guesses may take. A zeroed repertoire is
 * empty. */
#pragma once

#include "wire/shape.h"

enum {
    REPERTOIRE_LIMIT = 64,        /* each shape is a branch in the compiled code that builds it */
    REPERTOIRE_SIGHTINGS = 32,    /* before a shape is taken in */
    REPERTOIRE_CANDIDATES = 256,  /* shapes being counted */
    REPERTOIRE_REFUSALS = 1 << 16 /* before the traffic is taken to have moved on */
};

struct repertoire {
    uint32_t count, refusals;
    uint32_t doubt;                   /* grows while guesses fail, or would */
    uint8_t recent[REPERTOIRE_LIMIT]; /* numbers, the latest first */
    uint32_t hashes[REPERTOIRE_LIMIT];
    struct candidate {
        uint32_t hash, sightings;
    } candidates[REPERTOIRE_CANDIDATES];
    struct shape shapes[REPERTOIRE_LIMIT];
};

/* Does what `tape_read` does, and sets `*number` to that of the value's shape, or to 0. */
const char *repertoire_read(struct repertoire *repertoire, struct tape *tape, struct slice input,
                            uint32_t *number);

void repertoire_clear(struct repertoire *repertoire);

/* Whether it is full, and has long had to refuse shapes that keep coming. */
static inline bool repertoire_is_outdated(const struct repertoire *repertoire) {
    return repertoire->refusals >= REPERTOIRE_REFUSALS;
}
