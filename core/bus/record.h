/* An event's fields as bytes, in STORE_PUBLISH and on disk.
 *
 *     | a bit for each field that follows | size | bytes | size | bytes | ...
 *
 * The bits and the sizes are unsigned LEB128. A field that a record leaves out has the value that
 * it had in the record before, or is empty in the first. A new field therefore takes the next bit,
 * and reads as empty in the records that were stored without it. */
#pragma once

#include "bus/event.h"

/* These are the numbers of the bits on disk. */
enum record_field {
    RECORD_DATA,
    RECORD_DEVICE,
    RECORD_TOPIC,
    RECORD_LISTENER,
    RECORD_TENANT,
    RECORD_FIELD_COUNT
};

/* Appends a record that has every field, so that it can be read without those before it. */
void record_append(struct buffer **out, const struct event *event);

/* Returns how many bytes `record_append` writes. */
size_t record_size(const struct event *event);

/* Records that leave out what repeats the record before. A zeroed batch is empty. */
struct record_batch {
    struct buffer *bytes;
    uint64_t count;
    struct {
        size_t offset, size;
    } latest[RECORD_FIELD_COUNT]; /* where each field's latest value lies in `bytes` */
};

void record_batch_add(struct record_batch *batch, const struct event *event);

/* Takes one record off the front of `records`, and sets the fields that it has. To read a batch,
 * pass the same event each time, zeroed at first. Returns false if no record is whole. */
bool record_take(struct slice *records, struct event *event);

/* Does the same for a record of store format 1, which has no listener and no tenant.
 *
 *     | data size 4 | device size 2 | topic size 1 | device | topic | data |     little-endian */
bool record_take_format_1(struct slice *records, struct event *event);
