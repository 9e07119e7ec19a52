/* `buffer_memory`. While it is tight, reads and queues shrink. When it has run out, the connections
 * that hold the most are closed, on whichever reactor they are, until an eighth of it is free. */
#pragma once

#include "reactor/state.h"

/* Notes what the connection now holds. */
void budget_weigh(struct connection *conn);

/* Takes a MESSAGE_HOLDING. */
void budget_queued(struct connection *conn, uint8_t weight);

/* Frees the input that a connection holds, for good. */
void budget_release(struct connection *conn);

/* Use `budget_enforce`. */
void budget_evict(struct reactor *reactor);

/* May drop any connection and free its layers, so only for between two events. */
static inline void budget_enforce(struct reactor *reactor) {
    if (buffer_pressure() == BUFFER_EXHAUSTED)
        budget_evict(reactor);
}

/* When to enforce again, at the latest. */
static inline uint64_t budget_next(const struct reactor *reactor) {
    return buffer_pressure() == BUFFER_EXHAUSTED ? reactor->loop.now + 1 : CLOCK_NEVER;
}

/* How much the connection may read now, which may be nothing. */
static inline size_t budget_read_size(const struct connection *conn) {
    enum buffer_pressure pressure = buffer_pressure();
    if (pressure == BUFFER_AMPLE)
        return READ_SIZE;
    return pressure == BUFFER_EXHAUSTED && conn->weight ? 0 : READ_SIZE / 16;
}
