#include "reactor/flow.h"

#include "base/metrics.h"
#include "reactor/pause.h"

/* This many bytes may wait for a worker: in all, and for each connection, so that one device cannot
 * use up the total. One read may overshoot either limit. */
enum { FLOW_CREDIT = 1 << 20, CONNECTION_CREDIT = 64 << 10 };

void flow_init(struct flow *flow, struct reactor *reactor, unsigned worker) {
    *flow = (struct flow){
        .reactor = reactor,
        .handle = handle_new(reactor->id, worker, (struct table_key){0}),
        .outbox.channel = &reactor->bus->channels[bus_worker(reactor->bus, worker)],
    };
    table_init(&flow->connections, sizeof(struct connection));
    list_init(&flow->waiting);
}

bool flow_has_credit(const struct flow *flow) {
    return flow->in_flight + flow->outbox.staged.size < FLOW_CREDIT;
}

/* `queued` is too high while credit lags behind answers. A stream then only waits a moment, but a
 * datagram would be lost, so a UDP peer is limited only while the flow is half full. */
bool flow_has_share(const struct connection *conn) {
    const struct flow *flow = flow_of(conn);
    return conn->queued < CONNECTION_CREDIT || !flow_is_pending(conn) ||
           (conn->io.fd == FD_SHARED &&
            flow->in_flight + flow->outbox.staged.size < FLOW_CREDIT / 2);
}

bool flow_lags(const struct flow *flow) {
    uint32_t limit = flow->reactor->config->gateway.max_lag;
    return limit && flow->sent != flow->reached &&
           (flow->lag > limit || flow->reactor->loop.now - flow->timed_at > limit);
}

bool flows_are_backlogged(const struct reactor *reactor) {
    /* Less than this is done so soon that a timer for the wait costs more than it saves. */
    enum { LEAST_BACKLOG = 64 << 10 };
    for (unsigned i = 0; i < reactor->bus->worker_count; i++) {
        const struct flow *flow = &reactor->flows[i];
        if (flow->sent - flow->reached < 2 || flow->in_flight < LEAST_BACKLOG)
            return false;
    }
    return true;
}

static void time_next_batch(struct flow *flow) {
    uint64_t now = flow->reactor->loop.now;
    flow->lag = now - flow->timed_at;
    flow->timed = flow->sent;
    flow->timed_at = now;
}

void flow_flush(struct flow *flow) {
    if (!flow->outbox.staged.size)
        return;
    struct chain *batch = &flow->outbox.staged;
    struct message *end =
        message_append(batch, flow->handle, MESSAGE(WORKER_BATCH_END, 0), NO_BYTES);
    size_t footprint = chain_footprint(batch); /* It includes the end itself. */
    ((struct WORKER_BATCH_END *)end->payload)->footprint = footprint;
    flow->in_flight += footprint;
    metric_add(METRIC_WORKER_QUEUE, footprint);
    if (flow->sent++ == flow->reached) {
        time_next_batch(flow);
        flow->lag = 0;
    }
    outbox_flush(&flow->outbox);
}

void flow_send_chunk(struct connection *conn, struct slice bytes, bool is_stalled) {
    uint32_t stamp = pause_stamp(conn, listener_of(conn), 0);
    flow_send(conn, MESSAGE(WORKER_CHUNK, stamp, is_stalled, connection_is_scattered(conn)), bytes);
    conn->worker_frames = true;
    conn->unfinished = !is_stalled; /* Only the worker can tell, so we assume that it is. */
}

void flow_credit(struct flow *flow, size_t footprint) {
    flow->in_flight -= footprint;
    metric_subtract(METRIC_WORKER_QUEUE, footprint);
    if (++flow->reached == flow->timed)
        time_next_batch(flow);
}
