#include "wire/field.h"

#include <ctype.h>

#include "base/memory.h"

static const char DIGITS[] = "0123456789ABCDEF";

static bool with_digits(struct field *field, const char *name, const char *prefix,
                        enum field_form form) {
    size_t size = strlen(prefix);
    if (strncmp(name, prefix, size) != 0 || name[size] < '1' || name[size] > '9' || name[size + 1])
        return false;
    *field = (struct field){(uint8_t)form, (uint8_t)(name[size] - '0')};
    return true;
}

bool field_by_name(struct field *field, const char *name) {
    static const struct {
        const char *name;
        struct field field;
    } NAMED[] = {
        {"u8", {FIELD_BIG, 1}},       {"varint", {FIELD_VARINT, 5}}, {"u16be", {FIELD_BIG, 2}},
        {"u16le", {FIELD_LITTLE, 2}}, {"u24be", {FIELD_BIG, 3}},     {"u24le", {FIELD_LITTLE, 3}},
        {"u32be", {FIELD_BIG, 4}},    {"u32le", {FIELD_LITTLE, 4}},
    };
    for (size_t i = 0; i < COUNT_OF(NAMED); i++) {
        if (!strcmp(name, NAMED[i].name)) {
            *field = NAMED[i].field;
            return true;
        }
    }
    return with_digits(field, name, "ascii", FIELD_DECIMAL) ||
           with_digits(field, name, "hex", FIELD_HEX);
}

enum field_result field_take(struct field field, struct slice *input, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < field.width; i++) {
        if (i == input->size)
            return FIELD_PARTIAL;
        uint8_t byte = input->bytes[i];
        if (field.form == FIELD_BIG) {
            *value = *value << 8 | byte;
        } else if (field.form == FIELD_LITTLE) {
            *value |= (uint64_t)byte << 8 * i;
        } else if (field.form == FIELD_VARINT) {
            *value |= (uint64_t)(byte & 0x7f) << 7 * i;
        } else {
            size_t base = field.form == FIELD_HEX ? 16 : 10;
            const char *digit = memchr(DIGITS, toupper(byte), base);
            if (!digit)
                return FIELD_BAD;
            *value = *value * base + (uint64_t)(digit - DIGITS);
        }
        if (field.form == FIELD_VARINT ? byte < 0x80 : i + 1 == field.width) {
            *input = slice_skip(*input, i + 1);
            return FIELD_WHOLE;
        }
    }
    return FIELD_BAD;
}

void field_put(struct field field, uint8_t *out, uint32_t value) {
    for (size_t i = 0; i < field.width; i++) {
        size_t at = field.form == FIELD_LITTLE ? i : field.width - 1 - i;
        out[at] = field.form == FIELD_HEX ? (uint8_t)DIGITS[value & 0xf] : (uint8_t)value;
        value >>= field.form == FIELD_HEX ? 4 : 8;
    }
}
