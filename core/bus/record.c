#include "bus/record.h"

#include <endian.h>

struct __attribute__((packed)) record_head {
    uint32_t data_size;
    uint16_t device_size;
    uint8_t topic_size;
};

void record_append(struct buffer **out, struct slice device, struct slice topic,
                   struct slice data) {
    struct record_head head = {htole32((uint32_t)data.size), htole16((uint16_t)device.size),
                               (uint8_t)topic.size};
    buffer_append(out, slice_of(&head, sizeof head));
    buffer_append(out, device);
    buffer_append(out, topic);
    buffer_append(out, data);
}

bool record_take(struct slice *records, struct event *event) {
    struct record_head head;
    if (records->size < sizeof head)
        return false;
    memcpy(&head, records->bytes, sizeof head);
    size_t device_size = le16toh(head.device_size), data_size = le32toh(head.data_size);
    size_t size = sizeof head + device_size + head.topic_size + data_size;
    if (records->size < size)
        return false;
    event->device = slice_of(records->bytes + sizeof head, device_size);
    event->topic = slice_of(event->device.bytes + device_size, head.topic_size);
    event->data = slice_of(event->topic.bytes + head.topic_size, data_size);
    *records = slice_skip(*records, size);
    return true;
}
