#include "reactor/heap_trimming.h"

#include "test.h"

/* Connections come at this rate for that long. Returns how often the heap is trimmed. */
static int trims(struct heap_trimming *trimming, uint64_t *now, uint32_t rate, uint64_t seconds) {
    int count = 0;
    for (uint64_t end = *now + seconds * 1000; *now < end; *now += 100)
        if (rate || *now >= heap_trimming_next(trimming))
            count += heap_trimming_count(trimming, rate / 10, *now);
    return count;
}

TEST(heap_trimming_follows_the_end_of_each_storm) {
    struct heap_trimming trimming = {0};
    uint64_t now = 1000;
    assert_int_equal(trims(&trimming, &now, 100, 60) + trims(&trimming, &now, 0, 60), 0);
    for (uint32_t rate_after = 0; rate_after <= 50; rate_after += 50) {
        assert_int_equal(trims(&trimming, &now, 5000, 60), 0);
        assert_in_range(trims(&trimming, &now, rate_after, 3), 1, 2);
        assert_in_range(trims(&trimming, &now, rate_after, 100), 5, 6);
    }
    assert_int_equal(trims(&trimming, &now, 0, 60), 0);
    assert_int_equal(heap_trimming_next(&trimming), CLOCK_NEVER);
}
