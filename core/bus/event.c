#include "bus/event.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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
    char second[32];
    struct tm fields;
    strftime(second, sizeof second, "%FT%T",
             gmtime_r(&(time_t){(time_t)(event->time / 1000)}, &fields));
    buffer_printf(out, "{\"id\":\"%s\",\"time\":\"%s.%03uZ\"", cursor_format(event->id).text,
                  second, (unsigned)(event->time % 1000));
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

static void take_bytes(struct slice *rest, struct slice *field) {
    field->bytes = rest->bytes;
    *rest = slice_skip(*rest, field->size);
}

bool page_take(struct slice *rest, struct event *event) {
    if (!rest->size)
        return false;
    memcpy(event, rest->bytes, sizeof *event);
    *rest = slice_skip(*rest, sizeof *event);
    take_bytes(rest, &event->device);
    take_bytes(rest, &event->topic);
    take_bytes(rest, &event->data);
    take_bytes(rest, &event->cause);
    return true;
}
