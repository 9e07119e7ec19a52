#include "sim/tally.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"

static const struct {
    const char *name;
    double share;
} PERCENTILES[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}};

/* A bucket is a value's leading bits, and how many were cut off after them. */
static size_t bucket_of(uint64_t value) {
    int cut = 63 - TALLY_PRECISION - __builtin_clzll(value | 1 << TALLY_PRECISION);
    return ((size_t)cut << TALLY_PRECISION) + (value >> cut);
}

static uint64_t top_of(size_t bucket) {
    size_t cut = bucket >> TALLY_PRECISION ? (bucket >> TALLY_PRECISION) - 1 : 0;
    return ((bucket - (cut << TALLY_PRECISION) + 1) << cut) - 1;
}

void tally_reply(struct tally *tally, uint64_t latency_us) {
    tally->replies++;
    tally->latencies[bucket_of(latency_us)]++;
    if (latency_us > tally->slowest_us)
        tally->slowest_us = latency_us;
}

void tally_error(struct tally *tally, struct slice code, uint64_t count) {
    if (!count)
        return;
    /* A script chose the code, and it goes to a terminal or into JSON. */
    char name[TALLY_CODE_LIMIT + 1] = "?";
    for (size_t i = 0; i < code.size && i < TALLY_CODE_LIMIT; i++) {
        uint8_t byte = code.bytes[i];
        name[i] = (char)(isprint(byte) && byte != '"' && byte != '\\' ? byte : '?');
    }
    size_t i = 0;
    while (i < TALLY_CODES - 1 && tally->by_code[i].count &&
           strcmp(tally->by_code[i].code, name) != 0)
        i++;
    memcpy(tally->by_code[i].code, i < TALLY_CODES - 1 ? name : (char[sizeof name]){"other"},
           sizeof name);
    tally->by_code[i].count += count;
    tally->errors += count;
}

uint64_t tally_percentile(const struct tally *tally, double share) {
    uint64_t rank = (uint64_t)ceil(share * (double)tally->replies), seen = 0;
    size_t bucket = 0;
    while ((seen += tally->latencies[bucket]) < rank)
        bucket++;
    return top_of(bucket) < tally->slowest_us ? top_of(bucket) : tally->slowest_us;
}

static double seconds(uint64_t ns) {
    return (double)ns / 1e9;
}

static double reply_rate(const struct tally *tally) {
    return tally->run_ns ? (double)tally->replies / seconds(tally->run_ns) : 0;
}

static double percentile_ms(const struct tally *tally, size_t i) {
    return (double)tally_percentile(tally, PERCENTILES[i].share) / 1000;
}

void tally_write_text(const struct tally *tally, struct buffer **out) {
    buffer_printf(out,
                  "devices   %" PRIu64 " of %" PRIu64 " joined in %.2f s, %" PRIu64 " stayed\n",
                  tally->joined, tally->devices, seconds(tally->join_ns), tally->online);
    buffer_printf(out, "reports   %" PRIu64 " sent in %.2f s\n", tally->reports,
                  seconds(tally->run_ns));
    buffer_printf(out, "replies   %" PRIu64 ", %.0f a second\n", tally->replies, reply_rate(tally));
    for (size_t i = 0; tally->replies && i < COUNT_OF(PERCENTILES); i++)
        buffer_printf(out, "%s%s %.3f%s", i ? ", " : "latency   ", PERCENTILES[i].name,
                      percentile_ms(tally, i), i + 1 < COUNT_OF(PERCENTILES) ? "" : " ms\n");
    buffer_printf(out, "received  %" PRIu64 " requests, %" PRIu64 " notifications\n",
                  tally->requests, tally->notifications);
    buffer_printf(out, "errors    %" PRIu64 "\n", tally->errors);
    for (size_t i = 0; i < TALLY_CODES && tally->by_code[i].count; i++)
        buffer_printf(out, "          %" PRIu64 " %s\n", tally->by_code[i].count,
                      tally->by_code[i].code);
}

void tally_write_json(const struct tally *tally, struct buffer **out) {
    buffer_printf(out,
                  "{\"devices\":%" PRIu64 ",\"joined\":%" PRIu64 ",\"stayed\":%" PRIu64
                  ",\"join_seconds\":%.3f,\"seconds\":%.3f,\"reports\":%" PRIu64
                  ",\"replies\":%" PRIu64 ",\"replies_per_second\":%.1f,\"requests\":%" PRIu64
                  ",\"notifications\":%" PRIu64 ",\"latency_ms\":{",
                  tally->devices, tally->joined, tally->online, seconds(tally->join_ns),
                  seconds(tally->run_ns), tally->reports, tally->replies, reply_rate(tally),
                  tally->requests, tally->notifications);
    for (size_t i = 0; tally->replies && i < COUNT_OF(PERCENTILES); i++)
        buffer_printf(out, "%s\"%s\":%.3f", i ? "," : "", PERCENTILES[i].name,
                      percentile_ms(tally, i));
    buffer_printf(out, "},\"errors\":{");
    for (size_t i = 0; i < TALLY_CODES && tally->by_code[i].count; i++)
        buffer_printf(out, "%s\"%s\":%" PRIu64, i ? "," : "", tally->by_code[i].code,
                      tally->by_code[i].count);
    buffer_printf(out, "}}\n");
}
