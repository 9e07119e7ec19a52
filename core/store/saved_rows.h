/* The table of saved values (bus/saved_values.h). The store and the test kit share this code. */
#pragma once

#include "bus/saved_values.h"
#include "bus/to_store.h"
#include "io/db.h"

struct saved_rows {
    struct bus *bus;
    struct db *db;
    uint64_t now; /* in milliseconds, on a clock that lasts over restarts */
};

/* Returns false if the change must not be applied, and then appends the outcome's payload. */
bool saved_rows_allow(const struct saved_rows *rows, const struct STORE_SAVE_VALUES *call,
                      const struct saved_change *change, struct buffer **refusal);

/* Writes a change of this node. Unless `copy` is NULL, it gets the change for the other nodes. */
void saved_rows_write(const struct saved_rows *rows, const struct saved_change *change,
                      struct buffer **copy);

/* Writes those of another node's rows that are newer than ours. */
void saved_rows_merge(const struct saved_rows *rows, const struct saved_change *change);

/* Appends the payload that answers a STORE_LOAD_VALUES. */
void saved_rows_load(const struct saved_rows *rows, const struct message *message,
                     struct buffer **answer);

/* Ends one row whose time is up, or returns false if there is none. It appends the row's
 * `on_expiry` if that is due, which the caller then applies. In a cluster it may append a change
 * for the other nodes to `copy`. */
bool saved_rows_expire_one(const struct saved_rows *rows, struct buffer **on_expiry,
                           struct buffer **copy);

/* Call this at start-up. It starts the ttl of the held rows, and fills `bus->savers`. */
void saved_rows_recover(const struct saved_rows *rows);
