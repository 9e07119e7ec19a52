#include "io/loop.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "base/thread.h"

static _Thread_local const struct channel *own_inbox;

static void wake(struct loop *loop) {
    loop->woke_us = clock_us();
    loop->now = loop->woke_us / 1000;
    metric_set(METRIC_AWAKE_SINCE, loop->now);
}

static void on_woke(struct ev_loop *ev, ev_check *watcher, int events) {
    (void)events;
    wake(CONTAINER_OF(watcher, struct loop, woke));
    metric_observe(METRIC_LOOP_EVENTS, ev_pending_count(ev), 1);
}

static void on_busy(struct ev_loop *ev, ev_idle *watcher, int events) {
    (void)ev, (void)watcher, (void)events;
}

static void on_alarm(struct ev_loop *ev, ev_timer *watcher, int events) {
    (void)ev, (void)watcher, (void)events;
}

/* Runs a turn, and another for each batch of messages that comes before the next poll. */
static uint64_t take_turns(struct loop *loop) {
    for (loop->polled_us = loop->woke_us;; wake(loop)) {
        uint64_t next = loop->turn(loop), ended_us = clock_us(), busy = ended_us - loop->woke_us;
        metric_set(METRIC_AWAKE_SINCE, 0);
        metric_add(METRIC_BUSY, busy);
        metric_observe(METRIC_LOOP_LAG, busy, 1);
        if (loop->is_frozen) {
            if (next > loop->now)
                channel_await(loop->inbox, clock_earlier(next, CLOCK_NEVER / 2000) * 1000);
            continue;
        }
        uint64_t poll_us = loop->polled_us + loop->poll_interval_us;
        if (next <= loop->now || poll_us <= ended_us || !channel_await(loop->inbox, poll_us))
            return next;
    }
}

static void on_sleeping(struct ev_loop *ev, ev_prepare *watcher, int events) {
    (void)events;
    struct loop *loop = CONTAINER_OF(watcher, struct loop, sleeping);
    uint64_t next = take_turns(loop);
    if (next <= loop->now) {
        ev_idle_start(ev, &loop->busy);
        return;
    }
    ev_idle_stop(ev, &loop->busy);
    /* An alarm that is too early only costs a turn, so it is left alone. */
    if (next == CLOCK_NEVER || (ev_is_active(&loop->alarm) && loop->alarm_at <= next))
        return;
    ev_timer_stop(ev, &loop->alarm);
    ev_timer_set(&loop->alarm, (double)(next - loop->now) / 1000, 0);
    ev_timer_start(ev, &loop->alarm);
    loop->alarm_at = next;
}

void loop_init(struct loop *loop, struct channel *inbox, loop_turn *turn) {
    *loop = (struct loop){.now = clock_ms(), .inbox = inbox, .turn = turn, .name = "main"};
    loop->ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
    if (!loop->ev) {
        fprintf(stderr, "moongate: cannot make an event loop: %s\n", strerror(errno));
        _Exit(EXIT_FAILURE);
    }
    ev_check_init(&loop->woke, on_woke);
    ev_set_priority(&loop->woke, EV_MAXPRI);
    ev_check_start(loop->ev, &loop->woke);
    ev_prepare_init(&loop->sleeping, on_sleeping);
    ev_prepare_start(loop->ev, &loop->sleeping);
    ev_idle_init(&loop->busy, on_busy);
    ev_init(&loop->alarm, on_alarm);
    channel_attach(inbox, loop->ev);
}

void loop_close(struct loop *loop) {
    ev_loop_destroy(loop->ev);
}

void loop_run(struct loop *loop) {
    own_inbox = loop->inbox;
    metrics_join(loop->name);
    loop->woke_us = clock_us();
    ev_run(loop->ev, 0);
    metrics_leave();
}

const struct channel *loop_own_inbox(void) {
    return own_inbox;
}

uint64_t loop_step(struct loop *loop, uint64_t now) {
    ev_check_stop(loop->ev, &loop->woke);
    ev_prepare_stop(loop->ev, &loop->sleeping);
    loop->now = now;
    loop->woke_us = now * 1000;
    ev_run(loop->ev, EVRUN_NOWAIT);
    return loop->turn(loop);
}

static void *run_thread(void *loop) {
    loop_run(loop);
    return NULL;
}

bool loop_try_start(struct loop *loop, const char *name, struct error *error) {
    snprintf(loop->name, sizeof loop->name, "%s", name);
    return thread_try_start(&loop->thread, name, run_thread, loop, error);
}

void loop_start(struct loop *loop, const char *name) {
    struct error error;
    if (!loop_try_start(loop, name, &error))
        error_exit("%s", error.text);
}

void loop_join(struct loop *loop) {
    pthread_join(loop->thread, NULL);
}

void loop_stop(struct loop *loop) {
    loop->is_frozen = false;
    ev_break(loop->ev, EVBREAK_ALL);
}

void loop_set_timer(struct ev_loop *ev, ev_timer *timer, uint64_t ms) {
    ev_now_update(ev);
    ev_timer_stop(ev, timer);
    ev_timer_set(timer, (double)ms / 1000, 0);
    ev_timer_start(ev, timer);
}
