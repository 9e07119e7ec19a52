/* Waking two threads for each report costs more than handling it, so under load a reactor lets
 * input collect before it polls. That would slow a peer that waits for each answer, so one such
 * peer turns batching off.
 *
 * While most of the input is stored, its answers wait for a shared commit anyway. Then the reactor
 * follows the commits: it polls only once for each. Times are in microseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bus/to_store.h"

enum {
    /* An input waits for half of this on average, which keeps its answer within a millisecond. */
    BATCHING_INTERVAL_US = 900,
    /* Batching begins at this many inputs in a window: three or four for each interval. */
    BATCHING_WINDOW_US = 10000,
    BATCHING_CROWD = 40,
    /* An exchange that is slower than this loses at most a fiftieth to an interval. */
    BATCHING_PROMPT_US = 50000,
    /* This many prompt inputs in a row show that a peer waits. A login takes fewer. */
    BATCHING_STREAK = 3,
    /* From this many inputs in a window, their events are worth a shared commit. */
    BATCHING_COMMIT_CROWD = 4,
    /* The stored share of the input is judged in periods of this length. */
    BATCHING_PERIOD_US = 100000,
    /* The time between the commits that a reactor follows. With few inputs in a period, a commit
     * costs as much as all of its reports, so they wait longer. The median stays under 10 ms. */
    BATCHING_COMMIT_US = SHARED_COMMIT_MS * 1000,
    BATCHING_SPARSE_COMMIT_US = 15000,
    BATCHING_PERIOD_LEAST = BATCHING_COMMIT_CROWD * BATCHING_PERIOD_US / BATCHING_WINDOW_US,
    BATCHING_PERIOD_SPARSE = 600,
    /* More inputs than this in a period would wait too long for each other. */
    BATCHING_PERIOD_MOST = 2000,
};

struct batching {
    uint64_t window_end, crowded_until, hurried_until, shares_commits_until;
    uint64_t period_end, mostly_stored_until, follows_from;
    uint32_t inputs;                   /* in the window */
    uint32_t period_inputs, published; /* in the period */
    bool is_sparse;
};

/* A socket will soon need the reactor again, so it does not follow the commits for a while. */
static inline void batching_pause_following(struct batching *batching, uint64_t now) {
    batching->follows_from = now + BATCHING_PROMPT_US;
}

/* Somebody waits for input, so none is held back for a while. */
static inline void batching_hurry(struct batching *batching, uint64_t now) {
    batching->hurried_until = batching->follows_from = now + BATCHING_PROMPT_US;
}

static inline void batching_end_period(struct batching *batching, uint64_t now) {
    uint32_t inputs = batching->period_inputs;
    bool mostly_stored = batching->published >= inputs - inputs / 4 &&
                         inputs >= BATCHING_PERIOD_LEAST && inputs <= BATCHING_PERIOD_MOST;
    uint64_t until = batching->period_end + BATCHING_PERIOD_US + BATCHING_SPARSE_COMMIT_US;
    batching->mostly_stored_until = mostly_stored ? until : 0;
    batching->is_sparse = inputs < BATCHING_PERIOD_SPARSE;
    batching->period_end = now + BATCHING_PERIOD_US;
    batching->period_inputs = batching->published = 0;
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
    if (now >= batching->period_end)
        batching_end_period(batching, now);
    batching->period_inputs++;
    if (now >= batching->window_end) {
        batching->window_end = now + BATCHING_WINDOW_US;
        batching->inputs = 0;
    }
    if (++batching->inputs == BATCHING_COMMIT_CROWD)
        batching->shares_commits_until = batching->window_end + BATCHING_PROMPT_US;
    if (batching->inputs == BATCHING_CROWD)
        batching->crowded_until = batching->window_end + BATCHING_WINDOW_US;
}

static inline bool batching_follows_commits(const struct batching *batching, uint64_t now) {
    return now < batching->mostly_stored_until && now >= batching->follows_from;
}

/* Returns the least time from a poll at `now` to the next. */
static inline uint32_t batching_interval(const struct batching *batching, uint64_t now) {
    if (batching_follows_commits(batching, now)) {
        uint32_t interval = batching->is_sparse ? BATCHING_SPARSE_COMMIT_US : BATCHING_COMMIT_US;
        return (uint32_t)(interval - now % interval);
    }
    bool batches = now < batching->crowded_until && now >= batching->hurried_until;
    return batches ? BATCHING_INTERVAL_US : 0;
}

/* Whether the input that was just counted is one of many from devices that report now and then,
 * and has yet to wait for a shared commit. */
static inline bool batching_is_scattered(const struct batching *batching, uint8_t streak,
                                         uint64_t now) {
    return !streak && now < batching->shares_commits_until &&
           !batching_follows_commits(batching, now);
}
