/* The events that a sink has read and not yet delivered, and which of them go next. No I/O.
 *
 * Order. A round holds only a device's oldest event, so that no answer, and no lack of one, lets a
 * later event pass it. Once all are taken, a driver may extend the round by the same devices' next
 * events. A receiver that takes a round whole or not at all gets them as they come.
 *
 * Refusals. A receiver that is set up wrongly refuses good events too, so one refusal proves
 * nothing. It starts a trial: an empty round, the doubted event alone, and then later events one at
 * a time as witnesses. Only when one of those is taken, and the doubted one is refused again after
 * that, is it set aside. */
#pragma once

#include "config/config.h"
#include "sink/parcel.h"

enum { ROUND_LIMIT = CONFIG_BATCH_LIMIT };

/* What is sent at once, and answered before anything else is sent. */
struct round {
    size_t count;   /* may be 0 */
    size_t first;   /* those before it were taken before the round was extended */
    size_t planned; /* from `count` to here are those that may follow */
    struct parcel *parcels[ROUND_LIMIT];
    struct error failure; /* empty, or why some have no answer */
};

struct backlog {
    struct list parcels;
    struct index devices;
    size_t count, size, doubted;
    size_t pace;    /* the most events in a round: halved by trouble, doubled by success */
    unsigned trial; /* rounds since the trial began */
    bool whole_rounds;
    void (*set_aside)(struct backlog *backlog, const struct parcel *parcel);
};

enum verdict {
    VERDICT_GO_ON,
    VERDICT_REST,       /* `failure` says why */
    VERDICT_NO_WITNESS, /* the same, but a new event is a reason to try again at once */
};

void backlog_init(struct backlog *backlog);
void backlog_clear(struct backlog *backlog);

void backlog_add(struct backlog *backlog, const struct event *event);
bool backlog_is_full(const struct backlog *backlog);

/* NULL if it is empty. */
struct parcel *backlog_oldest(const struct backlog *backlog);

/* Fills the round with at most `limit` events. The backlog is not empty. */
void backlog_plan(struct backlog *backlog, struct round *round, size_t limit);

/* If all so far were taken, adds those whose turn has come. It reads only the round's parcels, so
 * the thread that has the round may call it. */
bool round_extend(struct round *round);

/* Acts on the round's answers, and frees the parcels that are done. Adds to `*taken`. */
enum verdict backlog_settle(struct backlog *backlog, struct round *round, uint64_t *taken);
