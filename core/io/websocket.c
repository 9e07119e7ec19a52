#include "io/websocket.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "wire/pack.h"
#include "wire/websocket.h"
#include "wire/websocket_upgrade.h"

enum phase { PHASE_REQUEST, PHASE_DECIDING, PHASE_OPEN, PHASE_OVER };

struct websocket {
    struct layer layer;
    struct upgrade_reader request;
    struct websocket_reader reader;
    struct buffer *early; /* frames that were written while the script decided */
    uint8_t key[UPGRADE_KEY_SIZE];
    uint16_t close_code; /* where the peer's input decides it, else 0 */
    uint8_t phase;
};

static struct websocket *websocket_of(struct layer *layer) {
    return CONTAINER_OF(layer, struct websocket, layer);
}

static void send_and_release(struct websocket *it, struct buffer *bytes) {
    layer_down(&it->layer, buffer_slice(bytes));
    buffer_release(&bytes);
}

static void send_frame(struct websocket *it, enum wslay_opcode opcode, struct slice bytes) {
    uint8_t small[1024]; /* This spares most frames two turns at the lock of the pool of buffers. */
    if (it->phase == PHASE_OPEN && WEBSOCKET_HEADER_LIMIT + bytes.size <= sizeof small) {
        layer_down(&it->layer, slice_of(small, websocket_put(small, opcode, bytes, false)));
    } else if (it->phase == PHASE_OPEN) {
        struct buffer *frame = NULL;
        websocket_append(&frame, opcode, bytes, false);
        send_and_release(it, frame);
    } else if (it->phase == PHASE_DECIDING) {
        websocket_append(&it->early, opcode, bytes, false);
        if (buffer_size(it->early) <= layer_listener(&it->layer)->max_output)
            return;
        it->phase = PHASE_OVER;
        buffer_release(&it->early);
        layer_end(&it->layer, "output_limit", "too much was sent before the upgrade");
    }
}

static void respond_with_refusal(struct websocket *it, unsigned status, struct slice headers,
                                 const char *text) {
    struct buffer *response = NULL;
    it->phase = PHASE_OVER;
    upgrade_refuse(&response, status, headers, text);
    send_and_release(it, response);
}

static void refuse_request(struct websocket *it, unsigned status, const char *fault) {
    respond_with_refusal(it, status, slice_text(""), fault);
    layer_end(&it->layer, "bad_upgrade", fault);
}

/* [path, query, name, value...] */
static void pack_request(struct buffer **out, const struct upgrade_request *request) {
    pack_array(out, 2 + 2 * request->header_count);
    pack_raw_string(out, request->path);
    pack_raw_string(out, request->query);
    for (size_t i = 0; i < request->header_count; i++) {
        pack_raw_string(out, request->headers[i].name);
        pack_raw_string(out, request->headers[i].value);
    }
}

static void read_request(struct websocket *it, struct slice bytes) {
    struct upgrade_request request;
    if (!upgrade_read(&it->request, bytes, &request))
        return;
    if (request.fault) {
        refuse_request(it, request.status, request.fault);
    } else {
        it->phase = PHASE_DECIDING;
        memcpy(it->key, request.key.bytes, sizeof it->key);
        pack_request(layer_fact(&it->layer, "upgrade"), &request);
        layer_opened(&it->layer);
    }
    buffer_release(&it->request.held);
}

static void take_item(struct websocket *it, const struct websocket_item *item) {
    struct layer *layer = &it->layer;
    if (item->fault) {
        bool too_large = item->code == WSLAY_CODE_MESSAGE_TOO_BIG;
        it->close_code = item->code;
        layer_end(layer, too_large ? "frame_too_large" : "bad_websocket", item->fault);
    } else if (item->opcode == WSLAY_CONNECTION_CLOSE) {
        struct error cause;
        error_set(&cause, "close code %u", item->code ? item->code : WSLAY_CODE_NO_STATUS_RCVD);
        it->close_code = item->code;
        layer_end(layer, "peer_closed", cause.text);
    } else if (wslay_is_ctrl_frame(item->opcode)) {
        layer_alive(layer);
        if (item->opcode == WSLAY_PING)
            send_frame(it, WSLAY_PONG, item->bytes);
    } else {
        layer->transport->reads_text = item->opcode == WSLAY_TEXT_FRAME;
        layer_up(layer, item->bytes);
    }
}

static void read_frames(struct websocket *it, struct slice bytes) {
    size_t limit = layer_listener(&it->layer)->max_message;
    struct websocket_item item;
    it->reader.input = bytes;
    it->reader.lenient_utf8 = layer_listener(&it->layer)->lenient_utf8;
    while (!it->layer.transport->ended &&
           websocket_next(&it->reader, limit, &item) != WEBSOCKET_WAIT)
        take_item(it, &item);
    if (it->layer.transport->ended)
        websocket_reader_close(&it->reader);
    websocket_keep_header(&it->reader, bytes);
    it->layer.unfinished = websocket_is_unfinished(&it->reader);
}

static void websocket_read(struct layer *layer, struct slice bytes) {
    struct websocket *it = websocket_of(layer);
    if (it->phase == PHASE_OPEN)
        read_frames(it, bytes);
    else if (it->phase == PHASE_REQUEST)
        read_request(it, bytes);
    else if (it->phase == PHASE_DECIDING && bytes.size)
        refuse_request(it, HTTP_STATUS_BAD_REQUEST, "bytes came before the upgrade was answered");
    layer->footprint =
        (uint32_t)(buffer_footprint(it->reader.message) + buffer_footprint(it->request.held));
}

static void websocket_write(struct layer *layer, struct slice bytes) {
    bool is_text = layer->transport->writes_text;
    send_frame(websocket_of(layer), is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, bytes);
}

static void websocket_ping(struct layer *layer) {
    send_frame(websocket_of(layer), WSLAY_PING, slice_text(""));
}

static void websocket_decide(struct layer *layer, uint16_t status, struct slice headers) {
    struct websocket *it = websocket_of(layer);
    if (it->phase != PHASE_DECIDING)
        return;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        struct buffer *response = NULL;
        upgrade_accept(&response, it->key, headers);
        buffer_append(&response, buffer_slice(it->early));
        it->phase = PHASE_OPEN;
        send_and_release(it, response);
    } else {
        struct error cause;
        error_set(&cause, "status %u", status);
        respond_with_refusal(it, status, headers, upgrade_status_text(status));
        layer_end(layer, "refused", cause.text);
    }
    buffer_release(&it->early);
}

static uint16_t code_for(const char *reason) {
    static const struct {
        uint16_t code;
        const char *reasons[7];
    } CODES[] = {
        {WSLAY_CODE_GOING_AWAY, {"shutdown"}},
        {WSLAY_CODE_PROTOCOL_ERROR,
         {"bad_magic", "bad_version", "bad_flags", "bad_length", "bad_check", "garbage"}},
        {WSLAY_CODE_MESSAGE_TOO_BIG, {"frame_too_large"}},
        {WSLAY_CODE_INTERNAL_SERVER_ERROR, {"worker_reset"}},
        {WSLAY_CODE_NORMAL_CLOSURE, {"peer_closed", "script", "replaced"}},
    };
    for (size_t i = 0; i < COUNT_OF(CODES); i++)
        for (const char *const *name = CODES[i].reasons; *name; name++)
            if (!strcmp(*name, reason))
                return CODES[i].code;
    return WSLAY_CODE_POLICY_VIOLATION;
}

static void websocket_finish(struct layer *layer, const char *reason) {
    struct websocket *it = websocket_of(layer);
    if (it->phase == PHASE_OPEN) {
        uint16_t code = it->close_code ? it->close_code : code_for(reason);
        struct buffer *body = NULL;
        buffer_printf(&body, "%c%c%s", code >> 8, code & 0xff, reason);
        send_frame(it, WSLAY_CONNECTION_CLOSE, buffer_slice(body));
        buffer_release(&body);
    } else if (it->phase == PHASE_DECIDING || (it->phase == PHASE_REQUEST && it->request.held)) {
        bool is_ours = it->phase == PHASE_DECIDING || !strcmp(reason, "shutdown");
        respond_with_refusal(
            it, is_ours ? HTTP_STATUS_SERVICE_UNAVAILABLE : HTTP_STATUS_REQUEST_TIMEOUT,
            slice_text(""), reason);
    }
    it->phase = PHASE_OVER;
}

static void websocket_free(struct layer *layer) {
    struct websocket *it = websocket_of(layer);
    websocket_reader_close(&it->reader);
    buffer_release(&it->request.held);
    buffer_release(&it->early);
    free(it);
}

static const char *const PHASE_NAMES[] = {"request", "deciding", "open", "over"};

static void websocket_save(struct layer *layer, struct saved map) {
    const struct websocket *it = websocket_of(layer);
    struct buffer *frames = NULL;
    websocket_reader_save(&it->reader, &frames);
    save_text(map, "phase", PHASE_NAMES[it->phase]);
    save_bytes(map, "request", buffer_slice(it->request.held));
    save_bytes(map, "frames", buffer_slice(frames));
    buffer_release(&frames);
}

struct layer *websocket_layer_new(void) {
    static const struct layer_type TYPE = {.name = "websocket",
                                           .save = websocket_save,
                                           .read = websocket_read,
                                           .write = websocket_write,
                                           .finish = websocket_finish,
                                           .free = websocket_free,
                                           .decide = websocket_decide,
                                           .ping = websocket_ping};
    struct websocket *it = memory_new(1, sizeof *it);
    it->layer.type = &TYPE;
    return &it->layer;
}

/* No connection is saved while it waits for the script's decision, since that is a handler's. */
struct layer *websocket_layer_restore(const struct tape_item *saved) {
    struct websocket *it = websocket_of(websocket_layer_new());
    while (it->phase < PHASE_OVER && !saved_is(saved, "phase", PHASE_NAMES[it->phase]))
        it->phase++;
    buffer_append(&it->request.held, saved_bytes(saved, "request"));
    struct slice frames = it->reader.input = saved_bytes(saved, "frames");
    if (frames.size &&
        websocket_next(&it->reader, UINT32_MAX, &(struct websocket_item){0}) != WEBSOCKET_WAIT) {
        websocket_free(&it->layer);
        return NULL;
    }
    websocket_keep_header(&it->reader, frames);
    it->layer.unfinished = websocket_is_unfinished(&it->reader);
    it->layer.footprint = (uint32_t)buffer_footprint(it->reader.message);
    return &it->layer;
}
