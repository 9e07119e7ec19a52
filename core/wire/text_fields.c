#include "wire/text_fields.h"

#include <endian.h>
#include <math.h>

#include "base/memory.h"

/* Returns a word in which each byte that equals `wanted` has only its highest bit, and others 0. */
static uint64_t find_in_word(const uint8_t *bytes, uint8_t wanted) {
    const uint64_t ONES = UINT64_MAX / 0xff, LOW_BITS = 0x7f * ONES;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    word = le64toh(word) ^ wanted * ONES;
    return ~(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
}

size_t text_split(struct slice text, uint8_t separator, uint32_t *starts, size_t room) {
    enum { WORD = sizeof(uint64_t) };
    size_t count = 1, at = 0;
    starts[0] = 0;
    for (; at + WORD <= text.size && count + WORD < room; at += WORD)
        for (uint64_t found = find_in_word(text.bytes + at, separator); found; found &= found - 1)
            starts[count++] = (uint32_t)at + (uint32_t)__builtin_ctzll(found) / 8 + 1;
    for (; at < text.size && count + 1 < room; at++) {
        starts[count] = (uint32_t)at + 1;
        count += text.bytes[at] == separator;
    }
    starts[count] = (uint32_t)text.size + 1;
    return count + 1;
}

double text_decimal(struct slice text) {
    static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                    1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    size_t at = 0, digits = 0, point = SIZE_MAX;
    while (at < text.size && text.bytes[at] == ' ')
        at++;
    bool is_negative = at < text.size && text.bytes[at] == '-';
    at += is_negative || (at < text.size && text.bytes[at] == '+');
    int64_t value = 0;
    for (; at < text.size; at++) {
        unsigned digit = text.bytes[at] - (unsigned)'0';
        if (digit <= 9 && ++digits < COUNT_OF(POWERS))
            value = value * 10 + digit;
        else if (text.bytes[at] == '.' && point == SIZE_MAX)
            point = digits;
        else
            return NAN;
    }
    if (!digits)
        return NAN;
    return (double)(is_negative ? -value : value) / POWERS[point == SIZE_MAX ? 0 : digits - point];
}

double text_digits(struct slice text, unsigned base) {
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = text.bytes[i] - (unsigned)'0';
        unsigned letter = (text.bytes[i] | 0x20U) - 'a';
        if (digit > 9)
            digit = letter < 6 ? letter + 10 : base;
        value = value * base + digit;
        if (digit >= base || value > 1ULL << 53)
            return NAN;
    }
    return text.size ? (double)value : NAN;
}
