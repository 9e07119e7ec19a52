#include "wire/repertoire.h"

#include <stdlib.h>

#include "test.h"

/* The number of a map's shape, with one key made from `key`. */
static uint32_t see(struct repertoire *repertoire, unsigned key) {
    struct buffer *input = NULL;
    struct tape tape = {0};
    uint32_t number;
    buffer_printf(&input, "\x81\xa8%08u\1", key);
    assert_null(repertoire_read(repertoire, &tape, buffer_slice(input), &number));
    assert_int_equal(tape.count, 3);
    assert_slice_equal(tape_bytes(&tape.items[1]), slice_of(input->bytes + 2, 8));
    tape_release(&tape);
    buffer_release(&input);
    return number;
}

TEST(repertoire_keeps_each_number_in_any_order_of_arrival) {
    struct repertoire *repertoire = memory_new(1, sizeof *repertoire);
    for (unsigned key = 1; key <= REPERTOIRE_LIMIT; key++)
        for (int i = 1; i <= REPERTOIRE_SIGHTINGS; i++)
            assert_int_equal(see(repertoire, key), i < REPERTOIRE_SIGHTINGS ? 0 : key);
    for (int i = 0; i < 5000; i++) {
        unsigned key = 1 + (unsigned)test_random_below(REPERTOIRE_LIMIT + 10);
        assert_int_equal(see(repertoire, key), key <= REPERTOIRE_LIMIT ? key : 0);
    }
    assert_false(repertoire_is_outdated(repertoire));
    for (int i = 0; i < REPERTOIRE_REFUSALS + 2 * REPERTOIRE_SIGHTINGS; i++)
        see(repertoire, 0);
    assert_true(repertoire_is_outdated(repertoire));
    repertoire_clear(repertoire);
    assert_int_equal(see(repertoire, 1), 0);
    free(repertoire);
}

TEST(repertoire_finds_a_frequent_shape_among_strangers) {
    struct repertoire *repertoire = memory_new(1, sizeof *repertoire);
    for (unsigned key = 1; key < 5000; key++)
        see(repertoire, key % 50 ? key : 0);
    assert_int_equal(repertoire->count, 1);
    assert_int_equal(see(repertoire, 0), 1);
    free(repertoire);
}

TEST(repertoire_doubts_while_shapes_change_and_trusts_again) {
    struct repertoire *repertoire = memory_new(1, sizeof *repertoire);
    for (unsigned key = 0; key < 200; key++)
        see(repertoire, key < 100 ? 0 : key);
    assert_true(repertoire->doubt > 4);
    for (int i = 0; i < 10; i++)
        assert_int_equal(see(repertoire, 0), 1);
    assert_int_equal(repertoire->doubt, 0);
    free(repertoire);
}
