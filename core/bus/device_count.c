#include "bus/device_count.h"

#include <endian.h>
#include <stdlib.h>

#include "base/hash.h"
#include "wire/little_endian.h"

enum { IS_ONLINE = 1, WAS_HEARD = 2, FLAG_BITS = 2, LEVEL_LIMIT = 32 };

static uint64_t entry_at(const void *bytes, size_t index) {
    uint64_t entry;
    memcpy(&entry, (const uint8_t *)bytes + index * sizeof entry, sizeof entry);
    return le64toh(entry);
}

static void offer(struct device_sample *sample, uint64_t entry) {
    if (!(entry >> FLAG_BITS & ((UINT64_C(1) << sample->level) - 1)))
        le64_append(&sample->entries, entry);
}

static void offer_all(struct device_sample *sample, struct slice entries) {
    for (size_t i = 0; i < entries.size / sizeof(uint64_t); i++)
        offer(sample, entry_at(entries.bytes, i));
}

static void raise_level(struct device_sample *sample, unsigned level) {
    struct buffer *old = sample->entries;
    *sample = (struct device_sample){.level = level < LEVEL_LIMIT ? level : LEVEL_LIMIT};
    offer_all(sample, buffer_slice(old));
    buffer_release(&old);
}

void device_sample_add(struct device_sample *sample, struct slice id, bool is_online,
                       bool was_heard) {
    static const struct hash_key KEY; /* All nodes must hash alike. */
    offer(sample, hash_bytes(&KEY, id) << FLAG_BITS | (is_online ? IS_ONLINE : 0) |
                      (was_heard ? WAS_HEARD : 0));
    if (buffer_size(sample->entries) > DEVICE_SAMPLE_LIMIT * sizeof(uint64_t))
        raise_level(sample, sample->level + 1);
}

void device_sample_merge(struct device_sample *sample, struct slice entries, unsigned level) {
    if (level > sample->level)
        raise_level(sample, level);
    offer_all(sample, entries);
}

static int compare_entries(const void *one, const void *other) {
    return (entry_at(one, 0) > entry_at(other, 0)) - (entry_at(one, 0) < entry_at(other, 0));
}

struct device_totals device_sample_count(struct device_sample *sample,
                                         enum presence_filter filter) {
    struct device_totals totals = {.is_estimate = sample->level > 0};
    size_t count = buffer_size(sample->entries) / sizeof(uint64_t);
    if (!count)
        return totals;
    uint8_t *bytes = sample->entries->bytes;
    qsort(bytes, count, sizeof(uint64_t), compare_entries);
    for (size_t i = 0; i < count;) {
        uint64_t merged = entry_at(bytes, i);
        while (++i < count && entry_at(bytes, i) >> FLAG_BITS == merged >> FLAG_BITS)
            merged |= entry_at(bytes, i);
        device_totals_add(&totals, filter, merged & IS_ONLINE, merged & WAS_HEARD,
                          UINT64_C(1) << sample->level);
    }
    return totals;
}
