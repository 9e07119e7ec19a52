#include "wire/tape.h"

#include <math.h>
#include <stdlib.h>

#include "test.h"
#include "wire/pack.h"

/* Reads from a block of the exact size, so that a sanitizer sees any read past the end. */
static const char *fault_in(struct slice input) {
    uint8_t *copy = memcpy(memory_new(input.size, 1), input.bytes, input.size);
    struct tape tape = {0};
    const char *fault = tape_read(&tape, slice_of(copy, input.size));
    assert_true(tape.count <= (input.size ? input.size : 1));
    tape_release(&tape);
    free(copy);
    return fault;
}

static struct tape_item scalar(struct slice input) {
    struct tape tape = {0};
    assert_null(tape_read(&tape, input));
    assert_int_equal(tape.count, 1);
    struct tape_item item = tape.items[0];
    tape_release(&tape);
    return item;
}

static void assert_number(struct slice input, double number) {
    assert_int_equal(scalar(input).kind, TAPE_NUMBER);
    assert_true(scalar(input).number == number);
}

/* An array with every msgpack format. */
static struct slice every_format(void) {
    return LITERAL("\xdc\0\x24\x01\xff\xc0\xc2\xc3\xcc\1\xcd\0\1\xce\0\0\0\1\xcf\0\0\0\0\0\0\0\1"
                   "\xd0\1\xd1\0\1\xd2\0\0\0\1\xd3\0\0\0\0\0\0\0\1\xca\0\0\0\0\xcb\0\0\0\0\0\0\0\0"
                   "\xa1x\xd9\1x\xda\0\1x\xdb\0\0\0\1x\xc4\1x\xc5\0\1x\xc6\0\0\0\1x"
                   "\xd4\1x\xd5\1xx\xd6\1xxxx\xd7\1xxxxxxxx\xd8\1xxxxxxxxxxxxxxxx"
                   "\xc7\0\1\xc8\0\1\1x\xc9\0\0\0\1\1x"
                   "\x91\1\xdd\0\0\0\1\1\x81\1\1\xde\0\1\1\1\xdf\0\0\0\1\1\1\x80");
}

TEST(tape_keeps_integers_exact) {
    assert_number(LITERAL("\xff"), -1);
    assert_number(LITERAL("\xce\xff\xff\xff\xff"), 4294967295.0);
    assert_number(LITERAL("\xd2\x80\0\0\0"), -2147483648.0);
    assert_number(LITERAL("\xca\x3f\xc0\0\0"), 1.5);
    assert_number(LITERAL("\xcf\0\x20\0\0\0\0\0\0"), 0x1p53);
    assert_number(LITERAL("\xd3\xff\xe0\0\0\0\0\0\0"), -0x1p53);

    struct tape_item above = scalar(LITERAL("\xd3\0\x20\0\0\0\0\0\1"));
    assert_int_equal(above.kind, TAPE_UINT);
    assert_int_equal(above.u64, TAPE_EXACT_LIMIT + 1);
    struct tape_item below = scalar(LITERAL("\xd3\xff\xdf\xff\xff\xff\xff\xff\xff"));
    assert_int_equal(below.kind, TAPE_INT);
    assert_true(below.i64 == -TAPE_EXACT_LIMIT - 1);
}

TEST(tape_reads_nil_and_ext) {
    assert_int_equal(scalar(LITERAL("")).kind, TAPE_NIL);
    struct tape_item ext = scalar(LITERAL("\xd5\xfehi"));
    assert_int_equal(ext.kind, TAPE_EXT);
    assert_true(ext.ext_type == -2);
    assert_slice_equal(tape_bytes(&ext), LITERAL("hi"));
}

TEST(tape_gives_every_nan_the_same_bits) {
    struct tape_item plain = {.number = NAN};
    assert_int_equal(scalar(LITERAL("\xcb\xff\xff\xff\xff\x12\x34\x56\x78")).u64, plain.u64);
    assert_int_equal(scalar(LITERAL("\xca\xff\xff\xff\xff")).u64, plain.u64);
}

TEST(tape_lists_a_container_before_what_it_holds) {
    static const uint8_t EXPECTED[][2] = {
        {TAPE_MAP, 2}, {TAPE_STR, 1},   {TAPE_ARRAY, 2}, {TAPE_NUMBER},   {TAPE_NUMBER},
        {TAPE_BIN, 1}, {TAPE_ARRAY, 3}, {TAPE_NUMBER},   {TAPE_ARRAY, 0}, {TAPE_BOOL},
    };
    struct tape tape = {0};
    assert_null(tape_read(&tape, every_format()));
    assert_null(tape_read(&tape, LITERAL("\x82\xa1k\x92\1\2\xc4\1k\x93\1\x90\xc3")));
    assert_int_equal(tape.count, COUNT_OF(EXPECTED));
    for (size_t i = 0; i < COUNT_OF(EXPECTED); i++) {
        assert_int_equal(tape.items[i].kind, EXPECTED[i][0]);
        assert_int_equal(tape.items[i].size, EXPECTED[i][1]);
    }
    tape_release(&tape);
}

TEST(tape_reads_long_runs_of_integers_exactly) {
    enum { MOST = 300 };
    struct tape tape = {0};
    struct buffer *input = NULL;
    for (int round = 0; round < 500; round++) {
        int64_t values[MOST];
        size_t count = test_random_below(MOST), bits = 1 + test_random_below(40);
        buffer_clear(input);
        pack_array(&input, count);
        for (size_t i = 0; i < count; i++) {
            values[i] = (int64_t)test_random() >> (63 - test_random_below(bits));
            (i % 7 || values[i] != (int32_t)values[i]) ? pack_int64(&input, values[i])
                                                       : pack_fix_int32(&input, (int32_t)values[i]);
        }
        assert_null(fault_in(buffer_slice(input)));
        assert_null(tape_read(&tape, buffer_slice(input)));
        assert_int_equal(tape.count, count + 1);
        for (size_t i = 0; i < count; i++)
            assert_true(tape.items[i + 1].kind == TAPE_NUMBER &&
                        tape.items[i + 1].number == (double)values[i]);
        if (count)
            assert_contains(fault_in(slice_of(input->bytes, input->end - 1)), "cut short");
    }
    buffer_release(&input);
    tape_release(&tape);
}

TEST(tape_reads_runs_of_one_width_with_other_items_among_them) {
    static const int64_t LOWEST[] = {-32, 0, 128, 256, 65536, -128, -32768, INT32_MIN};
    enum { MOST = 600 };
    struct tape tape = {0};
    struct buffer *input = NULL;
    for (int round = 0; round < 500; round++) {
        double values[MOST];
        size_t count = 1 + test_random_below(MOST), gap = 1 + test_random_below(100);
        int64_t usual = LOWEST[test_random_below(COUNT_OF(LOWEST))];
        buffer_clear(input);
        pack_array(&input, count);
        for (size_t i = 0; i < count; i++) {
            int64_t lowest = test_random_below(gap) ? usual : LOWEST[i % COUNT_OF(LOWEST)];
            values[i] = (double)(lowest + (int64_t)test_random_below(90));
            values[i] += test_random_below(MOST) ? 0 : 0.5;
            pack_number(&input, values[i]);
        }
        assert_null(tape_read(&tape, buffer_slice(input)));
        assert_int_equal(tape.count, count + 1);
        for (size_t i = 0; i < count; i++)
            assert_true(tape_is(&tape.items[i + 1], TAPE_NUMBER) &&
                        tape.items[i + 1].number == values[i]);
        assert_contains(fault_in(slice_of(input->bytes, input->end - 1)), "cut short");
    }
    buffer_release(&input);
    tape_release(&tape);
}

TEST(tape_spends_nothing_on_a_claimed_count) {
    const struct slice CLAIMS[] = {
        LITERAL("\xdd\xff\xff\xff\xff"),   LITERAL("\xdf\xff\xff\xff\xff"),
        LITERAL("\xdf\x80\0\0\0\1\1"),     LITERAL("\xdb\xff\xff\xff\xffx"),
        LITERAL("\xc6\xff\xff\xff\xffx"),  LITERAL("\xc9\xff\xff\xff\xff\1x"),
        LITERAL("\x93\x93\x93\x93\x93\1"),
    };
    size_t held = buffer_usage().held;
    for (size_t i = 0; i < COUNT_OF(CLAIMS); i++) {
        struct tape tape = {0};
        assert_contains(tape_read(&tape, CLAIMS[i]), "cut short");
        assert_true(buffer_usage().held - held <= 256);
        tape_release(&tape);
    }
}

TEST(tape_limits_depth) {
    for (int depth = TAPE_DEPTH_LIMIT; depth <= TAPE_DEPTH_LIMIT + 1; depth++) {
        struct buffer *input = NULL;
        for (int i = 0; i < depth; i++)
            buffer_append(&input, i % 2 ? LITERAL("\x81\1") : LITERAL("\x91"));
        pack_nil(&input);
        if (depth == TAPE_DEPTH_LIMIT)
            assert_null(fault_in(buffer_slice(input)));
        else
            assert_contains(fault_in(buffer_slice(input)), "nested more than 32 deep");
        buffer_release(&input);
    }
}

TEST(tape_refuses_a_value_cut_at_any_offset) {
    struct slice whole = every_format();
    assert_null(fault_in(whole));
    for (size_t size = 1; size < whole.size; size++)
        assert_contains(fault_in(slice_of(whole.bytes, size)), "cut short");
}

TEST(tape_names_other_faults) {
    assert_contains(fault_in(LITERAL("\1\1")), "bytes follow");
    assert_contains(fault_in(LITERAL("\x91\xc1")), "0xc1");
    assert_contains(fault_in(LITERAL("\x81\xca\x7f\xc0\0\0\1")), "NaN as a key");
}

TEST(tape_stays_within_damaged_input) {
    struct buffer *input = NULL;
    int refused = 0, rounds = 5000;
    for (int round = 0; round < rounds; round++) {
        buffer_clear(input);
        buffer_append(&input, every_format());
        for (int i = 0; i <= round % 3; i++) {
            size_t at = test_random_below(input->end);
            input->bytes[at] = (uint8_t)test_random();
        }
        refused += fault_in(buffer_slice(input)) != NULL;
    }
    assert_in_range(refused, 1, rounds - 1);
    buffer_release(&input);
}

TEST(tape_gives_empty_strings_a_pointer) {
    struct tape tape = {0};
    assert_null(tape_read(&tape, LITERAL("\xa0")));
    assert_non_null(tape.items->bytes);
    assert_null(tape_read(&tape, LITERAL("\xc4\0")));
    assert_non_null(tape.items->bytes);
    tape_release(&tape);
}
