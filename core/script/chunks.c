#include "script/chunks.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "protocol/protocol.h"
#include "script/observe.h"
#include "script/output.h"
#include "script/queue.h"
#include "script/vendor_ffi.h"
#include "shared/labels.h"

static void make_ready(struct script *script, struct stream *stream) {
    if (!list_linked(&stream->ready))
        list_append(&script->streams, &stream->ready);
}

static struct stream *stream_of(const struct worker_conn *conn) {
    return queue_of(conn)->stream;
}

static bool has_datagrams(struct script *script, const struct worker_conn *conn) {
    return listener_has_datagrams(conn_listener(script, conn));
}

static struct stream *stream_open(struct worker_conn *conn) {
    struct queue *queue = queue_open(conn);
    if (!queue->stream) {
        queue->stream = memory_new(1, sizeof *queue->stream);
        queue->stream->conn = conn;
    }
    return queue->stream;
}

void chunks_save(const struct worker_conn *conn, struct saved map) {
    const struct stream *stream = stream_of(conn);
    if (!stream)
        return;
    struct saved it = saved_map(save_field(map, "stream"));
    framer_save(&stream->framer, it);
    save_flag(it, "broken", stream->broken);
    save_flag(it, "awaits_handlers", stream->awaits_handlers);
}

void chunks_restore(struct worker_conn *conn, const struct tape_item *saved) {
    const struct tape_item *it = tape_member(saved, "stream");
    if (!it)
        return;
    struct stream *stream = stream_open(conn);
    framer_restore(&stream->framer, it);
    stream->broken = saved_flag(it, "broken");
    stream->awaits_handlers = saved_flag(it, "awaits_handlers");
}

void chunks_add(struct script *script, struct worker_conn *conn, const struct message *chunk) {
    struct stream *stream = stream_open(conn);
    if (stream->broken || conn->dropping)
        return;
    struct slice bytes = BYTES(chunk, WORKER_CHUNK);
    /* The rest of one datagram waits behind a login, and must not be joined to the next. */
    if (bytes.size && stream->framer.input.size && has_datagrams(script, conn)) {
        metric_add(METRIC_DATAGRAMS_DROPPED + DROP_PAUSED, 1);
        return;
    }
    framer_feed(&stream->framer, bytes);
    framer_keep(&stream->framer);
    if (FIELDS(chunk, WORKER_CHUNK)->is_stalled)
        framer_stall(&stream->framer);
    stream->reported = false;
    stream->stamp = FIELDS(chunk, WORKER_CHUNK)->stamp;
    stream->is_scattered = FIELDS(chunk, WORKER_CHUNK)->is_scattered;
    make_ready(script, stream);
}

bool chunks_defer_end(struct script *script, struct worker_conn *conn, const struct message *end) {
    struct stream *stream = stream_of(conn);
    if (!stream)
        return false;
    message_copy(&stream->end, end);
    framer_stall(&stream->framer);
    make_ready(script, stream);
    return true;
}

size_t chunks_held(const struct worker_conn *conn) {
    return conn->framing_stopped && stream_of(conn) ? stream_of(conn)->framer.input.size : 0;
}

void chunks_close(struct worker_conn *conn) {
    struct stream *stream = stream_of(conn);
    if (!stream)
        return;
    list_remove(&stream->ready);
    framer_close(&stream->framer);
    chain_clear(&stream->end);
    free(stream);
    conn->queue->stream = NULL;
}

static bool has_unhandled_frames(const struct queue *queue) {
    return queue->holds || queue_bytes(queue);
}

void chunks_review(struct script *script, struct worker_conn *conn) {
    const struct queue *queue = queue_of(conn);
    bool awaits_handlers = queue->stream && queue->stream->awaits_handlers;
    if ((awaits_handlers ? has_unhandled_frames(queue) : queue->logins) && !queue->requests &&
        !conn->dropping)
        return;
    if (awaits_handlers)
        queue->stream->awaits_handlers = false;
    conn->framing_stopped = false;
    if (stream_of(conn))
        make_ready(script, stream_of(conn));
    else
        conn_send(script, conn, MESSAGE_WITHOUT_FIELDS(REACTOR_RESUME_FRAMING), NO_BYTES);
}

void script_measured(struct script *script, uint32_t size) {
    struct framer *framer = &stream_of(conn_at(script, script->job.slot))->framer;
    if (script->job.number)
        framer_tell_condition(framer, size);
    else
        framer_tell(framer, size);
}

static const struct message *compose(struct script *script, struct handle handle,
                                     struct outgoing outgoing, struct slice bytes) {
    chain_restart(&script->composed, message_span(outgoing.fields.size + bytes.size));
    return message_append(&script->composed, handle, outgoing, bytes);
}

/* Returns NULL for a keepalive. */
static const struct message *deliver(struct script *script, struct worker_conn *conn,
                                     struct cut *cut) {
    struct stream *stream = stream_of(conn);
    bool is_login = cut->fields.is_login && !cut->is_keepalive;
    if (!stream->reported || is_login)
        conn_send(script, conn, MESSAGE(REACTOR_FRAMED, is_login), NO_BYTES);
    stream->reported = true;
    METRIC_ADD_FOR(conn->listener, FRAMES_READ, 1);
    if (cut->reply.size)
        output_bytes(script, conn, cut->reply, false);
    cut->fields.stamp = stream->stamp;
    cut->fields.is_scattered = stream->is_scattered;
    return cut->is_keepalive
               ? NULL
               : compose(script, conn->handle, MESSAGE_FROM(WORKER_FRAME, &cut->fields), cut->body);
}

/* Returns NULL if the question must wait. Whole messages cannot, since the next would join them. */
static const struct message *ask(struct script *script, struct worker_conn *conn,
                                 struct slice bytes) {
    struct stream *stream = stream_of(conn);
    bool is_condition = framer_asks_condition(&stream->framer);
    if (is_condition && has_unhandled_frames(conn->queue) && !conn->queue->requests &&
        !listener_keeps_messages(conn_listener(script, conn))) {
        conn->framing_stopped = stream->awaits_handlers = true;
        return NULL;
    }
    if (is_condition)
        framer_tell_condition(&stream->framer, false); /* This stands if the function raises. */
    return compose(script, conn->handle, MESSAGE(WORKER_MEASURE, stream->framer.rule, is_condition),
                   bytes);
}

static const struct message *take_frame(struct script *script, struct worker_conn *conn) {
    struct stream *stream = stream_of(conn);
    const struct cut_context context = {conn_listener(script, conn), conn->logged_in};
    const struct message *message = NULL;
    while (!message && !conn->framing_stopped && !conn->dropping) {
        struct cut cut;
        struct cut_tracer tracer = {observe_bytes, &(struct observed){script, conn}};
        switch (conn->traces ? cut_traced(&stream->framer, &context, &cut, tracer)
                             : context.listener->protocol->cut(&stream->framer, &context, &cut)) {
        case CUT_FRAME:
            message = deliver(script, conn, &cut);
            break;
        case CUT_ASK:
            return ask(script, conn, cut.body);
        case CUT_FAULT:
            stream->broken = !has_datagrams(script, conn);
            if (!stream->end.size)
                conn_send(script, conn, MESSAGE(REACTOR_NOT_A_FRAME, cut.fault, cut.cause),
                          NO_BYTES);
            return NULL;
        case CUT_WAIT:
            return NULL;
        }
    }
    return message;
}

const struct message *chunks_next(struct script *script) {
    while (!list_empty(&script->streams)) {
        struct stream *stream = CONTAINER_OF(script->streams.next, struct stream, ready);
        struct worker_conn *conn = stream->conn;
        const struct message *message = take_frame(script, conn);
        if (message)
            return message;
        struct WORKER_LOG noise;
        if (protocol_count_noise(&stream->framer, &noise.draft))
            return compose(script, conn->handle, MESSAGE_FROM(WORKER_LOG, &noise), NO_BYTES);
        list_remove(&stream->ready);
        framer_keep(&stream->framer);
        queue_weigh(script, conn);
        if (stream->end.size && !conn->framing_stopped) {
            chain_clear(&script->composed);
            message = message_copy(&script->composed, message_first(&stream->end));
            chunks_close(conn);
            return message;
        }
    }
    return NULL;
}
