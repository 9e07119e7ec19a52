#include "wire/hex.h"

#include <ctype.h>
#include <openssl/crypto.h>

void hex_encode(char *text, struct slice bytes) {
    static const char DIGITS[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.size; i++) {
        text[2 * i] = DIGITS[bytes.bytes[i] >> 4];
        text[2 * i + 1] = DIGITS[bytes.bytes[i] & 0xf];
    }
}

bool hex_decode(struct buffer **out, struct slice text, struct error *error) {
    for (size_t i = 0; i < text.size; i++) {
        if (isspace(text.bytes[i]))
            continue;
        int high = OPENSSL_hexchar2int(text.bytes[i]);
        int low = i + 1 < text.size ? OPENSSL_hexchar2int(text.bytes[i + 1]) : -1;
        if (high < 0 || low < 0)
            return error_set(error, "not hex: there is no pair of digits at offset %zu", i);
        buffer_append(out, slice_of(&(uint8_t){(uint8_t)(high << 4 | low)}, 1));
        i++;
    }
    return true;
}
