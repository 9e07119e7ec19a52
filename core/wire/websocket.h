/* WebSocket framing (RFC 6455), with no extensions. It reads with wslay's frame API, because the
 * event API keeps its buffers for life and allocates whatever length a frame claims. It writes by
 * itself, because wslay would allocate 4 KiB to write a header. */
#pragma once

#include <wslay/wslay.h>

#include "base/buffer.h"

enum { WEBSOCKET_HEADER_LIMIT = 14 };

/* A zeroed reader is valid. It holds no memory between messages. */
struct websocket_reader {
    wslay_frame_context_ptr parser;
    struct slice input;               /* the caller's, until `websocket_next` gives WAIT */
    struct buffer *message, *control; /* a control frame may come between two fragments */
    struct buffer *given;             /* what the last item points into */
    uint32_t pending;                 /* bytes that the parser has of frames that are not whole */
    uint32_t payload_read;            /* of the current frame */
    /* The first of the pending bytes, which the parser would not give back. */
    uint8_t header[WEBSOCKET_HEADER_LIMIT];
    uint8_t opcode;    /* of the unfinished message, or 0 */
    bool is_client;    /* a client takes only unmasked frames */
    bool lenient_utf8; /* a text message need not be UTF-8 */
};

enum websocket_result { WEBSOCKET_WHOLE, WEBSOCKET_WAIT, WEBSOCKET_FAULT };

struct websocket_item {
    enum wslay_opcode opcode;
    struct slice bytes;
    uint16_t code; /* a close frame's, 0 if it has none; or the one that answers the fault */
    const char *fault;
};

/* Takes the next item out of `reader->input`. It is valid until the next call. A message is at most
 * `limit` bytes, over all its fragments. Nothing can be read after a fault. */
enum websocket_result websocket_next(struct websocket_reader *reader, size_t limit,
                                     struct websocket_item *item);

/* Call this once all of `input` has been read, if the reader may have to be saved. */
void websocket_keep_header(struct websocket_reader *reader, struct slice input);

/* Appends frames that bring a new server's reader to where this one is. They yield no item. */
void websocket_reader_save(const struct websocket_reader *reader, struct buffer **out);

void websocket_reader_close(struct websocket_reader *reader);

/* Appends one whole frame. A client masks its frames. A control frame has at most 125 bytes. */
void websocket_append(struct buffer **out, enum wslay_opcode opcode, struct slice bytes,
                      bool masked);

/* Writes the same frame to `to`, which has room for a header too. Returns the frame's size. */
size_t websocket_put(uint8_t *to, enum wslay_opcode opcode, struct slice bytes, bool masked);

static inline bool websocket_is_unfinished(const struct websocket_reader *reader) {
    return reader->pending || reader->opcode;
}
