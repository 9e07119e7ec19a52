#include "sim/latencies.h"

#include <math.h>

static uint64_t top_of(size_t bucket) {
    size_t cut = bucket >> LATENCY_PRECISION ? (bucket >> LATENCY_PRECISION) - 1 : 0;
    return ((bucket - (cut << LATENCY_PRECISION) + 1) << cut) - 1;
}

uint64_t latencies_percentile(const struct latencies *latencies, double share) {
    uint64_t rank = (uint64_t)ceil(share * (double)latencies->count), seen = 0;
    size_t bucket = 0;
    while ((seen += latencies->buckets[bucket]) < rank)
        bucket++;
    return top_of(bucket) < latencies->slowest ? top_of(bucket) : latencies->slowest;
}
