#include "reactor/accept_batching.h"

#include "test.h"

enum { SECOND = 1000000, TEN_SECONDS = 10 * SECOND };

/* Connections come at random times, on average `gap` apart. Returns how many a poll finds. */
static uint64_t batch_size(struct accept_batching *batching, uint64_t *now, uint32_t gap) {
    uint64_t polls = 0, total = 0, next = *now;
    for (uint64_t end = *now + TEN_SECONDS; *now < end; polls++) {
        *now = MAX(*now + batching->interval, next);
        uint32_t count = 0;
        for (; next <= *now; count++)
            next += 1 + test_random_below(2 * gap);
        accept_batching_count(batching, count, *now);
        assert_in_range(batching->interval, 0, ACCEPT_INTERVAL_LIMIT_US);
        total += count;
    }
    return total / polls;
}

TEST(accept_batching_follows_the_rate_of_a_storm) {
    struct accept_batching batching = {0};
    uint64_t now = SECOND;
    assert_in_range(batch_size(&batching, &now, 500), 3, 10);
    assert_in_range(batch_size(&batching, &now, 20), ACCEPT_BATCH / 4, ACCEPT_BATCH_LIMIT);
    assert_int_equal(batch_size(&batching, &now, 20000), 1);
    assert_int_equal(batching.interval, 0);
}

TEST(accept_batching_hardly_slows_a_client_that_waits_for_each_connection) {
    for (uint64_t gap = 20; gap < ACCEPT_WINDOW_US; gap += 1 + test_random_below(gap)) {
        struct accept_batching batching = {0};
        uint64_t count = 0;
        for (uint64_t now = 0; now < TEN_SECONDS; now += MAX(gap, batching.interval), count++)
            accept_batching_count(&batching, 1, now);
        assert_true(count >= TEN_SECONDS / gap * 98 / 100);
    }
}
