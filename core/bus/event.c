#include "bus/event.h"

#include <stdlib.h>

#include "wire/json.h"

/* The parts have a fixed width, so that one store's ids sort as text. */
enum { DIGITS = 16, PART = DIGITS + 1 };

static void write_part(char *text, uint64_t number) {
    for (int i = DIGITS - 1; i >= 0; i--, number /= 16)
        text[i] = "0123456789abcdef"[number % 16];
}

struct cursor_text cursor_format(struct cursor cursor) {
    struct cursor_text out = {.text[DIGITS] = '-'};
    write_part(out.text, cursor.store);
    write_part(out.text + PART, cursor.number);
    if (cursor.epoch) { /* The ids of store format 1 have none. */
        out.text[PART + DIGITS] = '-';
        write_part(out.text + PART + PART, cursor.epoch);
    }
    return out;
}

bool cursor_parse(struct cursor *cursor, struct slice text) {
    struct cursor_text copy = {0};
    if (text.size >= sizeof copy.text)
        return false;
    memcpy(copy.text, text.bytes, text.size);
    *cursor = (struct cursor){strtoull(copy.text, NULL, 16), strtoull(copy.text + PART, NULL, 16),
                              strtoull(copy.text + PART + PART, NULL, 16)};
    return cursor->store && slice_is(text, cursor_format(*cursor).text);
}

static void append_value(struct buffer **out, struct slice msgpack) {
    if (!json_from_msgpack(out, msgpack, &(struct error){0}))
        buffer_append(out, slice_text("null"));
}

static void append_text(struct buffer **out, const char *lead, struct slice text) {
    buffer_append(out, slice_text(lead));
    if (text.size)
        json_from_text(out, text);
    else
        buffer_append(out, slice_text("null"));
}

void event_to_json(struct buffer **out, const struct event *event) {
    buffer_append(out, slice_text("{\"id\":\""));
    buffer_append(out, slice_text(cursor_format(event->id).text));
    buffer_append(out, slice_text("\",\"time\":"));
    json_from_decimal(out, false, event->time, 3);
    append_text(out, ",\"device\":", event->device);
    append_text(out, ",\"listener\":", event->listener);
    append_text(out, ",\"tenant\":", event->tenant);
    append_text(out, ",\"topic\":", event->topic);
    buffer_append(out, slice_text(",\"data\":"));
    append_value(out, event->data);
    if (event->cause.size)
        append_text(out, ",\"cause\":", event->cause);
    buffer_append(out, slice_text("}"));
}

/* In a page, each event is its struct and then the bytes of its slices. */
void page_append(struct buffer **page, const struct event *event) {
    buffer_append(page, slice_of(event, sizeof *event));
    buffer_append(page, event->device);
    buffer_append(page, event->listener);
    buffer_append(page, event->tenant);
    buffer_append(page, event->topic);
    buffer_append(page, event->data);
    buffer_append(page, event->cause);
}

bool page_take(struct slice *rest, struct event *event) {
    if (!rest->size)
        return false;
    memcpy(event, slice_take(rest, sizeof *event).bytes, sizeof *event);
    event->device = slice_take(rest, event->device.size);
    event->listener = slice_take(rest, event->listener.size);
    event->tenant = slice_take(rest, event->tenant.size);
    event->topic = slice_take(rest, event->topic.size);
    event->data = slice_take(rest, event->data.size);
    event->cause = slice_take(rest, event->cause.size);
    return true;
}
