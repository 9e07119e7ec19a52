#include "wire/websocket.h"

#include <stdlib.h>
#include <sys/param.h>

#include "wire/pack.h"

enum { FIN = 0x80, MASKED = 0x80, OPCODE_BITS = 0x0f, MASK_SIZE = 4 };

static ssize_t give_input(uint8_t *to, size_t room, int flags, void *user) {
    (void)flags;
    struct websocket_reader *reader = user;
    size_t size = reader->input.size < room ? reader->input.size : room;
    if (!size)
        return -1;
    memcpy(to, slice_take(&reader->input, size).bytes, size);
    reader->pending += (uint32_t)size;
    return (ssize_t)size;
}

static enum websocket_result fail(struct websocket_item *item, uint16_t code, const char *fault) {
    *item = (struct websocket_item){.code = code, .fault = fault};
    return WEBSOCKET_FAULT;
}

static const char *header_fault(const struct websocket_reader *reader,
                                const struct wslay_frame_iocb *frame) {
    if (frame->mask == reader->is_client)
        return frame->mask ? "a frame is masked" : "a frame is not masked";
    if (frame->rsv)
        return "a reserved bit is set, and no extension was agreed";
    switch (frame->opcode) {
    case WSLAY_CONTINUATION_FRAME:
        return reader->opcode ? NULL : "a fragment continues no message";
    case WSLAY_TEXT_FRAME:
    case WSLAY_BINARY_FRAME:
        return reader->opcode ? "a message began inside another" : NULL;
    case WSLAY_CONNECTION_CLOSE:
    case WSLAY_PING:
    case WSLAY_PONG:
        return NULL;
    default:
        return "a frame has an unknown opcode";
    }
}

/* Returns the bytes that a payload's size takes after a header's first two. */
static size_t length_width(uint64_t size) {
    return size < 126 ? 0 : size <= UINT16_MAX ? 2 : 8;
}

/* wslay takes only the shortest form of a length, so the payload's size gives the header's. */
static uint64_t wire_size(const struct wslay_frame_iocb *frame) {
    uint64_t payload = frame->payload_length;
    return 2 + length_width(payload) + (frame->mask ? MASK_SIZE : 0) + payload;
}

static bool may_be_sent(uint16_t code) {
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
           (code >= 3000 && code <= 4999);
}

static enum websocket_result check_content(const struct websocket_reader *reader,
                                           struct websocket_item *item) {
    bool is_close = item->opcode == WSLAY_CONNECTION_CLOSE;
    if (is_close && item->bytes.size) {
        if (item->bytes.size > 1)
            item->code = (uint16_t)(item->bytes.bytes[0] << 8 | item->bytes.bytes[1]);
        if (!may_be_sent(item->code))
            return fail(item, WSLAY_CODE_PROTOCOL_ERROR, "a close frame has no valid code");
        item->bytes = slice_skip(item->bytes, 2);
    }
    bool is_text = item->opcode == WSLAY_TEXT_FRAME && !reader->lenient_utf8;
    if ((is_close || is_text) && !pack_is_utf8(item->bytes))
        return fail(item, WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA, "a text is not UTF-8");
    return WEBSOCKET_WHOLE;
}

/* wslay gives a frame's payload in pieces, each with the frame's header. */
static enum websocket_result take_piece(struct websocket_reader *reader,
                                        const struct wslay_frame_iocb *frame, size_t limit,
                                        struct websocket_item *item) {
    bool is_control = wslay_is_ctrl_frame(frame->opcode);
    struct buffer **held = is_control ? &reader->control : &reader->message;
    if (!reader->payload_read) {
        const char *fault = header_fault(reader, frame);
        if (fault)
            return fail(item, WSLAY_CODE_PROTOCOL_ERROR, fault);
        if (!is_control && buffer_size(*held) + frame->payload_length > limit)
            return fail(item, WSLAY_CODE_MESSAGE_TOO_BIG, "a message is larger than max_frame");
        if (!is_control && !reader->opcode)
            reader->opcode = frame->opcode;
    }
    struct slice bytes = slice_of(frame->data, frame->data_length);
    reader->payload_read += (uint32_t)bytes.size;
    bool ends_frame = reader->payload_read == frame->payload_length;
    if (ends_frame) {
        reader->payload_read = 0;
        reader->pending -= (uint32_t)wire_size(frame);
    }
    if (*held || !ends_frame || !frame->fin) {
        buffer_append(held, bytes);
        bytes = buffer_slice(*held);
    }
    if (!ends_frame || !frame->fin)
        return WEBSOCKET_WAIT;

    *item = (struct websocket_item){is_control ? frame->opcode : reader->opcode, bytes};
    reader->given = *held;
    *held = NULL;
    if (!is_control)
        reader->opcode = 0;
    return check_content(reader, item);
}

enum websocket_result websocket_next(struct websocket_reader *reader, size_t limit,
                                     struct websocket_item *item) {
    buffer_release(&reader->given);
    static const struct wslay_frame_callbacks CALLBACKS = {.recv_callback = give_input};
    if (!reader->parser && wslay_frame_context_init(&reader->parser, &CALLBACKS, reader) != 0)
        abort(); /* out of memory */
    enum websocket_result result = WEBSOCKET_WAIT;
    while (result == WEBSOCKET_WAIT) {
        struct wslay_frame_iocb frame;
        ssize_t count = wslay_frame_recv(reader->parser, &frame);
        if (count >= 0)
            result = take_piece(reader, &frame, limit, item);
        else if (count != WSLAY_ERR_WANT_READ)
            result = fail(item, WSLAY_CODE_PROTOCOL_ERROR,
                          "a length is malformed, or a control frame is fragmented or too long");
        else if (!reader->input.size)
            break;
    }
    if (result == WEBSOCKET_WAIT && !reader->pending) {
        wslay_frame_context_free(reader->parser);
        reader->parser = NULL;
    }
    return result;
}

void websocket_keep_header(struct websocket_reader *reader, struct slice input) {
    size_t fresh = MIN(reader->pending, input.size), earlier = reader->pending - fresh;
    if (fresh && earlier < sizeof reader->header)
        memcpy(reader->header + earlier, input.bytes + input.size - fresh,
               MIN(fresh, sizeof reader->header - earlier));
}

void websocket_reader_save(const struct websocket_reader *reader, struct buffer **out) {
    uint8_t opcode = reader->header[0] & OPCODE_BITS;
    bool is_control = wslay_is_ctrl_frame(opcode);
    struct slice message = buffer_slice(reader->message);
    size_t of_frame = is_control ? 0 : reader->payload_read;
    struct slice fragments = slice_take(&message, message.size - of_frame);
    if (reader->opcode && !(reader->pending && opcode == reader->opcode && of_frame)) {
        size_t start = buffer_size(*out);
        websocket_append(out, reader->opcode, fragments, true);
        (*out)->bytes[(*out)->start + start] &= (uint8_t)~FIN;
    }
    size_t header_size = reader->pending - reader->payload_read;
    buffer_append(out, slice_of(reader->header, header_size));
    struct slice payload = is_control ? buffer_slice(reader->control) : message;
    for (size_t i = 0; i < reader->payload_read; i++) {
        uint8_t byte = payload.bytes[i] ^ reader->header[header_size - MASK_SIZE + i % MASK_SIZE];
        buffer_append(out, slice_of(&byte, 1));
    }
}

void websocket_reader_close(struct websocket_reader *reader) {
    if (reader->parser)
        wslay_frame_context_free(reader->parser);
    buffer_release(&reader->message);
    buffer_release(&reader->control);
    buffer_release(&reader->given);
    *reader = (struct websocket_reader){0};
}

size_t websocket_put(uint8_t *to, enum wslay_opcode opcode, struct slice bytes, bool masked) {
    size_t width = length_width(bytes.size), head = 2 + width + (masked ? MASK_SIZE : 0);
    to[0] = (uint8_t)(FIN | opcode);
    to[1] = (uint8_t)((masked ? MASKED : 0) | (width == 8 ? 127 : width ? 126 : bytes.size));
    for (size_t i = 0; i < width; i++)
        to[1 + width - i] = (uint8_t)(bytes.size >> 8 * i);
    if (masked) {
        uint8_t *mask = to + head - MASK_SIZE;
        arc4random_buf(mask, MASK_SIZE);
        for (size_t i = 0; i < bytes.size; i++)
            to[head + i] = bytes.bytes[i] ^ mask[i % MASK_SIZE];
    } else if (bytes.size) {
        memcpy(to + head, bytes.bytes, bytes.size);
    }
    return head + bytes.size;
}

void websocket_append(struct buffer **out, enum wslay_opcode opcode, struct slice bytes,
                      bool masked) {
    uint8_t *to = buffer_reserve(out, WEBSOCKET_HEADER_LIMIT + bytes.size);
    (*out)->end += websocket_put(to, opcode, bytes, masked);
}
