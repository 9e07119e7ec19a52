#include "wire/mqtt_topic.h"

#include <unistr.h>

#include "wire/mqtt.h"

static bool has(struct slice bytes, uint8_t byte) {
    return bytes.size && memchr(bytes.bytes, byte, bytes.size);
}

bool mqtt_is_text(struct slice bytes) {
    return bytes.size <= MQTT_STRING_LIMIT && !has(bytes, 0) && !u8_check(bytes.bytes, bytes.size);
}

bool mqtt_is_topic(struct slice bytes) {
    return bytes.size && mqtt_is_text(bytes) && !has(bytes, '+') && !has(bytes, '#');
}

/* After the last level, `rest->bytes` is NULL. */
static struct slice take_level(struct slice *rest) {
    const uint8_t *slash = memchr(rest->bytes, '/', rest->size);
    struct slice level = slice_take(rest, slash ? (size_t)(slash - rest->bytes) : rest->size);
    *rest = slash ? slice_skip(*rest, 1) : (struct slice){0};
    return level;
}

bool mqtt_is_filter(struct slice bytes) {
    if (!bytes.size || !mqtt_is_text(bytes))
        return false;
    while (bytes.bytes) {
        struct slice level = take_level(&bytes);
        if (has(level, '#') ? level.size > 1 || bytes.bytes : has(level, '+') && level.size > 1)
            return false;
    }
    return true;
}

bool mqtt_matches(struct slice filter, struct slice topic) {
    if (topic.bytes[0] == '$' && filter.bytes[0] != '$')
        return false;
    while (filter.bytes) {
        struct slice wanted = take_level(&filter);
        if (slice_is(wanted, "#"))
            return true;
        if (!topic.bytes || !(slice_equal(take_level(&topic), wanted) || slice_is(wanted, "+")))
            return false;
    }
    return !topic.bytes;
}
