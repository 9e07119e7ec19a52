/* Devices' records, and the queries by which threads read them from the store or the cluster. Times
 * are Unix milliseconds, and 0 means never. */
#pragma once

#include "base/error.h"
#include "bus/event.h"
#include "config/device_cell.h"

enum { REGISTRY_PAGE_LIMIT = 1000, LATEST_LIMIT = 32, LISTENER_NAME_LIMIT = 255 };

/* Each source wins over those before it. */
enum record_source { SOURCE_NONE, SOURCE_LOGIN, SOURCE_LIST, SOURCE_API };

/* The slices come first and the numbers after them. Nodes exchange both in this order, so a new
 * field goes at the end of its kind. */
struct device_record {
    struct slice id, tenant;
    struct slice attributes;     /* a msgpack map, or empty */
    struct slice listener, peer; /* of the last login */
    struct slice offline_reason;
    struct slice refused_cause, refused_detail, refused_listener, refused_peer;
    struct slice latest; /* See `latest_take`. */

    uint64_t source; /* enum record_source */
    uint64_t enabled, online;
    uint64_t tenant_is_given; /* The API or the list names the tenant, and not only a login. */
    uint64_t login_time, last_heard, offline_time;
    uint64_t refused_first, refused_last_us, refused_count;
    uint64_t overlap_until, has_switched; /* of a secret that is being rotated */
};

void device_record_append(struct buffer **out, const struct device_record *record);

/* Takes a record off the front of `rest`, to which it then points. Returns false if none is whole.
 */
bool device_record_take(struct slice *rest, struct device_record *record);

/* Adds what another node knows of the same device. `storage` holds the merged latest values. */
void device_record_merge(struct device_record *record, const struct device_record *other,
                         struct buffer **storage);

/* The newest event of one topic. */
struct latest {
    struct slice topic, data;
    uint64_t time;
    struct slice tenant; /* This is the event's. The device may have another by now. */
};

void latest_append(struct buffer **out, struct latest value);
bool latest_take(struct slice *rest, struct latest *value);

/* Appends the newest value of each of the newest topics. On a tie, `newer` wins. */
void latest_merge(struct buffer **out, struct slice older, struct slice newer);

/* A zeroed filter matches every device. */
struct registry_filter {
    char search[DEVICE_ID_LIMIT + 1]; /* in lower case */
    char listener[LISTENER_NAME_LIMIT + 1], tenant[TENANT_LIMIT + 1];
    enum presence_filter { ANY_PRESENCE, ONLY_ONLINE, ONLY_OFFLINE } online;
    enum admission_filter { ANY_ADMISSION, ONLY_ENABLED, ONLY_DISABLED } enabled;
    uint64_t silent_since; /* only devices that were not heard after this time */
};

/* The names that `registry_filter_set` takes, which end in NULL. */
extern const char *const REGISTRY_FILTER_NAMES[];

/* Sets one member from the text that a user gave for it. */
bool registry_filter_set(struct registry_filter *filter, const char *name, struct slice text,
                         struct error *error);

bool registry_filter_matches_id(const struct registry_filter *filter, struct slice id);
bool registry_filter_matches(const struct registry_filter *filter,
                             const struct device_record *record);

struct registry_query {
    struct registry_filter filter;
    char after[DEVICE_ID_LIMIT + 1];
    uint32_t limit;
    bool with_latest;
    /* Read the whole refused list instead, in no order. An entry's id may be empty, and of the
     * filter only the tenant applies. */
    bool refused;
};

struct registry_page {
    /* The `after` of the next page, or empty at the end. A page may be short although it has one.
     */
    char next[DEVICE_ID_LIMIT + 1];
    bool incomplete; /* Some node has not answered, or its index is behind. */
};

/* Copies an id into `after` or `next`. */
static inline void registry_copy_id(char to[DEVICE_ID_LIMIT + 1], struct slice id) {
    size_t size = id.size < DEVICE_ID_LIMIT ? id.size : DEVICE_ID_LIMIT;
    if (size)
        memmove(to, id.bytes, size);
    to[size] = '\0';
}
