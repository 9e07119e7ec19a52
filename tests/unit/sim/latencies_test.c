#include "sim/latencies.h"

#include <stdlib.h>

#include "test.h"

TEST(latencies_percentiles_are_at_most_one_percent_high) {
    enum { COUNT = 1024 };
    for (unsigned shift = 0; shift < 50; shift += 7) {
        struct latencies *latencies = memory_new(1, sizeof *latencies);
        uint64_t sorted[COUNT], value = 0;
        for (size_t i = 0; i < COUNT; i++) {
            sorted[i] = value += test_random_below((size_t)2 << shift);
            latencies_add(latencies, value);
        }
        for (size_t i = 0; i < COUNT; i++)
            assert_in_range(latencies_percentile(latencies, (double)(i + 1) / COUNT), sorted[i],
                            sorted[i] + sorted[i] / 100);
        assert_int_equal(latencies_percentile(latencies, 1), value);
        free(latencies);
    }
}
