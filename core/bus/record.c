#include "bus/record.h"

#include <endian.h>

enum { ALL_FIELDS = (1 << RECORD_FIELD_COUNT) - 1, VARINT_LIMIT = 10 };

static const size_t FIELD_OFFSETS[RECORD_FIELD_COUNT] = {
    [RECORD_DATA] = offsetof(struct event, data),
    [RECORD_DEVICE] = offsetof(struct event, device),
    [RECORD_TOPIC] = offsetof(struct event, topic),
    [RECORD_LISTENER] = offsetof(struct event, listener),
    [RECORD_TENANT] = offsetof(struct event, tenant),
};

static struct slice get_field(const struct event *event, unsigned field) {
    return *(const struct slice *)((const char *)event + FIELD_OFFSETS[field]);
}

static uint8_t *write_varint(uint8_t *at, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

static bool take_varint(struct slice *rest, uint64_t *number) {
    *number = 0;
    for (unsigned shift = 0; rest->size && shift < 64; shift += 7) {
        uint8_t byte = slice_take(rest, 1).bytes[0];
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static uint8_t *write_field(uint8_t *at, struct slice value) {
    at = write_varint(at, value.size);
    return value.size ? mempcpy(at, value.bytes, value.size) : at;
}

/* Makes room for a record with all of the event's fields, and returns where it begins. */
static uint8_t *reserve_record(struct buffer **out, const struct event *event) {
    size_t size = VARINT_LIMIT;
    for (unsigned field = 0; field < RECORD_FIELD_COUNT; field++)
        size += VARINT_LIMIT + get_field(event, field).size;
    return buffer_reserve(out, size);
}

void record_append(struct buffer **out, const struct event *event) {
    uint8_t *start = reserve_record(out, event), *at = write_varint(start, ALL_FIELDS);
    for (unsigned field = 0; field < RECORD_FIELD_COUNT; field++)
        at = write_field(at, get_field(event, field));
    (*out)->end += (size_t)(at - start);
}

size_t record_size(const struct event *event) {
    uint8_t varint[VARINT_LIMIT];
    size_t size = (size_t)(write_varint(varint, ALL_FIELDS) - varint);
    for (unsigned field = 0; field < RECORD_FIELD_COUNT; field++) {
        size_t field_size = get_field(event, field).size;
        size += (size_t)(write_varint(varint, field_size) - varint) + field_size;
    }
    return size;
}

void record_batch_add(struct record_batch *batch, const struct event *event) {
    uint8_t *start = reserve_record(&batch->bytes, event);
    const uint8_t *first = buffer_slice(batch->bytes).bytes;
    /* The data is never left out, so that a batch's size bounds the work of reading it. */
    unsigned fields = 1U << RECORD_DATA;
    for (unsigned field = RECORD_DATA + 1; field < RECORD_FIELD_COUNT; field++) {
        struct slice latest =
            slice_of(first + batch->latest[field].offset, batch->latest[field].size);
        if (!slice_equal(latest, get_field(event, field)))
            fields |= 1U << field;
    }
    uint8_t *at = write_varint(start, fields);
    for (unsigned field = 0; field < RECORD_FIELD_COUNT; field++) {
        if (!(fields >> field & 1))
            continue;
        struct slice value = get_field(event, field);
        at = write_field(at, value);
        batch->latest[field].offset = (size_t)(at - first) - value.size;
        batch->latest[field].size = value.size;
    }
    batch->bytes->end += (size_t)(at - start);
    batch->count++;
}

bool record_take(struct slice *records, struct event *event) {
    struct slice rest = *records;
    uint64_t fields, size;
    if (!take_varint(&rest, &fields))
        return false;
    for (unsigned field = 0; fields; field++, fields >>= 1) {
        if (!(fields & 1))
            continue;
        if (!take_varint(&rest, &size) || size > rest.size)
            return false;
        struct slice value = slice_take(&rest, size);
        if (field < RECORD_FIELD_COUNT)
            *(struct slice *)((char *)event + FIELD_OFFSETS[field]) = value;
    }
    *records = rest;
    return true;
}

bool record_take_format_1(struct slice *records, struct event *event) {
    struct __attribute__((packed)) {
        uint32_t data_size;
        uint16_t device_size;
        uint8_t topic_size;
    } head;
    if (records->size < sizeof head)
        return false;
    memcpy(&head, records->bytes, sizeof head);
    size_t device_size = le16toh(head.device_size), data_size = le32toh(head.data_size);
    if (records->size < sizeof head + device_size + head.topic_size + data_size)
        return false;
    *records = slice_skip(*records, sizeof head);
    event->device = slice_take(records, device_size);
    event->topic = slice_take(records, head.topic_size);
    event->data = slice_take(records, data_size);
    return true;
}
