#include "wire/base64.h"

#include <ctype.h>
#include <openssl/evp.h>

void base64_encode(struct buffer **out, struct slice bytes) {
    uint8_t *text = buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1);
    (*out)->end += (size_t)EVP_EncodeBlock(text, bytes.bytes, (int)bytes.size);
}

/* OpenSSL would take a "=" in the middle for a digit, so it is given only digits. */
static bool collect_digits(struct buffer **digits, struct slice text, struct error *error) {
    static const uint8_t SIGNS[256] = {['+'] = '+', ['-'] = '+', ['/'] = '/', ['_'] = '/'};
    uint8_t *start = buffer_reserve(digits, text.size + strlen("==")), *to = start;
    bool padded = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.bytes[i], digit = (isalnum(byte) ? byte : 0) | SIGNS[byte];
        if (digit && !padded)
            *to++ = digit;
        else if (byte == '=')
            padded = true;
        else if (!isspace(byte))
            return error_set(error, "not base64: byte 0x%02x at offset %zu", byte, i);
    }
    (*digits)->end += (size_t)(to - start);
    return buffer_size(*digits) % 4 != 1 || error_set(error, "not base64: it is cut short");
}

bool base64_decode(struct buffer **out, struct slice text, struct error *error) {
    struct buffer *digits = NULL;
    bool valid = collect_digits(&digits, text, error);
    if (valid) {
        size_t count = buffer_size(digits);
        buffer_append(&digits, slice_of("==", -count % 4));
        struct slice whole = buffer_slice(digits);
        EVP_DecodeBlock(buffer_reserve(out, whole.size), whole.bytes, (int)whole.size);
        (*out)->end += count * 3 / 4;
    }
    buffer_release(&digits);
    return valid;
}
