#include "bus/registry.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unicase.h>
#include <unistr.h>

#include "base/clock.h"
#include "base/memory.h"
#include "wire/little_endian.h"

enum {
    SLICES_END = offsetof(struct device_record, source),
    SLICE_COUNT = SLICES_END / sizeof(struct slice),
    NUMBER_COUNT = (sizeof(struct device_record) - SLICES_END) / sizeof(uint64_t),
};

static void put_slice(struct buffer **out, struct slice bytes) {
    uint32_t size = htole32((uint32_t)bytes.size);
    buffer_append(out, slice_of(&size, sizeof size));
    buffer_append(out, bytes);
}

static bool take_slice(struct slice *rest, struct slice *bytes) {
    uint32_t size;
    if (rest->size < sizeof size)
        return false;
    memcpy(&size, slice_take(rest, sizeof size).bytes, sizeof size);
    if (le32toh(size) > rest->size)
        return false;
    *bytes = slice_take(rest, le32toh(size));
    return true;
}

/* The counts come first, so that a node can read the records of a newer or older version. */
void device_record_append(struct buffer **out, const struct device_record *record) {
    const char *fields = (const char *)record;
    buffer_append(out, slice_of((uint8_t[]){SLICE_COUNT, NUMBER_COUNT}, 2));
    for (size_t i = 0; i < SLICE_COUNT; i++)
        put_slice(out, ((const struct slice *)fields)[i]);
    for (size_t i = 0; i < NUMBER_COUNT; i++)
        le64_append(out, ((const uint64_t *)(fields + SLICES_END))[i]);
}

bool device_record_take(struct slice *rest, struct device_record *record) {
    if (rest->size < 2)
        return false;
    *record = (struct device_record){0};
    const uint8_t *counts = slice_take(rest, 2).bytes;
    struct slice *slices = (struct slice *)record, unknown_slice;
    uint64_t *numbers = (uint64_t *)((char *)record + SLICES_END), unknown_number;
    for (size_t i = 0; i < counts[0]; i++)
        if (!take_slice(rest, i < SLICE_COUNT ? &slices[i] : &unknown_slice))
            return false;
    for (size_t i = 0; i < counts[1]; i++)
        if (!le64_take(rest, i < NUMBER_COUNT ? &numbers[i] : &unknown_number))
            return false;
    return record->id.size <= DEVICE_ID_LIMIT && record->source <= SOURCE_API;
}

void latest_append(struct buffer **out, struct latest value) {
    put_slice(out, value.topic);
    put_slice(out, value.data);
    le64_append(out, value.time);
    put_slice(out, value.tenant);
}

bool latest_take(struct slice *rest, struct latest *value) {
    return take_slice(rest, &value->topic) && take_slice(rest, &value->data) &&
           le64_take(rest, &value->time) && take_slice(rest, &value->tenant);
}

/* Keeps `kept` sorted from the oldest to the newest, and returns its new count. */
static size_t keep_latest(struct latest *kept, size_t count, struct latest value) {
    size_t gone = 0;
    while (gone < count && !slice_equal(kept[gone].topic, value.topic))
        gone++;
    if (gone == LATEST_LIMIT)
        gone = 0;
    if (gone < count) {
        if (kept[gone].time > value.time)
            return count;
        memmove(kept + gone, kept + gone + 1, (--count - gone) * sizeof *kept);
    }
    size_t place = count;
    for (; place && kept[place - 1].time > value.time; place--)
        kept[place] = kept[place - 1];
    kept[place] = value;
    return count + 1;
}

void latest_merge(struct buffer **out, struct slice older, struct slice newer) {
    struct latest kept[LATEST_LIMIT], value;
    size_t count = 0;
    while (latest_take(&older, &value))
        count = keep_latest(kept, count, value);
    while (latest_take(&newer, &value))
        count = keep_latest(kept, count, value);
    for (size_t i = 0; i < count; i++)
        latest_append(out, kept[i]);
}

void device_record_merge(struct device_record *record, const struct device_record *other,
                         struct buffer **storage) {
    bool logged_in_later =
        other->online != record->online ? other->online : other->login_time > record->login_time;
    if (other->tenant_is_given ? !record->tenant_is_given || other->source > record->source
                               : !record->tenant_is_given && logged_in_later)
        record->tenant = other->tenant;
    if (other->source > record->source) {
        record->source = other->source;
        record->enabled = other->enabled;
        record->attributes = other->attributes;
    }
    if (logged_in_later) {
        record->login_time = other->login_time;
        record->listener = other->listener;
        record->peer = other->peer;
    }
    if (other->offline_time > record->offline_time) {
        record->offline_time = other->offline_time;
        record->offline_reason = other->offline_reason;
    }
    if (other->refused_last_us > record->refused_last_us) {
        record->refused_last_us = other->refused_last_us;
        record->refused_cause = other->refused_cause;
        record->refused_detail = other->refused_detail;
        record->refused_listener = other->refused_listener;
        record->refused_peer = other->refused_peer;
    }
    record->refused_first = MIN(record->refused_first, other->refused_first);
    record->refused_count += other->refused_count;
    record->tenant_is_given |= other->tenant_is_given;
    record->overlap_until = MAX(record->overlap_until, other->overlap_until);
    record->has_switched |= other->has_switched;
    record->online |= other->online;
    record->last_heard = MAX(record->last_heard, other->last_heard);

    struct buffer *merged = NULL;
    latest_merge(&merged, other->latest, record->latest);
    buffer_release(storage);
    *storage = merged;
    record->latest = buffer_slice(merged);
}

const char *const REGISTRY_FILTER_NAMES[] = {"search",     "online",  "listener", "tenant",
                                             "silent_for", "enabled", NULL};

/* Folds the case of any script's letters. Returns false if the result and its NUL do not fit. */
static bool fold_case(char *to, size_t room, struct slice text) {
    size_t size = room - 1;
    uint8_t *folded = u8_casefold(text.bytes, text.size, NULL, NULL, (uint8_t *)to, &size);
    if (folded != (uint8_t *)to) {
        free(folded);
        return false;
    }
    to[size] = '\0';
    return true;
}

static bool set_text(char *to, size_t room, const char *name, struct slice text,
                     struct error *error) {
    if (!text.size || text.size >= room)
        return error_set(error, "\"%s\" must be text of 1 to %zu bytes", name, room - 1);
    *(char *)mempcpy(to, text.bytes, text.size) = '\0';
    return true;
}

static bool set_silence(struct registry_filter *filter, struct slice text, struct error *error) {
    char digits[DEVICE_ID_LIMIT + 1], *end;
    registry_copy_id(digits, text);
    double seconds = strtod(digits, &end);
    uint64_t now = clock_unix_us() / 1000;
    if (end == digits || *end || !(seconds >= 0 && seconds <= 1e9))
        return error_set(error, "\"silent_for\" must be a number of seconds, such as 86400");
    filter->silent_since = now - MIN((uint64_t)(seconds * 1000), now - 1);
    return true;
}

bool registry_filter_set(struct registry_filter *filter, const char *name, struct slice text,
                         struct error *error) {
    if (text.size && (memchr(text.bytes, 0, text.size) || u8_check(text.bytes, text.size)))
        return error_set(error, "\"%s\" must be UTF-8 text without a NUL", name);
    if (!strcmp(name, "search"))
        return !text.size || fold_case(filter->search, sizeof filter->search, text) ||
               error_set(error, "\"search\" must be text of up to %d bytes", DEVICE_ID_LIMIT);
    if (!strcmp(name, "listener"))
        return set_text(filter->listener, sizeof filter->listener, name, text, error);
    if (!strcmp(name, "tenant"))
        return set_text(filter->tenant, sizeof filter->tenant, name, text, error);
    if (!strcmp(name, "silent_for"))
        return set_silence(filter, text, error);
    if (!strcmp(name, "online"))
        filter->online = slice_is(text, "true") ? ONLY_ONLINE : ONLY_OFFLINE;
    else if (!strcmp(name, "enabled"))
        filter->enabled = slice_is(text, "true") ? ONLY_ENABLED : ONLY_DISABLED;
    else
        return error_set(error, "a filter has no \"%s\"", name);
    return slice_is(text, "true") || slice_is(text, "false") ||
           error_set(error, "\"%s\" must be true or false", name);
}

bool registry_filter_matches_id(const struct registry_filter *filter, struct slice id) {
    if (!filter->search[0])
        return true;
    char folded[3 * DEVICE_ID_LIMIT + 1];
    uint8_t all_bits = 0;
    id.size = MIN(id.size, DEVICE_ID_LIMIT);
    /* A search runs this for every id, and nearly all of them are ASCII. */
    for (size_t i = 0; i < id.size; i++) {
        all_bits |= id.bytes[i];
        folded[i] = (char)(id.bytes[i] | ((uint8_t)(id.bytes[i] - 'A') < 26) << 5);
    }
    folded[id.size] = '\0';
    return (all_bits < 0x80 || fold_case(folded, sizeof folded, id)) &&
           strstr(folded, filter->search);
}

bool registry_filter_matches(const struct registry_filter *filter,
                             const struct device_record *record) {
    return record->source != SOURCE_NONE &&
           (!filter->listener[0] || slice_is(record->listener, filter->listener)) &&
           (!filter->tenant[0] || slice_is(record->tenant, filter->tenant)) &&
           filter->online != (record->online ? ONLY_OFFLINE : ONLY_ONLINE) &&
           filter->enabled != (record->enabled ? ONLY_DISABLED : ONLY_ENABLED) &&
           (!filter->silent_since || record->last_heard <= filter->silent_since) &&
           registry_filter_matches_id(filter, record->id);
}
