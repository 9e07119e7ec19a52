/* When a reactor lets input collect before it polls. A fleet's reports come one by one, and waking
 * two threads for each costs more than handling it. But a peer that waits for each answer before it
 * goes on would be slowed by every wait of ours, so one such peer turns batching off.
 *
 * Time is an argument, in microseconds. A zeroed struct is a quiet reactor's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    BATCHING_INTERVAL_US = 500,
    /* Batching begins at this many inputs in a window: two for each interval. */
    BATCHING_WINDOW_US = 10000,
    BATCHING_CROWD = 2 * BATCHING_WINDOW_US / BATCHING_INTERVAL_US,
    /* An exchange that is slower than this loses at most a hundredth to an interval. */
    BATCHING_PROMPT_US = 100 * BATCHING_INTERVAL_US,
    /* Prompt inputs in a row that show a peer to be waiting. A login takes fewer. */
    BATCHING_STREAK = 3,
};

struct batching {
    uint64_t window_end, crowded_until, hurried_until;
    uint32_t inputs; /* in this window */
};

/* Somebody waits for input, so none is held back for a while. */
static inline void batching_hurry(struct batching *batching, uint64_t now) {
    batching->hurried_until = now + BATCHING_PROMPT_US;
}

/* Counts an input from a connection that had been `silent` that long in both directions. `streak`
 * is kept with the connection, and starts at 0. */
static inline void batching_count(struct batching *batching, uint8_t *streak, uint64_t silent,
                                  uint64_t now) {
    if (silent < BATCHING_PROMPT_US) {
        if (*streak == BATCHING_STREAK || ++*streak == BATCHING_STREAK)
            batching_hurry(batching, now);
        return;
    }
    *streak = 0;
    if (now >= batching->window_end) {
        batching->window_end = now + BATCHING_WINDOW_US;
        batching->inputs = 0;
    }
    if (++batching->inputs == BATCHING_CROWD)
        batching->crowded_until = batching->window_end + BATCHING_WINDOW_US;
}

/* The least time from one poll to the next. */
static inline uint32_t batching_interval(const struct batching *batching, uint64_t now) {
    bool batches = now < batching->crowded_until && now >= batching->hurried_until;
    return batches ? BATCHING_INTERVAL_US : 0;
}
