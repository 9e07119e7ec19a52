/* What a fleet has seen. A zeroed tally is empty. */
#pragma once

#include "base/slice.h"
#include "sim/gauge.h"
#include "sim/latencies.h"

enum { TALLY_CODES = 32, TALLY_CODE_LIMIT = 47 };

/* Starts over with each storm. */
struct tally_join {
    struct gauge began, ended;
    struct latencies joins;
    uint64_t handshakes, resumed;
    const char *tls_version, *cipher;
};

/* Starts over after the warm-up. */
struct tally_window {
    struct gauge began, ended;
    uint64_t last_ns; /* the end of the duration, or of the last reply or push if that is later */
    uint64_t reports;
    struct latencies replies;         /* those that are errors count only as errors */
    uint64_t requests, notifications; /* from the gateway */
    uint64_t drops, goaways, retries, rejoins, lost, refused, missed;
    uint64_t slow_replies;
    uint64_t calls;
    struct latencies pushes, deliveries;
};

struct tally {
    struct gauge before;
    struct tally_join join;
    struct tally_window window;
    uint64_t stayed, slow_closed;

    uint64_t errors;
    struct {
        char code[TALLY_CODE_LIMIT + 1];
        uint64_t count;
    } by_code[TALLY_CODES];
};

/* Once the table is full, a new code counts as "other". */
void tally_error(struct tally *tally, struct slice code, uint64_t count);
