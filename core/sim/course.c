#include "sim/course.h"

#include "base/clock.h"
#include "sim/member.h"
#include "sim/pushes.h"
#include "sim/reports.h"

/* Before a storm's devices leave, so that their TLS tickets arrive, and again afterwards, so that
 * the gateway's work on the closes is not taken for the next storm's. */
enum { STORM_REST_MS = 200 };

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static struct gauge read_gauge(const struct fleet *fleet) {
    return gauge_read(fleet->plan->pids, fleet->plan->pid_count);
}

static uint64_t turn_to(struct course *course, course_phase *phase) {
    course->phase = phase;
    return 0;
}

static void dismiss_all(struct course *course) {
    for (uint64_t i = 0; i < course->started; i++)
        member_dismiss(course->fleet, &course->fleet->members[i]);
}

static uint64_t finish(struct course *course, uint64_t now) {
    struct fleet *fleet = course->fleet;
    struct tally *tally = fleet->tally;
    uint64_t next = pushes_turn(fleet, now, course->end_ns);
    if ((fleet->awaited || next != CLOCK_NEVER) && now < course->deadline_ns &&
        course->interrupts < 2)
        return least(next, course->deadline_ns);
    tally->window.ended = read_gauge(fleet);
    tally_error(tally, slice_text("pid_gone"), tally->window.ended.missing != 0);
    tally->stayed = fleet->online;
    pushes_close(fleet);
    dismiss_all(course);
    return turn_to(course, NULL);
}

/* Bursts at an interval are numbered through the fleet, round after round, and evenly spread. Each
 * is due on a whole millisecond, so that one wake-up serves many. */
static uint64_t burst_due_ns(const struct course *course) {
    const struct plan *plan = course->fleet->plan;
    return course->start_ns + course->scheduled * plan->interval_ms / plan->devices * NS_PER_MS;
}

/* Those that are due before the end, and not yet sent. */
static uint64_t bursts_left(const struct course *course) {
    const struct plan *plan = course->fleet->plan;
    if (plan->depth || !plan->interval_ms)
        return 0;
    uint64_t length_ms = (course->end_ns - course->start_ns) / NS_PER_MS;
    uint64_t count = (length_ms * plan->devices + plan->interval_ms - 1) / plan->interval_ms;
    return count - least(count, course->scheduled);
}

static uint64_t warm_ns(const struct course *course) {
    return least(course->start_ns + course->fleet->plan->warm_up_ms * NS_PER_MS, course->end_ns);
}

/* Opens the window once the warm-up is over. Returns when that is, or CLOCK_NEVER if it is open. */
static uint64_t open_window(struct course *course, uint64_t now) {
    struct fleet *fleet = course->fleet;
    if (course->measuring)
        return CLOCK_NEVER;
    if (now < warm_ns(course))
        return warm_ns(course);
    if (fleet->plan->warm_up_ms)
        memset(&fleet->tally->window, 0, sizeof fleet->tally->window);
    fleet->tally->window.began = read_gauge(fleet);
    course->measuring = true;
    return CLOCK_NEVER;
}

static void fill_to_depth(struct course *course) {
    struct fleet *fleet = course->fleet;
    for (uint64_t i = 0; fleet->plan->depth && fleet->reporting && i < course->started; i++)
        member_report(fleet, &fleet->members[i],
                      fleet->plan->depth - reports_awaited(&fleet->members[i]), clock_ns());
}

static course_phase report;

/* A closed loop comes to rest after its warm-up. Otherwise the window would count the replies that
 * are under way, without the work that has gone into them. */
static uint64_t come_to_rest(struct course *course, uint64_t now) {
    struct fleet *fleet = course->fleet;
    uint64_t deadline = warm_ns(course) + fleet->plan->timeout_ms * NS_PER_MS;
    fleet->reporting = false;
    if (fleet->awaited && now < deadline && !course->interrupts)
        return deadline;
    open_window(course, now);
    course->end_ns = now + fleet->plan->duration_ms * NS_PER_MS;
    fleet->reporting = course->end_ns > now && !course->interrupts;
    fill_to_depth(course);
    return turn_to(course, report);
}

static bool is_deserted(const struct fleet *fleet) {
    return !fleet->online && !(fleet->plan->reconnect && fleet->tally->join.joins.count);
}

static uint64_t report(struct course *course, uint64_t now) {
    struct fleet *fleet = course->fleet;
    const struct plan *plan = fleet->plan;
    if (course->interrupts || is_deserted(fleet))
        course->end_ns = least(course->end_ns, now);
    if (plan->depth && !course->measuring && now >= warm_ns(course))
        return turn_to(course, come_to_rest);
    uint64_t next = open_window(course, now);
    next = least(next, pushes_turn(fleet, now, course->end_ns));
    for (uint64_t left = least(bursts_left(course), FLEET_BATCH);
         left && burst_due_ns(course) <= now; left--, course->scheduled++)
        member_report(fleet, &fleet->members[course->scheduled % plan->devices], plan->burst,
                      burst_due_ns(course));
    uint64_t patience = plan->timeout_ms * NS_PER_MS;
    if (bursts_left(course) && now < course->end_ns + patience && course->interrupts < 2)
        return least(next, burst_due_ns(course));
    if (now < course->end_ns)
        return least(next, course->end_ns);
    tally_error(fleet->tally, slice_text("not_sent"), bursts_left(course) * plan->burst);
    fleet->reporting = false;
    fleet->tally->window.last_ns = clock_ns();
    course->deadline_ns = now + patience;
    return turn_to(course, finish);
}

static uint64_t begin_reports(struct course *course, uint64_t now) {
    struct fleet *fleet = course->fleet;
    const struct plan *plan = fleet->plan;
    course->start_ns = now;
    course->end_ns = now + (plan->warm_up_ms + plan->duration_ms) * NS_PER_MS;
    fleet->reporting = course->end_ns > now && !course->interrupts;
    open_window(course, now);
    pushes_open(fleet, now);
    fill_to_depth(course);
    return turn_to(course, report);
}

static course_phase begin_storm;

static uint64_t end_storm(struct course *course, uint64_t now) {
    if (now < course->rest_until_ns)
        return course->rest_until_ns;
    dismiss_all(course);
    course->rest_until_ns = clock_ns() + STORM_REST_MS * NS_PER_MS;
    return turn_to(course, begin_storm);
}

static uint64_t join_due_ns(const struct course *course) {
    const struct plan *plan = course->fleet->plan;
    if (course->started == plan->devices)
        return CLOCK_NEVER;
    uint64_t after_ms = plan->connect_rate ? course->started * 1000 / plan->connect_rate : 0;
    return course->fleet->tally->join.began.at_ns + after_ms * NS_PER_MS;
}

static uint64_t join(struct course *course, uint64_t now) {
    struct fleet *fleet = course->fleet;
    for (unsigned i = 0; i < FLEET_BATCH && join_due_ns(course) <= now; i++, course->started++)
        member_join(fleet, &fleet->members[course->started], join_due_ns(course));
    if ((course->started < fleet->plan->devices || fleet->joining) && !course->interrupts)
        return join_due_ns(course);
    fleet->tally->join.ended = read_gauge(fleet);
    if (course->storms == fleet->plan->storms || course->interrupts || !fleet->online)
        return turn_to(course, begin_reports);
    course->rest_until_ns = now + STORM_REST_MS * NS_PER_MS;
    return turn_to(course, end_storm);
}

static uint64_t begin_storm(struct course *course, uint64_t now) {
    if (now < course->rest_until_ns)
        return course->rest_until_ns;
    struct tally_join *tally = &course->fleet->tally->join;
    memset(tally, 0, sizeof *tally);
    tally->began = read_gauge(course->fleet);
    course->storms++;
    course->started = 0;
    return turn_to(course, join);
}

uint64_t course_begin(struct course *course, uint64_t now_ns) {
    (void)now_ns;
    course->fleet->tally->before = read_gauge(course->fleet);
    return turn_to(course, begin_storm);
}
