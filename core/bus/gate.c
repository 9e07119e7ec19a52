#include "bus/gate.h"

void gate_init(struct gate *gate) {
    *gate = (struct gate){.max_queue = UINT64_MAX, .room = UINT64_MAX};
}

enum gate_verdict gate_admit(struct gate *gate, size_t size) {
    uint64_t span = message_span(size), max_queue = gate->max_queue;
    if (span > max_queue)
        return GATE_TOO_LARGE;
    if (gate->failing)
        return GATE_FAILING;
    /* The store lowers `room` before `queued`, so in this order no byte is overlooked. */
    uint64_t queued = atomic_fetch_add(&gate->queued, span) + span;
    bool fits = queued <= gate->room;
    if (fits && queued <= max_queue)
        return GATE_OPEN;
    gate->queued -= span;
    if (fits)
        return GATE_BEHIND;
    gate->overflowed = true;
    return GATE_FULL;
}

const char *gate_explain(enum gate_verdict verdict) {
    static const char *const CAUSES[] = {
        [GATE_TOO_LARGE] = "it is larger than the store's max_queue",
        [GATE_BEHIND] = "the disk is behind by the store's max_queue",
        [GATE_FULL] = "the store is full",
        [GATE_FAILING] = "the store cannot write to its disk",
    };
    return CAUSES[verdict];
}
