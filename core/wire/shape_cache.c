#include "wire/shape_cache.h"

/* These are in bytes of input. Each wrong guess has a fixed cost, and all of them together may cost
 * the input's size and an allowance. */
enum { GUESS_COST = 8, GUESS_ALLOWANCE = 64 };

/* Guessing pauses after a few misses, and resumes when recent shapes come again. */
enum { MISSES_TO_PAUSE = 4, MISS_LIMIT = 12, RECENT_PLACES = 4 };

/* After this many unknown shapes in a row, only one value in SAMPLE is looked up. That is a prime,
 * so that devices which take turns all get theirs. */
enum { UNKNOWN_TO_SAMPLE = 2 * SHAPE_CACHE_LIMIT * SHAPE_CACHE_HITS, SAMPLE = 13 };

static uint32_t move_to_front(struct shape_cache *cache, uint32_t place) {
    uint8_t number = cache->recent[place];
    cache->unknown = 0;
    if (place < RECENT_PLACES)
        cache->misses /= 2;
    if (place)
        memmove(cache->recent + 1, cache->recent, place);
    return cache->recent[0] = number;
}

static uint32_t guess(struct shape_cache *cache, struct tape *tape, struct slice input) {
    size_t wasted = 0;
    for (uint32_t i = 0; i < cache->count && wasted < input.size + GUESS_ALLOWANCE; i++) {
        if (shape_read(&cache->shapes[cache->recent[i] - 1], tape, input, &wasted))
            return move_to_front(cache, i);
        wasted += GUESS_COST;
    }
    return 0;
}

/* The hash needs no secret, since a collision only caches a shape early. */
static uint32_t hash_of(struct shape *shape) {
    uint64_t hash = shape->size, word;
    memset(shape->bytes + shape->size, 0, sizeof word);
    for (size_t at = 0; at < shape->size; at += sizeof word) {
        memcpy(&word, shape->bytes + at, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (uint32_t)((hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Another shape in the same place only lowers the count, so rare shapes cannot evict a frequent
 * one. */
static bool is_frequent(struct shape_cache *cache, uint32_t hash) {
    struct candidate *candidate = &cache->candidates[hash % SHAPE_CACHE_CANDIDATES];
    if (!candidate->hits)
        candidate->hash = hash;
    if (candidate->hash != hash) {
        candidate->hits--;
        return false;
    }
    candidate->hits += candidate->hits < SHAPE_CACHE_HITS;
    return candidate->hits == SHAPE_CACHE_HITS;
}

static __attribute__((noinline)) uint32_t identify(struct shape_cache *cache,
                                                   const struct tape *tape) {
    struct shape shape;
    if (!shape_write(&shape, tape))
        return 0;
    uint32_t hash = hash_of(&shape), count = cache->count;
    for (uint32_t i = 0; i < count; i++) {
        unsigned index = cache->recent[i] - 1U;
        const struct shape *known = &cache->shapes[index];
        if (cache->hashes[index] == hash && known->size == shape.size &&
            !memcmp(known->bytes, shape.bytes, shape.size))
            return move_to_front(cache, i);
    }
    if (!is_frequent(cache, hash))
        return 0;
    if (count == SHAPE_CACHE_LIMIT) {
        cache->unknown = 0;
        cache->refusals += !shape_cache_is_outdated(cache);
        return 0;
    }
    cache->candidates[hash % SHAPE_CACHE_CANDIDATES].hits = 0;
    cache->shapes[count] = shape;
    cache->hashes[count] = hash;
    cache->recent[count] = (uint8_t)++cache->count;
    return move_to_front(cache, count);
}

const char *shape_cache_read(struct shape_cache *cache, struct tape *tape, struct slice input,
                             uint32_t *number) {
    bool can_guess = cache->misses < MISSES_TO_PAUSE && input.size &&
                     input.size <= TAPE_INPUT_LIMIT && tape_prepare(tape, input.size);
    if ((*number = can_guess ? guess(cache, tape, input) : 0))
        return NULL;
    cache->misses += cache->misses < MISS_LIMIT;
    const char *fault = tape_read(tape, input);
    if (!fault && (++cache->unknown < UNKNOWN_TO_SAMPLE || cache->unknown % SAMPLE == 0))
        *number = identify(cache, tape);
    return fault;
}

void shape_cache_clear(struct shape_cache *cache) {
    memset(cache, 0, offsetof(struct shape_cache, shapes));
}
