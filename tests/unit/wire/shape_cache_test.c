#include "wire/shape_cache.h"

#include <stdlib.h>

#include "test.h"

/* The number of a map's shape, with one key made from `key`. */
static uint32_t see(struct shape_cache *shape_cache, unsigned key) {
    struct buffer *input = NULL;
    struct tape tape = {0};
    uint32_t number;
    buffer_printf(&input, "\x81\xa8%08u\1", key);
    assert_null(shape_cache_read(shape_cache, &tape, buffer_slice(input), &number));
    assert_int_equal(tape.count, 3);
    assert_slice_equal(tape_bytes(&tape.items[1]), slice_of(input->bytes + 2, 8));
    tape_release(&tape);
    buffer_release(&input);
    return number;
}

TEST(shape_cache_keeps_each_number_in_any_order_of_arrival) {
    struct shape_cache *shape_cache = memory_new(1, sizeof *shape_cache);
    for (unsigned key = 1; key <= SHAPE_CACHE_LIMIT; key++)
        for (int i = 1; i <= SHAPE_CACHE_HITS; i++)
            assert_int_equal(see(shape_cache, key), i < SHAPE_CACHE_HITS ? 0 : key);
    for (int i = 0; i < 5000; i++) {
        unsigned key = 1 + (unsigned)test_random_below(SHAPE_CACHE_LIMIT + 10);
        assert_int_equal(see(shape_cache, key), key <= SHAPE_CACHE_LIMIT ? key : 0);
    }
    assert_false(shape_cache_is_outdated(shape_cache));
    for (int i = 0; i < SHAPE_CACHE_REFUSALS + 2 * SHAPE_CACHE_HITS; i++)
        see(shape_cache, 0);
    assert_true(shape_cache_is_outdated(shape_cache));
    shape_cache_clear(shape_cache);
    assert_int_equal(see(shape_cache, 1), 0);
    free(shape_cache);
}

TEST(shape_cache_finds_a_frequent_shape_among_strangers) {
    struct shape_cache *shape_cache = memory_new(1, sizeof *shape_cache);
    for (unsigned key = 1; key < 5000; key++)
        see(shape_cache, key % 50 ? key : 0);
    assert_int_equal(shape_cache->count, 1);
    assert_int_equal(see(shape_cache, 0), 1);
    free(shape_cache);
}

TEST(shape_cache_learns_again_after_a_long_run_of_strangers) {
    struct shape_cache *shape_cache = memory_new(1, sizeof *shape_cache);
    for (unsigned key = 10; key < 9000; key++)
        assert_int_equal(see(shape_cache, key), 0);
    for (unsigned i = 0; i < 4000; i++)
        see(shape_cache, i % 4);
    for (unsigned key = 0; key < 4; key++)
        assert_int_not_equal(see(shape_cache, key), 0);
    free(shape_cache);
}

TEST(shape_cache_doubts_while_shapes_change_and_trusts_again) {
    struct shape_cache *shape_cache = memory_new(1, sizeof *shape_cache);
    for (unsigned key = 0; key < 200; key++)
        see(shape_cache, key < 100 ? 0 : key);
    assert_true(shape_cache->misses > 4);
    for (int i = 0; i < 10; i++)
        assert_int_equal(see(shape_cache, 0), 1);
    assert_int_equal(shape_cache->misses, 0);
    free(shape_cache);
}
