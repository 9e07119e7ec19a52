/* SipHash-1-3. Whoever does not know the key cannot choose bytes whose hashes collide. */
#pragma once

#include "base/slice.h"

struct hash_key {
    uint64_t halves[2];
};

uint64_t hash_bytes(const struct hash_key *key, struct slice bytes);
