/* A storm of connections needs memory that their later life does not, such as 47 KB for each
 * unfinished TLS handshake. The C library keeps what is freed, so the acceptor tells it when to
 * give that back to the kernel. Times are in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/clock.h"

enum {
    STORM_PERIOD_MS = 1000,
    STORM_LEAST = 200, /* connections in a period */
    /* Handshakes and logins outlast the accepts, so memory is given back at doubling intervals. */
    STORM_LAST_TRIM_MS = 32000,
};

struct heap_trimming {
    uint64_t period_end, trim_at; /* Each is 0 if there is none. */
    uint32_t accepted, peak;      /* in this period, and in the storm's busiest */
    uint32_t trim_interval;
};

/* Counts new connections, and returns whether to give memory back now. */
static inline bool heap_trimming_count(struct heap_trimming *trimming, uint32_t accepted,
                                       uint64_t now) {
    if (trimming->period_end && now >= trimming->period_end) {
        trimming->peak =
            MAX(trimming->peak, trimming->accepted >= STORM_LEAST ? trimming->accepted : 0);
        if (trimming->accepted < trimming->peak / 4)
            *trimming = (struct heap_trimming){.trim_at = now, .trim_interval = STORM_PERIOD_MS};
        trimming->period_end = trimming->accepted = 0;
    }
    trimming->accepted += accepted;
    if (!trimming->period_end && (accepted || trimming->peak))
        trimming->period_end = now + STORM_PERIOD_MS;
    if (!trimming->trim_at || now < trimming->trim_at)
        return false;
    trimming->trim_at =
        trimming->trim_interval > STORM_LAST_TRIM_MS ? 0 : now + trimming->trim_interval;
    trimming->trim_interval *= 2;
    return true;
}

/* Returns when to count again, even if no connection comes. */
static inline uint64_t heap_trimming_next(const struct heap_trimming *trimming) {
    return clock_earlier(trimming->period_end ? trimming->period_end : CLOCK_NEVER,
                         trimming->trim_at ? trimming->trim_at : CLOCK_NEVER);
}
