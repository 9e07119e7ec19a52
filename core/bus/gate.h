/* Bounds what is on its way to the store. Senders ask before they send, so a slow or full disk
 * shows as a refusal to whoever can still act on it, and what was let in is never dropped. */
#pragma once

#include <stdatomic.h>

#include "bus/message.h"

struct gate {
    _Atomic uint64_t queued; /* the span of the messages that were let in and are not on disk */
    /* The store sets these. */
    _Atomic uint64_t max_queue, room;
    atomic_bool failing;
    atomic_bool overflowed; /* somebody found no room; the store clears it */
};

enum gate_verdict { GATE_OPEN, GATE_TOO_LARGE, GATE_BEHIND, GATE_FULL, GATE_FAILING };

/* Open to any amount, until a store says otherwise. */
void gate_init(struct gate *gate);

/* With GATE_OPEN, a message with a payload of `size` bytes is charged and must be sent. */
enum gate_verdict gate_admit(struct gate *gate, size_t size);

/* A refusal, as a sentence for whoever was refused. */
const char *gate_explain(enum gate_verdict verdict);

/* For a message that cannot be refused. */
static inline void gate_charge(struct gate *gate, size_t size) {
    gate->queued += message_span(size);
}

/* Whether so much of those is waiting that logins must be refused. */
static inline bool gate_is_jammed(const struct gate *gate) {
    return gate->queued / 2 > gate->max_queue;
}
