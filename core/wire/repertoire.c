#include "wire/repertoire.h"

/* In bytes of input: what a wrong guess costs before it reads any, and what all may cost beyond
 * the input's own size. */
enum { GUESS_COST = 8, GUESS_ALLOWANCE = 64 };

/* With this much doubt there is no guessing, until shapes that came lately come again. */
enum { DOUBT_TOO_GREAT = 4, DOUBT_LIMIT = 12, LATELY = 4 };

static uint32_t bring_forward(struct repertoire *repertoire, uint32_t place) {
    uint8_t number = repertoire->recent[place];
    if (place < LATELY)
        repertoire->doubt /= 2;
    if (place)
        memmove(repertoire->recent + 1, repertoire->recent, place);
    return repertoire->recent[0] = number;
}

static uint32_t guess(struct repertoire *repertoire, struct tape *tape, struct slice input) {
    size_t wasted = 0;
    for (uint32_t i = 0; i < repertoire->count && wasted < input.size + GUESS_ALLOWANCE; i++) {
        if (shape_read(&repertoire->shapes[repertoire->recent[i] - 1], tape, input, &wasted))
            return bring_forward(repertoire, i);
        wasted += GUESS_COST;
    }
    return 0;
}

/* It needs no key: a collision only lets a shape in early. */
static uint32_t hash_of(struct shape *shape) {
    uint64_t hash = shape->size, word;
    memset(shape->bytes + shape->size, 0, sizeof word);
    for (size_t at = 0; at < shape->size; at += sizeof word) {
        memcpy(&word, shape->bytes + at, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (uint32_t)((hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Rivals for a place wear its count down, so a stream of strangers cannot hide a frequent shape. */
static bool keeps_coming(struct repertoire *repertoire, uint32_t hash) {
    struct candidate *candidate = &repertoire->candidates[hash % REPERTOIRE_CANDIDATES];
    if (!candidate->sightings)
        candidate->hash = hash;
    if (candidate->hash != hash) {
        candidate->sightings--;
        return false;
    }
    candidate->sightings += candidate->sightings < REPERTOIRE_SIGHTINGS;
    return candidate->sightings == REPERTOIRE_SIGHTINGS;
}

static __attribute__((noinline)) uint32_t identify(struct repertoire *repertoire,
                                                   const struct tape *tape) {
    struct shape shape;
    if (!shape_write(&shape, tape))
        return 0;
    uint32_t hash = hash_of(&shape), count = repertoire->count;
    for (uint32_t i = 0; i < count; i++) {
        unsigned index = repertoire->recent[i] - 1U;
        const struct shape *known = &repertoire->shapes[index];
        if (repertoire->hashes[index] == hash && known->size == shape.size &&
            !memcmp(known->bytes, shape.bytes, shape.size))
            return bring_forward(repertoire, i);
    }
    if (!keeps_coming(repertoire, hash))
        return 0;
    if (count == REPERTOIRE_LIMIT) {
        repertoire->refusals += !repertoire_is_outdated(repertoire);
        return 0;
    }
    repertoire->candidates[hash % REPERTOIRE_CANDIDATES].sightings = 0;
    repertoire->shapes[count] = shape;
    repertoire->hashes[count] = hash;
    repertoire->recent[count] = (uint8_t)++repertoire->count;
    return bring_forward(repertoire, count);
}

const char *repertoire_read(struct repertoire *repertoire, struct tape *tape, struct slice input,
                            uint32_t *number) {
    bool can_guess = repertoire->doubt < DOUBT_TOO_GREAT && input.size &&
                     input.size <= TAPE_INPUT_LIMIT && tape_prepare(tape, input.size);
    if ((*number = can_guess ? guess(repertoire, tape, input) : 0))
        return NULL;
    repertoire->doubt += repertoire->doubt < DOUBT_LIMIT;
    const char *fault = tape_read(tape, input);
    *number = fault ? 0 : identify(repertoire, tape);
    return fault;
}

void repertoire_clear(struct repertoire *repertoire) {
    memset(repertoire, 0, offsetof(struct repertoire, shapes));
}
