/* Bodies and their encodings. */
#include <math.h>
#include <unistr.h>

#include "fuzz.h"
#include "wire/base64.h"
#include "wire/charset.h"
#include "wire/deflate.h"
#include "wire/hex.h"
#include "wire/json.h"
#include "wire/shape.h"

/* msgpack's specification, read by recursion. The values are checked against a tape as they come.
 */
struct model {
    struct slice rest;
    const struct tape_item *item; /* NULL if the tape was refused */
    bool cut_short;
};

static uint64_t take_number(struct model *model, size_t width) {
    uint64_t number = 0;
    model->cut_short |= model->rest.size < width;
    while (width--)
        number = number << 8 | fuzz_byte(&model->rest);
    return number;
}

static struct tape_item model_integer(uint64_t bits, size_t signed_width) {
    uint64_t sign = signed_width ? UINT64_C(1) << (8 * signed_width - 1) : 0;
    int64_t negative = bits & sign ? (int64_t)(bits | -sign) : 0;
    if (negative < -TAPE_EXACT_LIMIT || (!negative && bits > TAPE_EXACT_LIMIT))
        return (struct tape_item){negative ? TAPE_INT : TAPE_UINT, .u64 = bits};
    return (struct tape_item){TAPE_NUMBER, .number = negative ? (double)negative : (double)bits};
}

static struct tape_item model_float(struct model *model, bool is_double) {
    union {
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } as;
    if (is_double)
        as.u64 = take_number(model, 8);
    else
        as.u32 = (uint32_t)take_number(model, 4);
    double number = is_double ? as.f64 : as.f32;
    return (struct tape_item){TAPE_NUMBER, .number = isnan(number) ? NAN : number};
}

static struct tape_item sized(struct model *model, enum tape_kind kind, size_t width) {
    return (struct tape_item){(uint8_t)kind, .size = (uint32_t)take_number(model, width)};
}

static struct tape_item model_head(struct model *model, unsigned tag) {
    if (tag < 0x80 || tag >= 0xe0)
        return model_integer(tag, 1);
    if (tag < 0xa0)
        return (struct tape_item){tag < 0x90 ? TAPE_MAP : TAPE_ARRAY, .size = tag & 15};
    if (tag < 0xc0)
        return (struct tape_item){TAPE_STR, .size = tag & 31};
    if (tag < 0xc4)
        return (struct tape_item){tag == 0xc0 ? TAPE_NIL : TAPE_BOOL, .truth = tag == 0xc3};
    if (tag < 0xca)
        return sized(model, tag < 0xc7 ? TAPE_BIN : TAPE_EXT, 1U << (tag - 0xc4) % 3);
    if (tag < 0xcc)
        return model_float(model, tag == 0xcb);
    if (tag < 0xd4)
        return model_integer(take_number(model, 1U << tag % 4), tag < 0xd0 ? 0 : 1U << tag % 4);
    if (tag < 0xd9)
        return (struct tape_item){TAPE_EXT, .size = 1U << (tag - 0xd4)};
    if (tag < 0xdc)
        return sized(model, TAPE_STR, 1U << (tag - 0xd9));
    return sized(model, tag < 0xde ? TAPE_ARRAY : TAPE_MAP, 2U << tag % 2);
}

static bool model_value(struct model *model, size_t depth, bool is_key) {
    unsigned tag = (unsigned)take_number(model, 1);
    struct tape_item it = model_head(model, tag);
    if (it.kind == TAPE_EXT)
        it.ext_type = (int8_t)take_number(model, 1);
    if (model->cut_short || tag == 0xc1 || it.size > model->rest.size ||
        (is_key && it.kind == TAPE_NUMBER && isnan(it.number)))
        return false;
    if (it.kind >= TAPE_STR && it.kind <= TAPE_EXT)
        it.bytes = (const char *)slice_take(&model->rest, it.size).bytes;
    const struct tape_item *item = model->item ? model->item++ : &it;
    CHECK(item->kind == it.kind);
    CHECK(item->size == it.size && item->ext_type == it.ext_type);
    if (it.kind < TAPE_ARRAY) {
        CHECK(it.kind == TAPE_BOOL ? item->truth == it.truth
                                   : item->u64 == it.u64 || (it.kind >= TAPE_NIL && !it.size));
        return true;
    }
    for (size_t i = 0; i < (size_t)it.size << (it.kind == TAPE_MAP); i++)
        if (depth == TAPE_DEPTH_LIMIT ||
            !model_value(model, depth + 1, it.kind == TAPE_MAP && i % 2 == 0))
            return false;
    return depth < TAPE_DEPTH_LIMIT;
}

static bool model_agrees(struct slice input, const struct tape *tape) {
    struct model model = {input.size ? input : slice_text("\xc0"), tape ? tape->items : NULL};
    bool sound = model_value(&model, 0, false) && !model.rest.size;
    return tape ? sound && model.item == tape->items + tape->count : !sound;
}

FUZZ(tape) {
    struct tape tape = {0};
    CHECK(model_agrees(input, tape_read(&tape, input) ? NULL : &tape));
    tape_release(&tape);
}

/* The input's first part gives a shape, by which that part and then the rest are read. */
FUZZ(shape) {
    size_t cut = fuzz_byte(&input), wasted = 0;
    struct slice parts[2] = {slice_take(&input, cut < input.size ? cut : input.size), input};
    struct tape tape = {0};
    struct shape shape = {0};
    if (!tape_read(&tape, parts[0]) && shape_write(&shape, &tape))
        for (size_t i = 0; i < 2; i++)
            if (parts[i].size && tape_prepare(&tape, parts[i].size) &&
                shape_read(&shape, &tape, parts[i], &wasted))
                CHECK(model_agrees(parts[i], &tape));
    tape_release(&tape);
}

/* Whatever JSON we write, we read and write again unchanged. */
static void check_json(struct slice json) {
    struct buffer **packed = fuzz_buffer(), **again = fuzz_buffer();
    struct error error;
    if (!json_to_msgpack(packed, json, &error)) {
        CHECK(strstr(error.text, "nested")); /* an ext is written one level deeper */
        return;
    }
    CHECK(json_from_msgpack(again, buffer_slice(*packed), &error));
    CHECK(slice_equal(json, buffer_slice(*again)));
}

FUZZ(to_json) {
    struct buffer **json = fuzz_buffer();
    if (json_from_msgpack(json, input, &(struct error){0}))
        check_json(buffer_slice(*json));
}

FUZZ(from_json) {
    struct buffer **packed = fuzz_buffer(), **json = fuzz_buffer();
    struct error error;
    if (!json_to_msgpack(packed, input, &error))
        return;
    CHECK(json_from_msgpack(json, buffer_slice(*packed), &error));
    check_json(buffer_slice(*json));
}

FUZZ(deflate) {
    enum { LIMIT = 20000 };
    struct buffer **plain = fuzz_buffer(), **stream = fuzz_buffer(), **again = fuzz_buffer();
    bool sound = !deflate_read(plain, input, LIMIT);
    CHECK(buffer_size(*plain) <= (sound ? LIMIT : 2 * LIMIT));
    if (!sound)
        return;
    deflate_write(stream, buffer_slice(*plain));
    CHECK(!deflate_read(again, buffer_slice(*stream), buffer_size(*plain)));
    CHECK(slice_equal(buffer_slice(*plain), buffer_slice(*again)));
}

FUZZ(hex) {
    struct buffer **bytes = fuzz_buffer();
    struct error error;
    CHECK(!hex_decode(bytes, input, &error) || 2 * buffer_size(*bytes) <= input.size);
    char *text = (char *)buffer_reserve(fuzz_buffer(), 2 * input.size);
    hex_encode(text, input);
    buffer_clear(*bytes);
    CHECK(hex_decode(bytes, slice_of(text, 2 * input.size), &error));
    CHECK(slice_equal(input, buffer_slice(*bytes)));
}

FUZZ(base64) {
    struct buffer **bytes = fuzz_buffer(), **text = fuzz_buffer();
    struct error error;
    CHECK(!base64_decode(bytes, input, &error) || 4 * buffer_size(*bytes) <= 3 * input.size);
    base64_encode(text, input);
    buffer_clear(*bytes);
    CHECK(base64_decode(bytes, buffer_slice(*text), &error));
    CHECK(slice_equal(input, buffer_slice(*bytes)));
}

FUZZ(charset) {
    static const char *const NAMES[] = {"GBK", "GB18030", "UTF-16", "UTF-8", "ISO-2022-JP"};
    const char *name = NAMES[fuzz_byte(&input) % 5];
    struct buffer **text = fuzz_buffer();
    struct error error;
    CHECK(charset_decode(text, name, input, &error));
    CHECK(!u8_check(buffer_slice(*text).bytes, buffer_size(*text)));
    charset_encode(fuzz_buffer(), name, input, &error);
}
