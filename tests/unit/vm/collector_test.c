#include "vm/collector.h"

#include "test.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* The slack after some cycles that cost `cycle_us` each, at `rate` bytes of garbage a millisecond.
 */
static size_t settle(size_t slack, size_t live, uint64_t cycle_us, uint64_t rate) {
    for (int i = 0; i < 8; i++)
        slack = collector_slack(slack, live, cycle_us, slack * 1000 / rate);
    return slack;
}

TEST(collector_slack_follows_the_rate_of_garbage) {
    size_t live = (size_t)16 * MIB, slack = settle(0, live, 4000, 16000);
    assert_in_range(slack, 2040000, 2056000); /* 4 ms in each 128 */
    assert_in_range(settle(slack, live, 4000, 32000), 2 * 2040000, 2 * 2056000);
    assert_int_equal(settle(slack, live, 4000, 1000000), live / 2);
    assert_int_equal(settle(slack, live, 4000, 1), live / 16);
}

TEST(collector_slack_of_a_small_heap_has_bounds_of_its_own) {
    assert_int_equal(settle(0, MIB, 200, 1000000), 4 * MIB);
    assert_int_equal(settle(MIB, MIB, 200, 1), 256 * KIB);
    assert_int_equal(collector_slack(MIB, MIB, 1, 0), 4 * MIB);
}
