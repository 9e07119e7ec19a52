/* Saved values are small, durable values of one device. This is how they travel, as msgpack,
 * between Lua, the threads and the nodes:
 *
 *     a change: [device, [row, ...], records]
 *     a row:    [key, value, ttl, held, stamp, on_expiry]
 *
 * The records (record.h) are events that are stored in the same commit. */
#pragma once

#include "wire/tape.h"

/* A key's first byte names its space. The limits hold for each space of each device. */
enum { SPACE_SCRIPT = '0', SPACE_SESSION, SPACE_RETAINED, SPACE_COUNT = 3 };
enum { SAVED_KEY_COUNT_LIMIT = 8192, SAVED_BYTE_LIMIT = 4 << 20 };

struct saved_row {
    struct slice key;
    struct slice value; /* It is empty if the key is deleted. */
    uint64_t ttl;       /* in milliseconds, or 0 for none */
    /* The ttl starts only when the gateway restarts. Of a deleted key that another node sends, it
     * means that the deletion is old, and leaves no tombstone. */
    bool held;
    uint64_t stamp; /* Of two copies, the one with the higher stamp is newer. */
    /* This change is applied when the row expires, unless its device is online then. */
    struct slice on_expiry;
};

struct saved_change {
    struct slice device, records;
    size_t count;
    const struct tape_item *rows;
};

/* Returns false if the bytes are no change. The result lasts until the tape's next use. */
bool saved_change_read(struct tape *tape, struct slice bytes, struct saved_change *change);
struct saved_row saved_change_row(const struct saved_change *change, size_t index);

void saved_row_append(struct buffer **rows, const struct saved_row *row);

/* Appends a change with those `count` rows and no events. */
void saved_change_append(struct buffer **out, struct slice device, size_t count, struct slice rows);
