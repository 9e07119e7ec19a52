#include "wire/shape.h"

#include "test.h"
#include "wire/json.h"

struct shape {
    size_t size;
    uint8_t bytes[SHAPE_LIMIT];
};

static struct shape shape_of_msgpack(struct slice msgpack) {
    struct tape tape = {0};
    struct shape shape = {0};
    assert_null(tape_read(&tape, msgpack));
    shape.size = shape_write(shape.bytes, &tape);
    assert_true(shape.size <= SHAPE_LIMIT);
    tape_release(&tape);
    return shape;
}

static struct shape shape_of(const char *json) {
    struct buffer *msgpack = NULL;
    assert_true(json_to_msgpack(&msgpack, slice_text(json), &(struct error){0}));
    struct shape shape = shape_of_msgpack(buffer_slice(msgpack));
    buffer_release(&msgpack);
    return shape;
}

static bool alike(const char *one_json, const char *other_json) {
    struct shape one = shape_of(one_json), other = shape_of(other_json);
    assert_true(one.size && other.size);
    return one.size == other.size && !memcmp(one.bytes, other.bytes, one.size);
}

TEST(shape_has_the_documented_bytes) {
    static const uint8_t EXPECTED[] = {
        TAPE_MAP, 2, SHAPE_KEY + 1, 'a', TAPE_NUMBERS, SHAPE_KEY, TAPE_ARRAY, 2, TAPE_STR, TAPE_NIL,
    };
    struct shape shape = shape_of("{\"a\":[1,2,3],\"\":[\"x\",null]}");
    assert_slice_equal(slice_of(shape.bytes, shape.size), slice_of(EXPECTED, sizeof EXPECTED));
}

TEST(shape_follows_structure_and_not_data) {
    assert_true(alike("{\"a\":1,\"b\":\"x\",\"c\":true}", "{\"a\":2.5,\"b\":\"\",\"c\":false}"));
    assert_true(alike("[[1],null]", "[[1,2,3],null]"));
    assert_false(alike("{\"a\":1}", "{\"b\":1}"));
    assert_false(alike("{\"a\":1,\"b\":1}", "{\"b\":1,\"a\":1}"));
    assert_false(alike("[1]", "[9007199254740993]"));
    assert_false(alike("[[null],null]", "[[null,null]]"));
    assert_false(alike("[]", "{}"));
}

TEST(shape_needs_short_string_keys) {
    assert_int_equal(shape_of_msgpack(BYTES("\x81\1\1")).size, 0);
    assert_int_equal(shape_of_msgpack(BYTES("\x81\xc4\1k\1")).size, 0);
    for (int size = SHAPE_KEY - 1; size <= SHAPE_KEY; size++) {
        struct buffer *json = NULL;
        buffer_printf(&json, "{\"%0*d\":1}", size, 0);
        assert_int_equal(shape_of(test_text(&json)).size, size < SHAPE_KEY ? size + 4 : 0);
        buffer_release(&json);
    }
}

TEST(shape_is_whole_or_absent_around_its_limits) {
    struct buffer *array = NULL, *map = NULL;
    buffer_printf(&array, "[");
    buffer_printf(&map, "{");
    for (size_t count = 1; count < 300; count++) {
        buffer_printf(&array, "null]");
        buffer_printf(&map, "\"k\":1}");
        assert_int_equal(shape_of(test_text(&array)).size, count <= UINT8_MAX ? 2 + count : 0);
        size_t size = 2 + 3 * count;
        assert_int_equal(shape_of(test_text(&map)).size, size < SHAPE_LIMIT ? size : 0);
        array->bytes[array->end - 1] = map->bytes[map->end - 1] = ',';
    }
    buffer_release(&array);
    buffer_release(&map);
}
