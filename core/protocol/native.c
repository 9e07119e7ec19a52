#include "wire/native.h"

#include <stdlib.h>

#include "protocol/protocol.h"
#include "wire/pack.h"

static bool is_login_type(const struct listener_config *listener, uint16_t type) {
    for (size_t i = 0; i < listener->login_type_count; i++)
        if (listener->login_types[i] == type)
            return true;
    return false;
}

static enum cut_result wait_or_fail(struct framer *framer, const struct listener_config *listener,
                                    enum native_result result, struct cut *cut) {
    static const enum reason FAULTS[] = {
        [NATIVE_PARTIAL] = REASON_PARTIAL_TIMEOUT, [NATIVE_BAD_MAGIC] = REASON_BAD_MAGIC,
        [NATIVE_BAD_VERSION] = REASON_BAD_VERSION, [NATIVE_BAD_FLAGS] = REASON_BAD_FLAGS,
        [NATIVE_TOO_SHORT] = REASON_BAD_LENGTH,    [NATIVE_TOO_LARGE] = REASON_FRAME_TOO_LARGE,
    };
    if (result == NATIVE_PARTIAL && (!framer->stalled || !framer->input.size)) {
        framer->begun = framer->input.size;
        framer->attempt.size = framer->input.size >= NATIVE_HEADER;
        return CUT_WAIT;
    }
    bool is_short = result == NATIVE_PARTIAL && listener_keeps_messages(listener);
    cut->fault = is_short ? REASON_BAD_LENGTH : FAULTS[result];
    cut->cause = is_short ? CAUSE_SHORT_MESSAGE : NULL;
    framer_close(framer);
    return CUT_FAULT;
}

static enum cut_result cut_frame(struct framer *framer, const struct cut_context *context,
                                 struct cut *cut) {
    /* `attempt.size` says that the header has passed. A reload that lowers `max_frame` must not
     * refuse its frame. */
    size_t limit = framer->attempt.size ? SIZE_MAX : context->listener->max_frame;
    struct native_frame frame;
    enum native_result result = native_take(&framer->input, limit, &frame);
    if (result != NATIVE_WHOLE)
        return wait_or_fail(framer, context->listener, result, cut);
    framer->begun = false;
    framer->attempt.size = 0;
    cut->fields = (struct WORKER_FRAME){
        .sequence = frame.sequence, .type = frame.type, .native_flags = frame.flags};
    cut->body = slice_of(frame.body.bytes, frame.body.size); /* One wide load would stall. */
    cut->reply.size = 0;
    cut->is_keepalive = frame.type == NATIVE_PING;
    if (!context->logged_in && !(frame.flags & NATIVE_RESPONSE))
        cut->fields.is_login = is_login_type(context->listener, frame.type);
    if (context->said_goodbye)
        cut->fields.is_late = frame.flags & NATIVE_REQUEST;
    if (cut->is_keepalive && frame.flags & NATIVE_REQUEST) {
        frame.flags ^= NATIVE_REQUEST | NATIVE_RESPONSE;
        buffer_release(&framer->scratch.plain);
        native_append(&framer->scratch.plain, &frame);
        cut->reply = buffer_slice(framer->scratch.plain);
    }
    return CUT_FRAME;
}

static void restore(const struct message *frame, const struct listener_config *listener,
                    struct buffer **out) {
    (void)listener;
    const struct WORKER_FRAME *fields = FIELDS(frame, WORKER_FRAME);
    native_append(out, &(struct native_frame){fields->native_flags, fields->type, fields->sequence,
                                              frame_body(frame)});
}

static void ping(struct buffer **out) {
    native_append(out, &(struct native_frame){NATIVE_REQUEST, NATIVE_PING});
}

static void goodbye(struct buffer **out, enum reason reason) {
    /* The delay is random, so that devices that leave together do not come back together. */
    enum { RETRY_LEAST_MS = 1000, RETRY_SPREAD_MS = 29000 };
    struct buffer *body = NULL;
    pack_map(&body, 2);
    pack_text(pack_key(&body, "reason"), REASON_NAMES[reason]);
    pack_uint32(pack_key(&body, "retry_after_ms"),
                RETRY_LEAST_MS + arc4random_uniform(RETRY_SPREAD_MS));
    native_append(out, &(struct native_frame){.type = NATIVE_GOAWAY, .body = buffer_slice(body)});
    buffer_release(&body);
}

const struct protocol NATIVE_PROTOCOL = {
    .name = "native",
    .title = "the native protocol",
    .id = PROTOCOL_NATIVE,
    .header_size = NATIVE_HEADER,
    .cut = cut_frame,
    .restore = restore,
    .ping = ping,
    .goodbye = goodbye,
};
