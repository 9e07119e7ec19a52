#include "sim/fleet.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sim/member.h"

/* A turn starts at most BATCH connections or reports, so that replies are read in between. */
enum { BATCH = 256, SPARE_DESCRIPTORS = 16 };
static const uint64_t MS = 1000000, SECOND = 1000000000;

struct run;

/* Does what is due, and returns when it is needed next: a time, or 0 for at once. */
typedef uint64_t phase(struct run *run, uint64_t now);

struct run {
    struct fleet fleet;
    phase *phase;
    uint64_t began_ns, stop_ns;
    uint64_t started,
        oldest; /* members that began to join, and the first that may still be at it */
    uint64_t duration_ms;
    unsigned signals;

    ev_prepare sleeping;
    ev_io alarm; /* a timerfd: libev's timers are late by up to a millisecond */
    uint64_t alarm_ns;
    ev_timer progress;
    uint64_t shown_ns, shown_replies;
    ev_signal interrupts[2];
};

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t finish(struct run *run, uint64_t now) {
    struct fleet *fleet = &run->fleet;
    uint64_t deadline = run->stop_ns + fleet->plan->timeout_ms * MS;
    if (fleet->awaited && now < deadline && run->signals < 2)
        return deadline;
    fleet->tally->run_ns = now - fleet->start_ns;
    ev_break(fleet->ev, EVBREAK_ALL);
    return CLOCK_NEVER;
}

/* The reports at an interval that fall within the duration. */
static uint64_t report_count(const struct run *run) {
    const struct fleet_plan *plan = run->fleet.plan;
    if (plan->depth || !plan->interval_ms || !run->fleet.tally->online)
        return 0;
    return (run->duration_ms * plan->devices + plan->interval_ms - 1) / plan->interval_ms;
}

static uint64_t report(struct run *run, uint64_t now) {
    struct fleet *fleet = &run->fleet;
    const struct fleet_plan *plan = fleet->plan;
    if (run->signals || !fleet->tally->online)
        run->duration_ms = least(run->duration_ms, (now - fleet->start_ns) / MS);
    uint64_t count = report_count(run), end = fleet->start_ns + run->duration_ms * MS;
    for (uint64_t last = least(count, fleet->scheduled + BATCH);
         fleet->scheduled < last && fleet_due_ns(fleet, fleet->scheduled) <= now;) {
        uint64_t number = fleet->scheduled++;
        member_report(fleet, &fleet->members[number % plan->devices],
                      (uint32_t)(number / plan->devices));
    }
    if (fleet->scheduled < count && now < end + plan->timeout_ms * MS && run->signals < 2)
        return fleet_due_ns(fleet, fleet->scheduled);
    if (now < end)
        return end;
    tally_error(fleet->tally, slice_text("not_sent"), count - least(count, fleet->scheduled));
    fleet->reporting = false;
    run->stop_ns = now;
    run->phase = finish;
    return 0;
}

static void begin_reports(struct run *run, uint64_t now) {
    struct fleet *fleet = &run->fleet;
    fleet->tally->join_ns = now - run->began_ns;
    fleet->start_ns = now;
    fleet->reporting = true;
    for (uint64_t i = 0; fleet->plan->depth && !run->signals && i < run->started; i++)
        member_fill(fleet, &fleet->members[i]);
    run->phase = report;
}

static uint64_t join_due_ns(const struct run *run) {
    const struct fleet_plan *plan = run->fleet.plan;
    return run->started < plan->devices
               ? run->began_ns + run->started * 1000 / plan->connect_rate * MS
               : CLOCK_NEVER;
}

/* Gives up on those whose time is over, and returns when the next one's is. */
static uint64_t expire_joins(struct run *run, uint64_t now) {
    for (; run->oldest < run->started; run->oldest++) {
        struct member *member = &run->fleet.members[run->oldest];
        if (member->state == MEMBER_OUT || member->state == MEMBER_IN)
            continue;
        uint64_t deadline = member->began_ns + run->fleet.plan->timeout_ms * MS;
        if (now < deadline && !run->signals)
            return deadline;
        member_leave(&run->fleet, member, run->signals ? NULL : "join_timeout");
    }
    return CLOCK_NEVER;
}

static uint64_t join(struct run *run, uint64_t now) {
    struct fleet *fleet = &run->fleet;
    for (unsigned i = 0; i < BATCH && join_due_ns(run) <= now; i++)
        member_join(fleet, &fleet->members[run->started++], now);
    uint64_t next = least(expire_joins(run, now), join_due_ns(run));
    if (next != CLOCK_NEVER && !run->signals)
        return next;
    begin_reports(run, now);
    return 0;
}

static void on_sleeping(struct ev_loop *ev, ev_prepare *watcher, int events) {
    (void)ev, (void)events;
    struct run *run = CONTAINER_OF(watcher, struct run, sleeping);
    uint64_t next;
    while (!(next = run->phase(run, clock_ns())))
        continue;
    if (next == run->alarm_ns || next == CLOCK_NEVER)
        return;
    struct itimerspec when = {.it_value = {(time_t)(next / SECOND), (long)(next % SECOND)}};
    timerfd_settime(run->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
    run->alarm_ns = next;
}

/* Setting the timer again clears it, so there is nothing to read. */
static void on_alarm(struct ev_loop *ev, ev_io *watcher, int events) {
    (void)ev, (void)events;
    CONTAINER_OF(watcher, struct run, alarm)->alarm_ns = 0;
}

static void on_interrupt(struct ev_loop *ev, ev_signal *watcher, int events) {
    (void)ev, (void)events;
    ((struct run *)watcher->data)->signals++;
}

static void on_progress(struct ev_loop *ev, ev_timer *watcher, int events) {
    (void)ev, (void)events;
    struct run *run = CONTAINER_OF(watcher, struct run, progress);
    const struct tally *tally = run->fleet.tally;
    uint64_t now = clock_ns();
    double rate =
        (double)(tally->replies - run->shown_replies) * 1e9 / (double)(now - run->shown_ns);
    bool in_place = isatty(STDERR_FILENO);
    fprintf(stderr,
            "%4" PRIu64 " s  %" PRIu64 "/%" PRIu64 " devices  %.0f replies/s  %" PRIu64
            " awaited  %" PRIu64 " errors%s",
            (now - run->began_ns + SECOND / 2) / SECOND, tally->online, tally->devices, rate,
            run->fleet.awaited, tally->errors, in_place ? "\33[K\r" : "\n");
    run->shown_ns = now;
    run->shown_replies = tally->replies;
}

static bool claim_descriptors(uint64_t devices, struct error *error) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (!setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}))
        limit.rlim_cur = limit.rlim_max;
    return devices + SPARE_DESCRIPTORS <= limit.rlim_cur ||
           error_set(error,
                     "%" PRIu64 " devices need more than the %" PRIu64
                     " descriptors allowed: raise "
                     "`ulimit -Hn`, or run several fleets with --first",
                     devices, (uint64_t)limit.rlim_cur);
}

static void play(struct run *run, int alarm) {
    static const int SIGNALS[] = {SIGINT, SIGTERM};
    struct ev_loop *ev = run->fleet.ev;
    ev_prepare_init(&run->sleeping, on_sleeping);
    ev_prepare_start(ev, &run->sleeping);
    ev_io_init(&run->alarm, on_alarm, alarm, EV_READ);
    ev_io_start(ev, &run->alarm);
    ev_timer_init(&run->progress, on_progress, 1, 1);
    ev_timer_start(ev, &run->progress);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        ev_signal_init(&run->interrupts[i], on_interrupt, SIGNALS[i]);
        run->interrupts[i].data = run;
        ev_signal_start(ev, &run->interrupts[i]);
    }
    run->began_ns = run->shown_ns = clock_ns();
    ev_run(ev, 0);

    if (isatty(STDERR_FILENO))
        fputs("\r\33[K", stderr);
    for (uint64_t i = 0; i < run->started; i++)
        member_leave(&run->fleet, &run->fleet.members[i], NULL);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        ev_signal_stop(ev, &run->interrupts[i]);
}

bool fleet_play(const struct fleet_plan *plan, struct tally *tally, struct error *error) {
    if (!claim_descriptors(plan->devices, error))
        return false;
    struct ev_loop *ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
    if (!ev)
        return error_set(error, "cannot make an event loop: %s", strerror(errno));
    int alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (alarm < 0) {
        error_set(error, "cannot make a timer: %s", strerror(errno));
        ev_loop_destroy(ev);
        return false;
    }
    struct run run = {
        .fleet = {plan, tally, ev, memory_new(plan->devices, sizeof(struct member)),
                  .sent_ns = memory_new(plan->devices * plan->depth + 1, sizeof(uint64_t))},
        .phase = join,
        .duration_ms = plan->duration_ms,
    };
    tally->devices = plan->devices;
    play(&run, alarm);
    free(run.fleet.members);
    free(run.fleet.sent_ns);
    ev_loop_destroy(ev);
    close(alarm);
    return true;
}
