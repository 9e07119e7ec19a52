/* Credit-based flow control towards a worker. Without credit a connection stops reading, so no
 * frame is ever dropped. */
#pragma once

#include "reactor/connection.h"

void flow_init(struct flow *flow, struct reactor *reactor, unsigned worker);

/* A connection may read only if both its flow and the connection itself have credit. */
bool flow_has_credit(const struct flow *flow);
bool flow_has_share(const struct connection *conn);

/* Returns whether the worker takes longer than `max_lag` to confirm a batch. */
bool flow_lags(const struct flow *flow);

/* Returns whether every worker has much work and a batch behind its current one. New input would
 * then only wait too, and waking for it would interrupt a worker that shares the core. */
bool flows_are_backlogged(const struct reactor *reactor);

/* Sends the messages of this iteration as one batch. */
void flow_flush(struct flow *flow);

/* The worker has reached the end of a batch. */
void flow_credit(struct flow *flow, size_t footprint);

/* From now on the worker frames this connection's input. */
void flow_send_chunk(struct connection *conn, struct slice bytes, bool is_stalled);

/* Returns whether the worker has yet to reach the connection's last message. The counters may wrap.
 */
static inline bool flow_is_pending(const struct connection *conn) {
    const struct flow *flow = flow_of(conn);
    return conn->batch - flow->reached - 1 <= flow->sent - flow->reached;
}

/* Tells the worker about a connection, with or without credit. */
static inline void flow_send(struct connection *conn, struct outgoing outgoing,
                             struct slice bytes) {
    struct flow *flow = flow_of(conn);
    if (!flow_is_pending(conn))
        conn->queued = 0;
    conn->batch = flow->sent + 1;
    conn->queued += (uint32_t)message_span(outgoing.fields.size + bytes.size);
    message_append(&flow->outbox.staged, handle_of(conn), outgoing, bytes);
}
