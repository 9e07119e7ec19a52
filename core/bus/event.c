#include "bus/event.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "wire/json.h"
#include "wire/pack.h"

/* Both halves have a fixed width, so that one store's ids sort as text. */
enum { HALF = 16 };

struct cursor_text cursor_format(struct cursor cursor) {
    struct cursor_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64 "-%016" PRIx64, cursor.store, cursor.number);
    return out;
}

bool cursor_parse(struct cursor *cursor, struct slice text) {
    struct cursor_text copy = {0};
    if (text.size != 2 * HALF + 1)
        return false;
    memcpy(copy.text, text.bytes, text.size);
    *cursor =
        (struct cursor){strtoull(copy.text, NULL, 16), strtoull(copy.text + HALF + 1, NULL, 16)};
    return cursor->store && slice_is(text, cursor_format(*cursor).text);
}

static void append_member(struct buffer **out, const char *name, struct slice msgpack) {
    buffer_printf(out, ",\"%s\":", name);
    if (!json_from_msgpack(out, msgpack, &(struct error){0}))
        buffer_printf(out, "null");
}

static void append_text(struct buffer **out, const char *name, struct slice text) {
    struct buffer *packed = NULL;
    if (text.size)
        pack_string(&packed, text);
    append_member(out, name, buffer_slice(packed));
    buffer_release(&packed);
}

void event_to_json(struct buffer **out, const struct event *event) {
    buffer_printf(out, "{\"id\":\"%s\",\"time\":%" PRIu64 ".%03" PRIu64,
                  cursor_format(event->id).text, event->time / 1000, event->time % 1000);
    append_text(out, "device", event->device);
    append_text(out, "topic", event->topic);
    append_member(out, "data", event->data);
    if (event->cause.size)
        append_text(out, "cause", event->cause);
    buffer_printf(out, "}");
}

/* In a page, each event is its struct and then the bytes of its slices. */
void page_append(struct buffer **page, const struct event *event) {
    buffer_append(page, slice_of(event, sizeof *event));
    buffer_append(page, event->device);
    buffer_append(page, event->topic);
    buffer_append(page, event->data);
    buffer_append(page, event->cause);
}

bool page_take(struct slice *rest, struct event *event) {
    if (!rest->size)
        return false;
    memcpy(event, slice_take(rest, sizeof *event).bytes, sizeof *event);
    event->device = slice_take(rest, event->device.size);
    event->topic = slice_take(rest, event->topic.size);
    event->data = slice_take(rest, event->data.size);
    event->cause = slice_take(rest, event->cause.size);
    return true;
}
