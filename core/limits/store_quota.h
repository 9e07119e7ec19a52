/* Bounds what is on its way to the store. A sender asks before it sends, so that a full or stalled
 * store shows as a refusal to whoever can still act on it. What was admitted is never dropped. */
#pragma once

#include <stdatomic.h>

#include "base/hash.h"
#include "bus/message.h"

/* `device_share` is at least a hundredth, so no more devices than this can exceed it. */
enum { QUOTA_HEAVY_LIMIT = 100 };

struct store_quota {
    _Atomic uint64_t queued;        /* Admitted messages of this total span are not on disk yet. */
    _Atomic uint64_t unawaited;     /* No handler waits for this part of them. */
    _Atomic uint64_t frames_queued; /* Kept frames count apart, so they never hold events up. */

    /* The store sets the fields below. */
    _Atomic uint64_t max_queue;
    _Atomic uint64_t max_awaited; /* This limits `queued` for events that handlers wait for. */
    _Atomic uint64_t emit_limit;  /* Past this, `emit` waits too. */
    _Atomic uint64_t room;
    _Atomic uint64_t room_with_reserve;
    atomic_bool failing;     /* The last transaction failed. */
    atomic_bool failed_long; /* All have failed for longer than a handler may wait. */

    /* The last `light_room` bytes of the room are not for the heavy devices, which hold more than
     * their share of the store. Those are listed by the hashes of their ids. */
    _Atomic uint64_t light_room;
    _Atomic uint64_t heavy[QUOTA_HEAVY_LIMIT];
    atomic_size_t heavy_count;
    struct hash_key key;

    atomic_bool overflowed; /* Somebody found no room. The store clears this. */
};

enum quota_use {
    QUOTA_COMMAND,  /* Its caller can try again, so it is refused first. */
    QUOTA_AWAITED,  /* A handler waits for these events, which slows their device. */
    QUOTA_EMITTED,  /* Nothing waits for these events. */
    QUOTA_LAST_TRY, /* These are awaited too, and lost if refused, so they may use the reserve. */
};

enum quota_verdict {
    QUOTA_OK,
    QUOTA_TOO_LARGE,
    QUOTA_BEHIND,
    QUOTA_FULL,
    QUOTA_OVER_SHARE,
    QUOTA_FAILING,
};

/* Admits any amount, until a store sets the limits. */
void store_quota_init(struct store_quota *quota);

/* With QUOTA_OK, a message with a payload of `size` bytes is charged and must be sent. `device`
 * may be empty. */
enum quota_verdict store_quota_admit(struct store_quota *quota, enum quota_use use,
                                     struct slice device, size_t size);

/* This charges nothing. */
bool store_quota_refuses(struct store_quota *quota, struct slice device);

const char *store_quota_explain(enum quota_verdict verdict);

/* Charges a message that cannot be refused. */
static inline void store_quota_charge(struct store_quota *quota, size_t size) {
    quota->queued += message_span(size);
    quota->unawaited += message_span(size);
}

/* Releases the spans of messages that were written or dropped. */
static inline void store_quota_release(struct store_quota *quota, uint64_t awaited,
                                       uint64_t unawaited) {
    quota->queued -= awaited + unawaited;
    quota->unawaited -= unawaited;
}

/* Logins are refused while this many session events are queued. */
static inline bool store_quota_is_jammed(const struct store_quota *quota) {
    return quota->unawaited / 2 > quota->max_queue;
}
