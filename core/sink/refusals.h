/* Decides whether a refused event is to blame, or the receiver. It does no I/O.
 *
 * A receiver that is set up wrongly refuses good events too, and so does one of several behind a
 * balancer. So an event is set aside only if it is refused many times in a row by itself, and the
 * receiver has confirmed another event since the first of those. Meanwhile only its device waits.
 *
 * If no other device supplies that proof, a check sends the device's next event in place of the
 * refused one. */
#pragma once

#include "bus/to_sink.h"
#include "sink/window.h"

enum { CHECK_DEPTH_LIMIT = 1024 };

struct refusals {
    struct window *window;
    const struct sink_config *settings;
    uint64_t aside_used, aside_limit; /* bytes in the store */
    uint64_t aside_reserved;          /* for the events that are on their way there */

    /* These are serials of batches. */
    uint64_t newest_sent, newest_confirmed;
    uint64_t forgiven;     /* The refusals up to here no longer count. */
    uint64_t oldest_doubt; /* A confirmed batch after this one is proof for a doubted queue. */

    struct list doubted;   /* the queues that wait for proof */
    bool is_consistent;    /* An event was set aside, and no refused one was confirmed since. */
    struct index unwanted; /* the topics that nobody subscribes to */
    size_t unwanted_count;

    struct {
        struct device_queue *queue; /* NULL between checks */
        struct delivery *next;      /* NULL while an answer is awaited */
        bool needs_empty_batch, awaits_empty_batch;
        uint64_t next_at;
        size_t passed, depth;
        const struct delivery *refused[CHECK_DEPTH_LIMIT];
    } check;
    unsigned failed_checks, failed_passes;
    uint64_t last_check_at, may_pass_at;

    struct error failure; /* The caller reports this, and empties it. */
};

void refusals_init(struct refusals *refusals, struct window *window);
void refusals_clear(struct refusals *refusals);

/* These act on the answer for an event that is in flight, and finish it or take it back. The last
 * is for an event that was rejected, refused or unwanted by itself. */
void refusals_take_confirmed(struct refusals *refusals, struct delivery *delivery);
void refusals_take_dropped(struct refusals *refusals, struct delivery *delivery, uint64_t now);
void refusals_take_refused(struct refusals *refusals, struct delivery *delivery, uint64_t now);

/* Takes what the store reports of the room for set-aside events. */
void refusals_take_room(struct refusals *refusals, const struct SINK_ASIDE_CHANGED *room);

void refusals_take_empty_batch(struct refusals *refusals, bool is_confirmed, uint64_t now);

/* Returns whether a check wants to send now: `*delivery` by itself, or for NULL an empty batch. */
bool refusals_next_check(struct refusals *refusals, uint64_t now, struct delivery **delivery);

/* Returns when to ask that again, or CLOCK_NEVER. */
uint64_t refusals_next_time(const struct refusals *refusals);

/* New events may bring the proof, so the next check need not wait for its backoff. */
void refusals_notice_events(struct refusals *refusals);

/* Call this when the events in flight are taken back. */
void refusals_cancel_check(struct refusals *refusals);
