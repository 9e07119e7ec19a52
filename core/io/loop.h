/* An event loop. Its owner works in a callback, the turn, which runs after the ready watchers and
 * before the loop sleeps. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "io/channel.h"

enum { LOOP_AGAIN = 0 };

struct loop;

/* Returns when the next turn is needed at the latest: a time, LOOP_AGAIN or CLOCK_NEVER. */
typedef uint64_t loop_turn(struct loop *loop);

struct loop {
    struct ev_loop *ev;
    uint64_t now; /* milliseconds, read when the loop woke */
    uint64_t woke_us, polled_us;
    /* The least time between two polls, for a turn to set. The inbox is served meanwhile. */
    uint32_t poll_interval_us;
    bool is_frozen; /* Only the inbox is served: no watcher runs until a turn clears this. */
    struct channel *inbox;
    loop_turn *turn;
    pthread_t thread;
    char name[16];

    ev_check woke;
    ev_prepare sleeping;
    ev_idle busy;
    ev_timer alarm;
    uint64_t alarm_at;
};

void loop_init(struct loop *loop, struct channel *inbox, loop_turn *turn);
void loop_close(struct loop *loop);

/* Runs on this thread until `loop_stop`. */
void loop_run(struct loop *loop);

/* The inbox of the loop that this thread runs, or NULL. */
const struct channel *loop_own_inbox(void);

/* For the test kit: runs the ready watchers and one turn at the time `now`, and returns the turn's
 * result. */
uint64_t loop_step(struct loop *loop, uint64_t now);

/* Runs on a new thread. If the system refuses one, the first of these ends the process. */
void loop_start(struct loop *loop, const char *name);
bool loop_try_start(struct loop *loop, const char *name, struct error *error);
void loop_join(struct loop *loop);

/* Only the loop's own thread may call it. */
void loop_stop(struct loop *loop);

/* Starts or moves a timer. The time counts from now, not from when the loop woke. */
void loop_set_timer(struct ev_loop *ev, ev_timer *timer, uint64_t ms);
