#include "sim/tally.h"

#include <stdio.h>
#include <stdlib.h>

#include "test.h"

TEST(tally_percentiles_are_at_most_one_percent_high) {
    enum { COUNT = 1024 };
    for (unsigned shift = 0; shift < 50; shift += 7) {
        struct tally *tally = memory_new(1, sizeof *tally);
        uint64_t sorted[COUNT], value = 0;
        for (size_t i = 0; i < COUNT; i++) {
            sorted[i] = value += test_random_below((size_t)2 << shift);
            tally_reply(tally, value);
        }
        for (size_t i = 0; i < COUNT; i++)
            assert_in_range(tally_percentile(tally, (double)(i + 1) / COUNT), sorted[i],
                            sorted[i] + sorted[i] / 100);
        assert_int_equal(tally_percentile(tally, 1), value);
        free(tally);
    }
}

TEST(tally_keeps_counting_when_its_codes_are_used_up) {
    struct tally *tally = memory_new(1, sizeof *tally);
    for (int i = 0; i < 200; i++) {
        char code[16];
        snprintf(code, sizeof code, "e%d", i % 100);
        tally_error(tally, slice_text(code), 1);
    }
    struct buffer *json = NULL;
    tally_write_json(tally, &json);
    assert_contains(test_text(&json), "\"errors\":{\"e0\":2,");
    assert_contains(test_text(&json), "\"e30\":2,\"other\":138}}");
    buffer_release(&json);
    free(tally);
}
