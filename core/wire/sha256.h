/* OpenSSL's `SHA256` looks the algorithm up on each call, which costs more than a short hash. */
#pragma once

#include "base/slice.h"

enum { SHA256_SIZE = 32 };

/* Returns `digest`, or NULL if OpenSSL fails. */
uint8_t *sha256_of(struct slice bytes, uint8_t digest[SHA256_SIZE]);
