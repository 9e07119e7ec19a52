#include <math.h>

#include "wire/base64.h"
#include "wire/json.h"
#include "wire/pack.h"
#include "wire/shortest_double.h"

static inline void write_literal(struct buffer **out, const char *text) {
    buffer_append(out, slice_text(text));
}

static void write_escape(struct buffer **out, uint8_t byte) {
    static const char LETTERS[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    static const char HEX[] = "0123456789ABCDEF";
    char escape[] = {'\\', 'u', '0', '0', HEX[byte >> 4], HEX[byte & 15]};
    if (LETTERS[byte])
        escape[1] = LETTERS[byte];
    buffer_append(out, slice_of(escape, LETTERS[byte] ? 2 : sizeof escape));
}

static void write_text(struct buffer **out, struct slice text) {
    write_literal(out, "\"");
    size_t written = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] >= ' ' && text.bytes[i] != '"' && text.bytes[i] != '\\')
            continue;
        buffer_append(out, slice_of(text.bytes + written, i - written));
        write_escape(out, text.bytes[i]);
        written = i + 1;
    }
    buffer_append(out, slice_of(text.bytes + written, text.size - written));
    write_literal(out, "\"");
}

static void write_base64(struct buffer **out, struct slice bytes) {
    write_literal(out, "\"");
    base64_encode(out, bytes);
    write_literal(out, "\"");
}

/* This is the fast path for short ASCII that needs no escape, such as a key. */
static inline bool write_plain_text(struct buffer **out, struct slice text) {
    enum { SIZE_LIMIT = 64 };
    if (text.size > SIZE_LIMIT)
        return false;
    uint8_t *to = buffer_reserve(out, text.size + 2);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = to[1 + i] = text.bytes[i];
        if ((int8_t)byte < ' ' || byte == '"' || byte == '\\')
            return false;
    }
    to[0] = to[1 + text.size] = '"';
    (*out)->end += text.size + 2;
    return true;
}

void json_from_text(struct buffer **out, struct slice text) {
    if (!write_plain_text(out, text))
        (pack_is_utf8(text) ? write_text : write_base64)(out, text);
}

/* Writes `digits` with a point before the last `decimals` of them. */
void json_from_decimal(struct buffer **out, bool negative, uint64_t digits, int decimals) {
    char text[32], *end = text + sizeof text, *at = end;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (negative)
        *--at = '-';
    buffer_append(out, slice_of(at, (size_t)(end - at)));
}

/* This is the fast path for readings with a few decimals. No two decimals of up to 15 digits are
 * the same double, so digits that divide back to the number are the shortest form. */
static bool write_short_double(struct buffer **out, double number) {
    enum { DECIMALS_LIMIT = 7 };
    double size = fabs(number), scale = 1;
    for (int decimals = 1; decimals <= DECIMALS_LIMIT && size >= 1e-4 && size * scale < 1e14;
         decimals++) {
        scale *= 10;
        int64_t digits = (int64_t)(size * scale + 0.5); // NOLINT(bugprone-incorrect-roundings)
        if ((double)digits / scale == size) {
            json_from_decimal(out, number < 0, (uint64_t)digits, decimals);
            return true;
        }
    }
    return false;
}

static void write_double(struct buffer **out, double number) {
    double size = fabs(number);
    if (!isfinite(number)) {
        write_literal(out, "null");
    } else if (size <= (double)TAPE_EXACT_LIMIT && size == (double)(int64_t)size) {
        json_from_decimal(out, signbit(number), (uint64_t)size, size == 0 && signbit(number));
    } else if (!write_short_double(out, number)) {
        char *text = (char *)buffer_reserve(out, SHORTEST_DOUBLE_SIZE);
        (*out)->end += shortest_double(text, number);
    }
}

static void write_key(struct buffer **out, const struct tape_item *key) {
    if (key->kind == TAPE_STR || key->kind == TAPE_BIN) {
        json_from_item(out, key);
        return;
    }
    struct buffer *text = NULL;
    json_from_item(&text, key);
    write_text(out, buffer_slice(text));
    buffer_release(&text);
}

static const struct tape_item *write_container(struct buffer **out,
                                               const struct tape_item *container) {
    bool is_map = container->kind == TAPE_MAP;
    const struct tape_item *item = container + 1;
    write_literal(out, is_map ? "{" : "[");
    for (uint32_t i = 0; i < container->size; i++) {
        if (i)
            write_literal(out, ",");
        if (is_map) {
            write_key(out, item++);
            write_literal(out, ":");
        }
        item = json_from_item(out, item);
    }
    write_literal(out, is_map ? "}" : "]");
    return item;
}

const struct tape_item *json_from_item(struct buffer **out, const struct tape_item *item) {
    switch ((enum tape_kind)item->kind) {
    case TAPE_NUMBER:
        write_double(out, item->number);
        break;
    case TAPE_INT:
        json_from_decimal(out, true, -item->u64, 0);
        break;
    case TAPE_UINT:
        json_from_decimal(out, false, item->u64, 0);
        break;
    case TAPE_NIL:
        write_literal(out, "null");
        break;
    case TAPE_BOOL:
        write_literal(out, item->truth ? "true" : "false");
        break;
    case TAPE_STR:
        json_from_text(out, tape_bytes(item));
        break;
    case TAPE_BIN:
        write_base64(out, tape_bytes(item));
        break;
    case TAPE_EXT:
        buffer_printf(out, "{\"type\":%d,\"bytes\":", item->ext_type);
        write_base64(out, tape_bytes(item));
        write_literal(out, "}");
        break;
    case TAPE_ARRAY:
    case TAPE_MAP:
        return write_container(out, item);
    }
    return item + 1;
}

static bool is_container(const struct tape_item *item) {
    return item->kind == TAPE_ARRAY || item->kind == TAPE_MAP;
}

/* Returns the item after the value, or NULL if a key in it is a container. */
static const struct tape_item *check_keys(const struct tape_item *value) {
    const struct tape_item *item = value + 1;
    for (uint32_t i = 0; item && is_container(value) && i < value->size; i++)
        item = value->kind == TAPE_MAP && is_container(item++) ? NULL : check_keys(item);
    return item;
}

const char *json_fault(struct tape *tape, struct slice msgpack) {
    const char *fault = tape_read(tape, msgpack);
    if (!fault && !check_keys(tape->items))
        fault = "a map has an array or a map as a key, which JSON cannot hold";
    return fault;
}

bool json_from_msgpack(struct buffer **out, struct slice msgpack, struct error *error) {
    struct tape tape = {0};
    const char *fault = json_fault(&tape, msgpack);
    if (!fault)
        json_from_item(out, tape.items);
    tape_release(&tape);
    return !fault || error_set(error, "%s", fault);
}
