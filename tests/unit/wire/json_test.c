#include "wire/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "test.h"
#include "wire/json_parse.h"
#include "wire/pack.h"

static void assert_packs(const char *json, struct slice msgpack) {
    struct buffer *out = NULL;
    struct error error;
    if (!json_to_msgpack(&out, slice_text(json), &error))
        fail_msg("%s: %s", json, error.text);
    assert_slice_equal(buffer_slice(out), msgpack);
    buffer_release(&out);
}

static void assert_prints(struct slice msgpack, const char *json) {
    struct buffer *out = NULL;
    assert_true(json_from_msgpack(&out, msgpack, &(struct error){0}));
    assert_string_equal(test_text(&out), json);
    buffer_release(&out);
}

static void assert_both_ways(const char *json, struct slice msgpack) {
    assert_packs(json, msgpack);
    assert_prints(msgpack, json);
}

/* A refusal must also leave the output as it was. */
static void assert_refuses(bool (*convert)(struct buffer **, struct slice, struct error *),
                           struct slice input, const char *cause) {
    struct buffer *out = NULL;
    struct error error = {0};
    buffer_append(&out, LITERAL("before"));
    assert_false(convert(&out, input, &error));
    assert_contains(error.text, cause);
    assert_null(strchr(error.text, '\n'));
    assert_slice_equal(buffer_slice(out), LITERAL("before"));
    buffer_release(&out);
}

TEST(json_keeps_every_digit_of_an_integer) {
    assert_both_ways("0", LITERAL("\0"));
    assert_both_ways("359769031878322", LITERAL("\xcf\0\x01\x47\x35\x41\x58\xa6\xb2"));
    assert_both_ways("9007199254740992", LITERAL("\xcf\0\x20\0\0\0\0\0\0"));
    assert_both_ways("9007199254740993", LITERAL("\xcf\0\x20\0\0\0\0\0\1"));
    assert_both_ways("-9223372036854775808", LITERAL("\xd3\x80\0\0\0\0\0\0\0"));
    assert_both_ways("18446744073709551615", LITERAL("\xcf\xff\xff\xff\xff\xff\xff\xff\xff"));
}

TEST(json_prints_the_fewest_digits_of_a_float) {
    static const struct {
        double number;
        const char *text;
    } CASES[] = {
        {21.5, "21.5"},
        {0.1, "0.1"},
        {0.1 + 0.2, "0.30000000000000004"},
        {-0.0, "-0.0"},
        {22.546096666666667, "22.546096666666667"},
        {0.00012345678901234567, "0.00012345678901234567"},
        {0.0000123, "1.23e-05"},
        {1000000000000000.5, "1000000000000000.5"},
        {9.1e15, "9.1e+15"},
        {1.234567890123456e16, "1.234567890123456e+16"},
        {1e23, "1e+23"},
        {0x1p-1074, "5e-324"},
        {0x1p-24, "5.960464477539063e-08"},
        {-0x1p89, "-6.189700196426902e+26"},
        {0x1.fffffffffffffp1023, "1.7976931348623157e+308"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct buffer *msgpack = NULL;
        pack_double(&msgpack, CASES[i].number);
        assert_both_ways(CASES[i].text, buffer_slice(msgpack));
        buffer_release(&msgpack);
    }
    assert_packs("-0", LITERAL("\xcb\x80\0\0\0\0\0\0\0"));
    assert_packs("0e-999", LITERAL("\xcb\0\0\0\0\0\0\0\0"));
}

TEST(json_agrees_with_the_c_library_on_short_decimals) {
    for (int round = 0; round < 20000; round++) {
        char text[48];
        double digits = (double)(test_random() % 1000000000000000 >> test_random_below(50));
        snprintf(text, sizeof text, "%s%.15g", round % 2 ? "-" : "",
                 digits / pow(10, (double)test_random_below(22)));
        double number = strtod(text, NULL);
        if (number == trunc(number))
            continue;
        struct buffer *msgpack = NULL;
        pack_double(&msgpack, number);
        assert_both_ways(text, buffer_slice(msgpack));
        buffer_release(&msgpack);
    }
    assert_packs("-0.0", LITERAL("\xcb\x80\0\0\0\0\0\0\0"));
    assert_packs("2.0", LITERAL("\xcb\x40\0\0\0\0\0\0\0"));
}

TEST(json_prints_a_float_as_the_c_library_does_with_enough_digits) {
    for (int round = 0; round < 5000; round++) {
        double number = ldexp((double)(int64_t)test_random(), (int)test_random_below(90) - 85);
        if (number == trunc(number) && fabs(number) <= 0x1p53)
            continue;
        char text[48] = "";
        for (int digits = 15; strtod(text, NULL) != number; digits++)
            snprintf(text, sizeof text, "%.*g", digits, number);
        struct buffer *msgpack = NULL;
        pack_double(&msgpack, number);
        assert_prints(buffer_slice(msgpack), text);
        buffer_release(&msgpack);
    }
}

TEST(json_checks_its_text_at_every_offset) {
    static const char *const CASES[][2] = {
        {"\"\xff\"", "not UTF-8"},    {"\"\\ud800\"", "surrogate"}, {"\v1", "control character"},
        {"\f1", "control character"}, {"1 \"", "no closing quote"},
    };
    for (int before = 0; before < 40; before++) {
        for (size_t i = 0; i < COUNT_OF(CASES); i++) {
            char json[64];
            snprintf(json, sizeof json, "%*s%s", before, "", CASES[i][0]);
            assert_refuses(json_to_msgpack, slice_text(json), CASES[i][1]);
        }
    }
}

TEST(json_keeps_containers_and_text) {
    assert_both_ways("[[],{},null,true,false]", LITERAL("\x95\x90\x80\xc0\xc3\xc2"));
    assert_both_ways("{\"z\":{\"\":[1]},\"y\":2}", LITERAL("\x82\xa1z\x81\xa0\x91\1\xa1y\2"));
    assert_both_ways("{\"\\u0000\":\"x\\u0000y\"}", LITERAL("\x81\xa1\0\xa3x\0y"));
    assert_both_ways("\"\\\"\\\\\\né\"", LITERAL("\xa5\"\\\né"));
    assert_both_ways("\"\\\\ud800\"", LITERAL("\xa6\\ud800"));
    assert_packs("\"\\ud83d\\uDE00\\u00e9\\/\"", LITERAL("\xa7😀é/"));
    assert_packs("\xef\xbb\xbf [ 1 ]\r\n", LITERAL("\x91\1"));
}

TEST(json_stands_in_for_what_only_msgpack_has) {
    assert_prints(LITERAL(""), "null");
    assert_prints(LITERAL("\x93\xc4\0\xc4\1x\xc4\3xyz"), "[\"\",\"eA==\",\"eHl6\"]");
    assert_prints(LITERAL("\xa2\xff\xfe"), "\"//4=\"");
    assert_prints(LITERAL("\xd5\xffhi"), "{\"type\":-1,\"bytes\":\"aGk=\"}");
    assert_prints(LITERAL("\x92\xca\x7f\xc0\0\0\xca\xff\x80\0\0"), "[null,null]");
    assert_prints(LITERAL("\x85\xff\1\xc0\2\xc3\3\xc4\1x\4\xd4\1x\5"),
                  "{\"-1\":1,\"null\":2,\"true\":3,\"eA==\":4,"
                  "\"{\\\"type\\\":1,\\\"bytes\\\":\\\"eA==\\\"}\":5}");
    assert_refuses(json_from_msgpack, LITERAL("\x92\x81\x91\1\1\2"), "as a key");
    assert_refuses(json_from_msgpack, LITERAL("\x81\x80\1"), "as a key");
    assert_refuses(json_from_msgpack, LITERAL("\x92\1"), "cut short");
}

TEST(json_refuses_what_it_would_have_to_change) {
    static const char *const CASES[][2] = {
        {"18446744073709551616", "does not fit in 64 bits"},
        {"[-9223372036854775809]", "byte 21: the integer does not fit in 64 bits"},
        {"1e309", "range of a double"},
        {"-1e-400", "range of a double"},
        {"\"\\ud800\"", "byte 2: the \\u escape is half of a surrogate pair"},
        {"\"\\uDC00\"", "surrogate"},
        {"\"\\ud800\\u0041\"", "surrogate"},
        {"\"\\ud800\\ud800\\udc00\"", "surrogate"},
        {"\"x\xff\"", "byte 3: the text is not UTF-8"},
        {"\"\xc0\x80\"", "not UTF-8"},
        {"\"\xed\xa0\x80\"", "not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refuses(json_to_msgpack, slice_text(CASES[i][0]), CASES[i][1]);
}

TEST(json_refuses_bad_syntax) {
    static const char *const CASES[][2] = {
        {"", "empty"},
        {" ", "ends before the value"},
        {"\xef\xbb\xbf", "ends before the value"},
        {"[1", "ends before the value"},
        {"1 2", "more text follows"},
        {"[] 2", "more text follows"},
        {"[] \"x", "byte 4: the string has no closing quote"},
        {"[1,]", "byte 4"},
        {"\xef\xbb\xbf[1,]", "byte 7"},
        {"{\"a\" true}", "colon"},
        {"[01]", "bad JSON at byte"},
        {"NaN", "byte 1"},
        {"/**/1", "byte 1"},
        {"\f1", "control character"},
        {"1,2", "byte 2: more text follows"},
        {"1]", "byte 2: more text follows"},
        {"1],[2", "byte 2: more text follows"},
        {" ]", "byte 2: a value is expected"},
        {"[[]", "ends before the value"},
        {"[1 2]", "byte 4: a comma"},
        {"[nulll]", "byte 2: a value is expected"},
        {"[1.]", "byte 2: the number is malformed"},
        {"{\"\\q\":1}", "byte 2: the string has a bad escape"},
        {"\"\\ud8\n0\\udc00\"", "byte 6: a control character"},
        {"\"\n\"", "byte 2: a control character"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refuses(json_to_msgpack, slice_text(CASES[i][0]), CASES[i][1]);
    assert_refuses(json_to_msgpack, LITERAL("1\0"), "bad JSON at byte");
}

TEST(json_nests_as_deep_as_a_tape) {
    char json[2 * TAPE_DEPTH_LIMIT + 3] = "", msgpack[TAPE_DEPTH_LIMIT];
    memset(json, '[', TAPE_DEPTH_LIMIT + 1);
    memset(json + TAPE_DEPTH_LIMIT + 1, ']', TAPE_DEPTH_LIMIT + 1);
    assert_refuses(json_to_msgpack, slice_text(json), "byte 33: the value is nested more than 32");
    json[2 * TAPE_DEPTH_LIMIT + 1] = '\0';
    memset(msgpack, 0x91, sizeof msgpack);
    msgpack[TAPE_DEPTH_LIMIT - 1] = '\x90';
    assert_both_ways(json + 1, slice_of(msgpack, sizeof msgpack));
}

static void pack_random_text(struct buffer **out) {
    uint8_t text[4 * 20];
    size_t size = 0;
    for (size_t count = test_random_below(20); count; count--) {
        ucs4_t c = (ucs4_t)test_random_below(test_random_below(2) ? 0x80 : 0x110000);
        int width = u8_uctomb(text + size, c, 4);
        size += width > 0 ? (size_t)width : 0;
    }
    pack_string(out, slice_of(text, size));
}

/* Any value that JSON holds as it is. */
static void pack_random(struct buffer **out, int depth) {
    struct tape_item bits = {.u64 = test_random()};
    size_t choice = test_random_below(depth ? 8 : 6), count = test_random_below(20);
    if (choice == 0) {
        (count % 2 ? pack_nil : pack_true)(out);
    } else if (choice == 1) {
        pack_uint64(out, bits.u64 >> test_random_below(64));
    } else if (choice == 2) {
        pack_int64(out, -1 - (int64_t)(bits.u64 >> 1 >> test_random_below(64)));
    } else if (choice == 3) {
        /* A whole float of up to 17 digits may come back as an integer. */
        bool kept = bits.number != trunc(bits.number) || fabs(bits.number) >= 1e17;
        pack_double(out, isfinite(bits.number) && kept ? bits.number : 0.5);
    } else if (choice < 6) {
        pack_random_text(out);
    } else {
        (choice == 6 ? pack_map : pack_array)(out, count);
        while (count--) {
            if (choice == 6)
                pack_random_text(out);
            pack_random(out, depth - 1);
        }
    }
}

TEST(json_round_trips_random_values) {
    for (int round = 0; round < 1000; round++) {
        struct buffer *msgpack = NULL, *json = NULL;
        pack_random(&msgpack, round % 5);
        assert_true(json_from_msgpack(&json, buffer_slice(msgpack), &(struct error){0}));
        assert_packs(test_text(&json), buffer_slice(msgpack));
        buffer_release(&msgpack);
        buffer_release(&json);
    }
}

TEST(json_refuses_a_text_cut_at_any_offset) {
    struct slice json = LITERAL("{\"é\\ud83d\\ude00\\\\\":[-1.5e+3,true,null,{\"\":\"\\\"\"}]}");
    for (size_t size = 0; size < json.size; size++)
        assert_refuses(json_to_msgpack, slice_of(json.bytes, size), "bad JSON");
}

TEST(json_counts_the_items_of_a_long_array) {
    struct buffer *json = NULL, *msgpack = NULL;
    pack_array(&msgpack, 70000);
    for (int i = 0; i < 70000; i++) {
        buffer_append(&json, i ? LITERAL(",[1]") : LITERAL("[[1]"));
        buffer_append(&msgpack, LITERAL("\x91\1"));
    }
    buffer_append(&json, LITERAL("]"));
    assert_both_ways(test_text(&json), buffer_slice(msgpack));
    buffer_release(&json);
    buffer_release(&msgpack);
}

TEST(json_agrees_with_the_c_library_on_long_decimals) {
    for (int round = 0; round < 5000; round++) {
        char text[80];
        snprintf(text, sizeof text, round % 2 ? "%.*e" : "%.*f", 1 + (int)test_random_below(30),
                 (double)test_random() / pow(10, (double)test_random_below(25)));
        struct buffer *msgpack = NULL;
        pack_double(&msgpack, strtod(text, NULL));
        assert_packs(text, buffer_slice(msgpack));
        buffer_release(&msgpack);
    }
}

/* No text grows more than "-0" does. The sizes lie on both sides of the largest small text. */
TEST(json_has_room_for_the_text_that_grows_most_and_gives_it_back) {
    size_t held = buffer_usage().held;
    for (size_t count = JSON_SMALL_SIZE / 3 - 2; count < JSON_SMALL_SIZE / 3 + 2; count++) {
        struct buffer *json = NULL, *msgpack = NULL;
        pack_array(&msgpack, count);
        for (size_t i = 0; i < count; i++) {
            buffer_append(&json, i ? LITERAL(",-0") : LITERAL("[-0"));
            pack_double(&msgpack, -0.0);
        }
        buffer_append(&json, LITERAL("]"));
        assert_true(buffer_size(json) + buffer_size(msgpack) + 66 <=
                    JSON_WORKSPACE(buffer_size(json)));
        assert_packs(test_text(&json), buffer_slice(msgpack));
        buffer_release(&json);
        buffer_release(&msgpack);
    }
    assert_int_equal(buffer_usage().held, held);
}

TEST(json_documents_find_a_member_after_nested_ones) {
    struct json_document json = json_open(LITERAL("{\"a\":{\"b\":[1,{}]},\"b\":2}"));
    assert_true(tape_number(tape_member(json.root, "b")) == 2);
    assert_true(tape_is(tape_member(tape_member(json.root, "a"), "b"), TAPE_ARRAY));
    assert_null(tape_member(tape_member(json.root, "b"), "b"));
    assert_null(tape_member(tape_member(json.root, "c"), "b"));
    json_close(&json);
    json = json_open(LITERAL("+OK"));
    assert_null(json.root);
    json_close(&json);
}
