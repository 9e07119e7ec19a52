/* What a fleet has seen, and the report of it. A zeroed tally is empty. */
#pragma once

#include "base/buffer.h"

enum { TALLY_CODES = 32, TALLY_CODE_LIMIT = 47 };

/* Each doubling of a latency has 2^7 buckets, so a percentile is at most 1% too high. */
enum { TALLY_PRECISION = 7, TALLY_BUCKETS = (64 - TALLY_PRECISION + 1) << TALLY_PRECISION };

struct tally {
    uint64_t devices, joined, online;
    uint64_t reports, replies;        /* replies that are errors count only as errors */
    uint64_t requests, notifications; /* from the gateway */
    uint64_t join_ns, run_ns;

    uint64_t errors;
    struct {
        char code[TALLY_CODE_LIMIT + 1];
        uint64_t count;
    } by_code[TALLY_CODES];

    uint64_t slowest_us, latencies[TALLY_BUCKETS];
};

void tally_reply(struct tally *tally, uint64_t latency_us);

/* Once the table is full, a new code counts as "other". */
void tally_error(struct tally *tally, struct slice code, uint64_t count);

/* The latency that this share of the replies kept to, in microseconds; 0 if there are none. */
uint64_t tally_percentile(const struct tally *tally, double share);

void tally_write_text(const struct tally *tally, struct buffer **out);
void tally_write_json(const struct tally *tally, struct buffer **out);
