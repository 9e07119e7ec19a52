/* A fleet and its devices, for the files that play them. */
#pragma once

#include <ev.h>

#include "base/wheel.h"
#include "sim/carrier.h"
#include "sim/dialect.h"
#include "sim/tally.h"

/* A turn starts at most so many connections or bursts, so that replies are read in between. */
enum { FLEET_BATCH = 256 };

#define NS_PER_MS UINT64_C(1000000)

enum member_state {
    MEMBER_OUT,
    MEMBER_CONNECTING,
    MEMBER_SECURING,
    MEMBER_OPENING, /* the carrier's handshake */
    MEMBER_LOGGING_IN,
    MEMBER_IN,
    MEMBER_PARTING, /* after a goaway: it reads on, but reports no more */
};

enum member_pace { MEMBER_PROMPT, MEMBER_READS_SLOWLY, MEMBER_WRITES_SLOWLY };

/* One device. */
struct member {
    ev_io watcher;
    struct link link;
    struct wheel_entry alarm; /* its state says what for */
    struct buffer *awaited;   /* the reports that have no reply yet, oldest first */
    SSL_SESSION *session;
    uint64_t due_ns;    /* of its first join */
    uint64_t return_ms; /* what a goaway asked for, or 0 */
    uint32_t sequence, next_body;
    uint8_t state, pace, failures;
    bool has_joined, awaits_broadcast;
};

struct fleet {
    const struct plan *plan;
    struct tally *tally;
    struct ev_loop *ev;
    struct member *members;
    struct wheel alarms;
    struct pushes *pushes; /* or NULL */

    uint64_t joining; /* members whose first join has begun, and has neither worked nor failed */
    uint64_t online;
    uint64_t awaited; /* reports of prompt members */
    bool reporting;
    bool has_complained; /* of a TLS handshake */

    struct buffer *message;   /* a frame on its way to the carrier */
    struct buffer **approved; /* for each expectation, the last reply that met it */
};

static inline uint64_t member_number(const struct fleet *fleet, const struct member *member) {
    return (uint64_t)(member - fleet->members);
}

static inline bool member_is_online(const struct member *member) {
    return member->state >= MEMBER_IN;
}

/* Where a dialect writes one frame, which `member_send` then sends. */
static inline struct buffer **member_outlet(struct fleet *fleet, struct member *member) {
    return fleet->plan->carrier->send ? &fleet->message : &member->link.client.output;
}

static inline void member_send(struct fleet *fleet, struct member *member) {
    if (!buffer_size(fleet->message))
        return;
    fleet->plan->carrier->send(&member->link, fleet->plan, buffer_slice(fleet->message));
    buffer_clear(fleet->message);
}
