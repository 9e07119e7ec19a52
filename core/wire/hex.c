#include "wire/hex.h"

#include <ctype.h>

void hex_encode(char *text, struct slice bytes) {
    static const char DIGITS[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.size; i++) {
        text[2 * i] = DIGITS[bytes.bytes[i] >> 4];
        text[2 * i + 1] = DIGITS[bytes.bytes[i] & 0xf];
    }
}

/* A digit's entry is 1 more than its value, and any other byte's is 0. */
static const uint8_t VALUES[256] = {
    ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['A'] = 11,
    12,        13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
};

bool hex_decode(struct buffer **out, struct slice text, struct error *error) {
    uint8_t *start = buffer_reserve(out, text.size / 2), *to = start;
    for (size_t i = 0; i < text.size; i++) {
        int high = VALUES[text.bytes[i]];
        if (!high && isspace(text.bytes[i]))
            continue;
        int low = i + 1 < text.size ? VALUES[text.bytes[i + 1]] : 0;
        if (!high || !low)
            return error_set(error, "not hex: there is no pair of digits at offset %zu", i);
        *to++ = (uint8_t)((high - 1) << 4 | (low - 1));
        i++;
    }
    (*out)->end += (size_t)(to - start);
    return true;
}
