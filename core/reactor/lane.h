/* Credit between a reactor and a worker. Frames are never dropped: without credit a connection
 * stops reading and waits in line. */
#pragma once

#include "reactor/state.h"

void lane_init(struct lane *lane, struct reactor *reactor, unsigned worker);

/* Whether the connection may read. If not, it is paused until its turn. */
bool lane_admits(struct connection *conn);

/* Whether batches take longer than `max_lag` to reach the worker and be confirmed, which needs both
 * threads' loops. */
bool lane_lags(const struct lane *lane);

/* Sends the batch that this turn staged. */
void lane_flush(struct lane *lane);

/* The worker reached the end of a batch. */
void lane_credit(struct lane *lane, size_t footprint);

/* Whether the worker has yet to reach the connection's last message. It goes by distance, so that
 * the counters may wrap while a connection is silent. */
static inline bool lane_carries(const struct connection *conn) {
    const struct lane *lane = lane_of(conn);
    return conn->batch - lane->reached - 1 <= lane->sent - lane->reached;
}

/* Stages a message about a connection. The caller sets its kind, flags, type and number. */
static inline struct message *lane_add(struct connection *conn, struct slice payload) {
    struct lane *lane = lane_of(conn);
    if (!lane_carries(conn))
        conn->queued = 0;
    conn->batch = lane->sent + 1;
    conn->queued += (uint32_t)message_span(payload.size);
    struct message *message = message_room(&lane->outbox.staged, payload.size);
    message->handle = handle_of(conn);
    if (payload.size)
        memcpy(message->payload, payload.bytes, payload.size);
    return message;
}

/* Tells the worker about a connection. Never refused. */
static inline void lane_post(struct connection *conn, struct message head, struct slice payload) {
    message_label(lane_add(conn, payload), head.kind, head.flags, head.type, head.number);
}
