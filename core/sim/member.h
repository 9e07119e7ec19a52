/* One device of a fleet. */
#pragma once

#include <ev.h>

#include "sim/client.h"
#include "sim/fleet.h"

enum member_state { MEMBER_OUT, MEMBER_CONNECTING, MEMBER_LOGGING_IN, MEMBER_IN };

struct member {
    ev_io watcher;
    struct client client;
    uint64_t began_ns;
    uint32_t awaited; /* reports without a reply */
    enum member_state state;
};

/* What the members share. */
struct fleet {
    const struct fleet_plan *plan;
    struct tally *tally;
    struct ev_loop *ev;
    struct member *members;

    uint64_t awaited;
    uint64_t start_ns; /* of the reports */
    bool reporting;
    uint64_t scheduled; /* at an interval: the reports whose time has come */
    uint64_t *sent_ns;  /* with a depth: by member and sequence, and 0 once answered */
};

/* Reports at an interval are numbered through the fleet, round after round, and evenly spread.
 * Each is due on a whole millisecond, so that one wake-up serves many. */
static inline uint64_t fleet_due_ns(const struct fleet *fleet, uint64_t report) {
    return fleet->start_ns + report * fleet->plan->interval_ms / fleet->plan->devices * 1000000;
}

void member_join(struct fleet *fleet, struct member *member, uint64_t now_ns);

/* Sends the report of a round, if the member is in. */
void member_report(struct fleet *fleet, struct member *member, uint32_t round);

/* Sends the plan's `depth` of reports, if it is in. Each reply then brings the next. */
void member_fill(struct fleet *fleet, struct member *member);

/* Closes the connection, and counts the error `code` unless that is NULL. */
void member_leave(struct fleet *fleet, struct member *member, const char *code);
