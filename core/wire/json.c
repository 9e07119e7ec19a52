#include "wire/json.h"

#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

#include "wire/base64.h"
#include "wire/pack.h"

/* msgpack puts a count before the items and JSON has none, so the heads are merged in last. */
struct head {
    uint32_t offset; /* in `scalars` */
    uint32_t values;
    bool is_map;
};

struct reader {
    struct buffer *scalars, *heads, *digits;
    size_t open[TAPE_DEPTH_LIMIT], depth; /* indexes of the heads that have not ended */
    const char *fault;
};

static struct head *head_at(const struct reader *reader, size_t index) {
    return (struct head *)(void *)reader->heads->bytes + index;
}

/* Counts a value in its container, and returns where to pack it. */
static struct buffer **add_value(struct reader *reader) {
    if (reader->depth)
        head_at(reader, reader->open[reader->depth - 1])->values++;
    return &reader->scalars;
}

static int on_null(void *reader) {
    pack_nil(add_value(reader));
    return true;
}

static int on_boolean(void *reader, int truth) {
    (truth ? pack_true : pack_false)(add_value(reader));
    return true;
}

static int on_string(void *reader, const unsigned char *text, size_t size) {
    struct buffer **out = add_value(reader);
    pack_str(out, size);
    buffer_append(out, slice_of(text, size));
    return true;
}

static const char *pack_digits(struct buffer **out, const char *digits) {
    errno = 0;
    if (strpbrk(digits, ".eE") || !strcmp(digits, "-0")) {
        double number = strtod(digits, NULL);
        if (isinf(number) || (errno && number == 0))
            return "the number is outside the range of a double";
        pack_double(out, number);
        return NULL;
    }
    if (digits[0] == '-')
        pack_int64(out, strtoll(digits, NULL, 10));
    else
        pack_uint64(out, strtoull(digits, NULL, 10));
    return errno == ERANGE ? "the integer does not fit in 64 bits" : NULL;
}

static int on_number(void *context, const char *digits, size_t size) {
    struct reader *reader = context;
    buffer_clear(reader->digits);
    buffer_append(&reader->digits, slice_of(digits, size));
    buffer_append(&reader->digits, slice_of("", 1));
    reader->fault = pack_digits(add_value(reader), (const char *)reader->digits->bytes);
    return !reader->fault;
}

static int open_container(struct reader *reader, bool is_map) {
    if (reader->depth == TAPE_DEPTH_LIMIT) {
        reader->fault = "the value is nested more than 32 deep";
        return false;
    }
    struct head head = {(uint32_t)buffer_size(*add_value(reader)), 0, is_map};
    reader->open[reader->depth++] = buffer_size(reader->heads) / sizeof head;
    buffer_append(&reader->heads, slice_of(&head, sizeof head));
    return true;
}

static int on_map(void *reader) {
    return open_container(reader, true);
}

static int on_array(void *reader) {
    return open_container(reader, false);
}

static int on_end(void *reader) {
    ((struct reader *)reader)->depth--;
    return true;
}

static const yajl_callbacks CALLBACKS = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_map,
    .yajl_map_key = on_string,
    .yajl_end_map = on_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_end,
};

static void merge_heads(struct buffer **out, const struct reader *reader) {
    struct slice scalars = buffer_slice(reader->scalars);
    size_t copied = 0;
    for (size_t i = 0; i < buffer_size(reader->heads) / sizeof(struct head); i++) {
        const struct head *head = head_at(reader, i);
        buffer_append(out, slice_of(scalars.bytes + copied, head->offset - copied));
        copied = head->offset;
        if (head->is_map)
            pack_map(out, head->values / 2);
        else
            pack_array(out, head->values);
    }
    buffer_append(out, slice_skip(scalars, copied));
}

/* `position` counts from 1. */
static bool refuse(struct error *error, size_t position, const char *cause) {
    return error_set(error, "bad JSON at byte %zu: %s", position, cause);
}

/* Whether a \u escape is at `at`, with a D and then one of `second_digits`. */
static bool is_surrogate(struct slice json, size_t at, const char *second_digits) {
    const uint8_t *escape = json.bytes + at;
    return at + 4 <= json.size && escape[0] == '\\' && escape[1] == 'u' &&
           (escape[2] == 'd' || escape[2] == 'D') && escape[3] && strchr(second_digits, escape[3]);
}

/* What yajl would let through: overlong UTF-8, a lone surrogate (which it turns into "?"), a form
 * feed or vertical tab as white space, and an unclosed string after the value. */
static bool check_text(struct slice json, struct error *error) {
    static const char HIGH[] = "89abAB", LOW[] = "cdefCDEF";
    enum { ESCAPE = 6 };
    const uint8_t *invalid = u8_check(json.bytes, json.size);
    if (invalid)
        return refuse(error, (size_t)(invalid - json.bytes) + 1, "the text is not UTF-8");
    size_t open_quote = 0;
    for (size_t at = 0; at < json.size; at++) {
        uint8_t byte = json.bytes[at];
        if (byte == '"')
            open_quote = open_quote ? 0 : at + 1;
        else if (byte == '\f' || byte == '\v')
            return refuse(error, at + 1, "a control character is not escaped");
        else if (byte != '\\')
            continue;
        else if (is_surrogate(json, at, HIGH) && json.size - at > ESCAPE &&
                 is_surrogate(json, at + ESCAPE, LOW))
            at += ESCAPE + 1;
        else if (is_surrogate(json, at, HIGH) || is_surrogate(json, at, LOW))
            return refuse(error, at + 1, "the \\u escape is half of a surrogate pair");
        else
            at++;
    }
    return !open_quote || refuse(error, open_quote, "the string has no closing quote");
}

/* yajl says "lexical error: CAUSE.\n" or "parse error: CAUSE\n". */
static void refuse_as_yajl(struct error *error, size_t position, yajl_handle parser) {
    char *text = (char *)yajl_get_error(parser, false, NULL, 0);
    size_t size = strcspn(text, "\n");
    text[text[size - 1] == '.' ? size - 1 : size] = '\0';
    const char *cause = strstr(text, ": ");
    refuse(error, position, cause ? cause + 2 : text);
    yajl_free_error(parser, (unsigned char *)text);
}

static bool parse(struct reader *reader, struct slice json, struct error *error) {
    size_t skipped = json.size - slice_skip_bom(json).size;
    yajl_handle parser = yajl_alloc(&CALLBACKS, NULL, reader);
    bool fed = yajl_parse(parser, json.bytes + skipped, json.size - skipped) == yajl_status_ok;
    size_t position = fed ? json.size : skipped + yajl_get_bytes_consumed(parser);
    bool whole = fed && yajl_complete_parse(parser) == yajl_status_ok;
    if (reader->fault)
        refuse(error, position, reader->fault);
    else if (!fed)
        refuse_as_yajl(error, position ? position : 1, parser);
    else if (!whole && (reader->depth || !(reader->scalars || reader->heads)))
        error_set(error, "bad JSON: the text ends before the value does");
    else if (!whole)
        error_set(error, "bad JSON: more text follows the value");
    yajl_free(parser);
    return whole;
}

bool json_to_msgpack(struct buffer **out, struct slice json, struct error *error) {
    if (json.size > TAPE_INPUT_LIMIT)
        return error_set(error, "the JSON is larger than 128 MiB");
    if (!json.size)
        return error_set(error, "bad JSON: the text is empty");
    struct reader reader = {0};
    bool valid = check_text(json, error) && parse(&reader, json, error);
    if (valid)
        merge_heads(out, &reader);
    buffer_release(&reader.scalars);
    buffer_release(&reader.heads);
    buffer_release(&reader.digits);
    return valid;
}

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

static void write_number(yajl_gen json, const struct tape_item *item) {
    char text[48];
    if (item->kind == TAPE_INT)
        snprintf(text, sizeof text, "%" PRId64, item->i64);
    else if (item->kind == TAPE_UINT)
        snprintf(text, sizeof text, "%" PRIu64, item->u64);
    else if (!isfinite(item->number))
        snprintf(text, sizeof text, "null");
    else if (item->number == 0)
        snprintf(text, sizeof text, "%s", signbit(item->number) ? "-0.0" : "0");
    else if (fabs(item->number) <= (double)TAPE_EXACT_LIMIT && item->number == trunc(item->number))
        snprintf(text, sizeof text, "%" PRId64, (int64_t)item->number);
    else
        format_double(text, sizeof text, item->number);
    yajl_gen_number(json, text, strlen(text));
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
    case TAPE_INT:
    case TAPE_UINT:
        write_number(json, item);
        break;
    case TAPE_NIL:
        yajl_gen_null(json);
        break;
    case TAPE_BOOL:
        yajl_gen_bool(json, item->truth);
        break;
    case TAPE_STR:
    case TAPE_BIN:
        if (item->kind == TAPE_BIN || u8_check(tape_bytes(item).bytes, item->size))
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

bool json_from_msgpack(struct buffer **out, struct slice msgpack, struct error *error) {
    struct tape tape = {0};
    const char *fault = json_fault(&tape, msgpack);
    if (!fault)
        write_document(out, tape.items);
    tape_release(&tape);
    return !fault || error_set(error, "%s", fault);
}
