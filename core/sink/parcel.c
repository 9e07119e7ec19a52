#include "sink/parcel.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

struct parcel *parcel_new(const struct event *event) {
    struct parcel *parcel = memory_new(1, sizeof *parcel);
    parcel->id = event->id;
    buffer_append(&parcel->storage, event->device);
    buffer_append(&parcel->storage, event->topic);
    event_to_json(&parcel->storage, event);
    struct slice all = buffer_slice(parcel->storage);
    parcel->device = slice_of(all.bytes, event->device.size);
    parcel->topic = slice_of(all.bytes + event->device.size, event->topic.size);
    parcel->json = slice_skip(all, event->device.size + event->topic.size);
    return parcel;
}

void parcel_free(struct parcel *parcel) {
    buffer_release(&parcel->storage);
    free(parcel);
}

void parcel_answer(struct parcel *parcel, enum answer answer, const char *cause) {
    parcel->answer = answer;
    snprintf(parcel->cause, sizeof parcel->cause, "%s", cause);
}

static bool is_plain(uint8_t byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '-' || byte == '_';
}

static void append_part(struct buffer **out, char separator, struct slice text) {
    buffer_append(out, slice_of(&separator, 1));
    if (!text.size)
        buffer_append(out, slice_text("%"));
    for (size_t i = 0; i < text.size; i++) {
        if (is_plain(text.bytes[i]))
            buffer_append(out, slice_of(&text.bytes[i], 1));
        else
            buffer_printf(out, "%%%02X", text.bytes[i]);
    }
}

const char *parcel_route(const struct parcel *parcel, struct buffer **out, const char *prefix,
                         char separator) {
    buffer_clear(*out);
    buffer_append(out, slice_text(prefix));
    append_part(out, separator, parcel->device);
    append_part(out, separator, parcel->topic);
    buffer_append(out, slice_of("", 1));
    return (const char *)buffer_slice(*out).bytes;
}
