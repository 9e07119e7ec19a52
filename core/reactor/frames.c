#include "reactor/frames.h"

#include "reactor/admission.h"
#include "reactor/close.h"
#include "reactor/device_log.h"
#include "reactor/egress.h"
#include "reactor/flow.h"
#include "reactor/monitor.h"
#include "reactor/pause.h"
#include "reactor/timeouts.h"

void frames_refuse(struct connection *conn, enum reason reason, const char *cause) {
    if (listener_has_datagrams(listener_of(conn)))
        device_log_drop(conn, DROP_NOT_A_FRAME, cause ? cause : REASON_NAMES[reason]);
    else if (reason == REASON_PARTIAL_TIMEOUT)
        close_connection(conn, CLOSE_SOON, reason);
    else
        close_explained(conn, (struct closing){CLOSE_GRACEFULLY, reason, cause});
}

/* Most reads leave no rest, so a framer moves from the C stack to the heap only when needed. */
static struct framer *attach(struct connection *conn, struct framer *framer) {
    struct busy *busy = busy_open(conn);
    if (!busy->framer)
        busy->framer = (struct framer *)memory_copy(framer, sizeof *framer);
    return busy->framer;
}

static void keep_rest(struct connection *conn, struct framer *framer) {
    struct log_draft line;
    if (protocol_count_noise(framer, &line))
        device_log(conn, &line);
    if (!conn->worker_frames)
        conn->unfinished = framer->input.size;
    if (!framer_is_idle(framer) && !conn->worker_frames)
        framer_keep(attach(conn, framer));
    else if (busy_of(conn)->framer)
        connection_free_framer(conn);
    else
        framer_close(framer);
}

static void cut_frames(struct connection *conn, struct framer *framer) {
    const struct listener_config *listener = listener_of(conn);
    const struct cut_context context = {listener, conn->logged_in, conn->said_goodbye,
                                        conn->stack && conn->stack->transport.reads_text};
    struct cut cut;
    enum cut_result result = CUT_WAIT;
    for (bool is_first = true; conn->stage == STAGE_OPEN && !(conn->pauses & PAUSE_LOGIN);
         is_first = false) {
        result = conn->traces
                     ? cut_traced(framer, &context, &cut, (struct cut_tracer){monitor_record, conn})
                     : listener->protocol->cut(framer, &context, &cut);
        if (result != CUT_FRAME)
            break;
        METRIC_ADD_FOR(conn->listener, FRAMES_READ, 1);
        if (is_first)
            timeouts_frame_read(conn);
        if (!cut.is_keepalive) {
            cut.fields.stamp = pause_stamp(conn, listener, monitor_sample(reactor_of(conn)));
            cut.fields.is_scattered = connection_is_scattered(conn);
            flow_send(conn, MESSAGE_FROM(WORKER_FRAME, &cut.fields), cut.body);
            if (cut.fields.is_login)
                timeouts_login_pending(conn, +1);
            if (cut.fields.stops_framing)
                pause_set(conn, PAUSE_LOGIN, true);
        }
        if (cut.reply.size) {
            /* A failed write ends the connection, which must then find the frames that remain. */
            framer = attach(conn, framer);
            egress_frame(conn, cut.reply, false);
        }
        if (!framer->input.size && !framer->stalled)
            break;
    }
    if (result == CUT_ASK)
        flow_send_chunk(conn, framer->input, framer->stalled);
    keep_rest(conn, framer);
    if (result == CUT_FAULT)
        frames_refuse(conn, cut.fault, cut.cause);
}

void frames_stall(struct connection *conn) {
    if (conn->worker_frames) {
        flow_send_chunk(conn, NO_BYTES, true);
        return;
    }
    framer_stall(conn->busy->framer);
    cut_frames(conn, conn->busy->framer);
}

/* With `is_message`, no frame goes on past the end of the bytes. */
static void feed(struct connection *conn, struct slice bytes, bool is_message) {
    if (conn->worker_frames) {
        flow_send_chunk(conn, bytes, false);
    } else if (busy_of(conn)->framer) {
        framer_feed(conn->busy->framer, bytes);
        cut_frames(conn, conn->busy->framer);
    } else {
        cut_frames(conn, &(struct framer){.input = bytes});
    }
    if (!conn->unfinished || conn->stage != STAGE_OPEN)
        return;
    timeouts_start(conn, TIMEOUT_PARTIAL);
    if (is_message)
        frames_stall(conn);
}

void frames_read(struct connection *conn, struct slice bytes) {
    if (conn->stage != STAGE_OPEN)
        return;
    struct reactor *reactor = reactor_of(conn);
    uint64_t now = reactor->loop.woke_us;
    uint32_t silent_ms = (uint32_t)reactor->loop.now - conn->since[TIMEOUT_ALL_IDLE];
    batching_count(&reactor->batching, &conn->streak, silent_ms * UINT64_C(1000), now);
    if (conn->streak && conn->has_sent)
        batching_pause_following(&reactor->batching, now);
    if (bytes.size >= READ_SIZE / 4) /* A sender this fast is waiting for room in its socket. */
        batching_hurry(&reactor->batching, now);

    bool is_first = !conn->has_sent;
    conn->has_sent = true;
    const struct listener_config *listener = listener_of(conn);
    bool is_message = listener_keeps_messages(listener) && !listener->protocol->is_stream;
    if (is_message && conn->pauses & PAUSE_LOGIN)
        message_append(&busy_open(conn)->held, NO_HANDLE, (struct outgoing){0}, bytes);
    else
        feed(conn, bytes, is_message);
    if (is_first)
        admission_review(conn);
}

void frames_resume(struct connection *conn) {
    pause_set(conn, PAUSE_LOGIN, false);
    if (busy_of(conn)->framer)
        cut_frames(conn, conn->busy->framer);
    while (conn->stage == STAGE_OPEN && !(conn->pauses & PAUSE_LOGIN) && busy_of(conn)->held.size) {
        /* The message leaves the chain first, since ending the connection hands the chain over. */
        struct buffer *copy = NULL;
        buffer_append(&copy, message_payload(message_first(&conn->busy->held)));
        message_drop_first(&busy_open(conn)->held);
        feed(conn, buffer_slice(copy), true);
        buffer_release(&copy);
    }
}
