#include <fenv.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <yajl/yajl_gen.h>

#include "wire/base64.h"
#include "wire/json.h"
#include "wire/pack.h"

static void on_output(void *out, const char *text, size_t size) {
    buffer_append(out, slice_of(text, size));
}

static void write_text(yajl_gen json, struct slice text) {
    yajl_gen_string(json, text.bytes, text.size);
}

static void write_base64(yajl_gen json, struct slice bytes) {
    struct buffer *text = NULL;
    base64_encode(&text, bytes);
    write_text(json, buffer_slice(text));
    buffer_release(&text);
}

static bool reads_back(char *text, size_t size, double number, int digits, int rounding) {
    fesetround(rounding);
    snprintf(text, size, "%.*g", digits, number);
    fesetround(FE_TONEAREST);
    return strtod(text, NULL) == number;
}

static void format_double(char *text, size_t size, double number) {
    /* The gap outside a power of two is twice the gap inside, so farther digits may do there. */
    bool lopsided = fabs(frexp(number, &(int){0})) == 0.5;
    int outwards = number > 0 ? FE_UPWARD : FE_DOWNWARD;
    /* %g drops trailing zeros, so for a normal double 15 digits find every shorter form too. */
    for (int digits = isnormal(number) ? DBL_DIG : 1; digits <= DBL_DECIMAL_DIG; digits++)
        if (reads_back(text, size, number, digits, FE_TONEAREST) ||
            (lopsided && reads_back(text, size, number, digits, outwards)))
            return;
}

/* Writes `digits` with a point before the last `decimals` of them. */
static void write_decimal(yajl_gen json, bool negative, uint64_t digits, int decimals) {
    char text[32], *end = text + sizeof text, *at = end;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (negative)
        *--at = '-';
    yajl_gen_number(json, at, (size_t)(end - at));
}

/* Most readings have a few decimals. No two decimals of up to 15 digits are the same double, so one
 * that divides back to the number is what `format_double` would find. False if there is none. */
static bool write_short_double(yajl_gen json, double number) {
    double size = fabs(number), scale = 1;
    for (int decimals = 1; size >= 1e-4 && size * scale < 1e14; decimals++) {
        scale *= 10;
        int64_t digits = (int64_t)(size * scale + 0.5); // NOLINT(bugprone-incorrect-roundings)
        if ((double)digits / scale == size) {
            write_decimal(json, number < 0, (uint64_t)digits, decimals);
            return true;
        }
    }
    return false;
}

static void write_double(yajl_gen json, double number) {
    double size = fabs(number);
    if (!isfinite(number)) {
        yajl_gen_null(json);
    } else if (size <= (double)TAPE_EXACT_LIMIT && size == (double)(int64_t)size) {
        write_decimal(json, signbit(number), (uint64_t)size, size == 0 && signbit(number));
    } else if (!write_short_double(json, number)) {
        char text[48];
        format_double(text, sizeof text, number);
        yajl_gen_number(json, text, strlen(text));
    }
}

static void write_ext(yajl_gen json, const struct tape_item *item) {
    yajl_gen_map_open(json);
    write_text(json, slice_text("type"));
    yajl_gen_integer(json, item->ext_type);
    write_text(json, slice_text("bytes"));
    write_base64(json, tape_bytes(item));
    yajl_gen_map_close(json);
}

static void write_document(struct buffer **out, const struct tape_item *item);
static const struct tape_item *write_value(yajl_gen json, const struct tape_item *item);

static void write_key(yajl_gen json, const struct tape_item *key) {
    if (key->kind == TAPE_STR || key->kind == TAPE_BIN) {
        write_value(json, key);
        return;
    }
    struct buffer *text = NULL;
    write_document(&text, key);
    write_text(json, buffer_slice(text));
    buffer_release(&text);
}

static const struct tape_item *write_container(yajl_gen json, const struct tape_item *container) {
    bool is_map = container->kind == TAPE_MAP;
    const struct tape_item *item = container + 1;
    (is_map ? yajl_gen_map_open : yajl_gen_array_open)(json);
    for (uint32_t i = 0; i < container->size; i++) {
        if (is_map)
            write_key(json, item++);
        item = write_value(json, item);
    }
    (is_map ? yajl_gen_map_close : yajl_gen_array_close)(json);
    return item;
}

/* Returns the item after the value. */
static const struct tape_item *write_value(yajl_gen json, const struct tape_item *item) {
    switch ((enum tape_kind)item->kind) {
    case TAPE_NUMBER:
        write_double(json, item->number);
        break;
    case TAPE_INT:
        write_decimal(json, true, -item->u64, 0);
        break;
    case TAPE_UINT:
        write_decimal(json, false, item->u64, 0);
        break;
    case TAPE_NIL:
        yajl_gen_null(json);
        break;
    case TAPE_BOOL:
        yajl_gen_bool(json, item->truth);
        break;
    case TAPE_STR:
    case TAPE_BIN:
        if (item->kind == TAPE_BIN || !pack_is_utf8(tape_bytes(item)))
            write_base64(json, tape_bytes(item));
        else
            write_text(json, tape_bytes(item));
        break;
    case TAPE_EXT:
        write_ext(json, item);
        break;
    case TAPE_ARRAY:
    case TAPE_MAP:
        return write_container(json, item);
    }
    return item + 1;
}

static void write_document(struct buffer **out, const struct tape_item *item) {
    yajl_gen json = yajl_gen_alloc(NULL);
    yajl_gen_config(json, yajl_gen_print_callback, on_output, out);
    write_value(json, item);
    yajl_gen_free(json);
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

const char *json_write(struct buffer **out, struct tape *tape, struct slice msgpack) {
    const char *fault = json_fault(tape, msgpack);
    if (!fault)
        write_document(out, tape->items);
    return fault;
}

bool json_from_msgpack(struct buffer **out, struct slice msgpack, struct error *error) {
    struct tape tape = {0};
    const char *fault = json_write(out, &tape, msgpack);
    tape_release(&tape);
    return !fault || error_set(error, "%s", fault);
}

static bool is_plain(struct slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.bytes[i] < ' ' || text.bytes[i] > '~' || text.bytes[i] == '"' ||
            text.bytes[i] == '\\')
            return false;
    return true;
}

void json_from_text(struct buffer **out, struct slice text) {
    if (is_plain(text)) { /* as most ids and topics are, which then need no generator */
        buffer_append(out, slice_text("\""));
        buffer_append(out, text);
        buffer_append(out, slice_text("\""));
        return;
    }
    struct buffer *packed = NULL;
    pack_string(&packed, text);
    json_from_msgpack(out, buffer_slice(packed), &(struct error){0});
    buffer_release(&packed);
}
