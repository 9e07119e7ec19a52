#include "store/saved_rows.h"

#include <sys/param.h>

#include "limits/savers.h"
#include "presence/online_table.h"
#include "presence/remote_devices.h"
#include "wire/pack.h"

#define DAY_MS (86400 * UINT64_C(1000))

/* In a cluster a deleted key stays as an empty row, so that it wins over the copy of a node that
 * missed the deletion. All of these last a week, and a device's newest ones last for good. */
#define TOMBSTONE_MS (7 * DAY_MS)
enum { LASTING_TOMBSTONE_LIMIT = 1024 };

/* A copy of a held row lasts this much beyond its ttl, in case its node never returns. */
#define HELD_COPY_MS (365 * DAY_MS)

static bool fits(const struct saved_rows *rows, const struct saved_change *change) {
    int64_t count[SPACE_COUNT] = {0}, bytes[SPACE_COUNT] = {0};
    for (size_t i = 0; i < change->count; i++) {
        struct saved_row row = saved_change_row(change, i);
        int64_t old = (int64_t)db_number_at(
            DB_QUERY(rows->db, "SELECT size FROM saved_values WHERE device = ? AND key = ?",
                     db_text(change->device), db_blob(row.key)),
            0);
        int64_t size = row.value.size ? (int64_t)(row.key.size + row.value.size) : 0;
        count[row.key.bytes[0] - SPACE_SCRIPT] += (size > 0) - (old > 0);
        bytes[row.key.bytes[0] - SPACE_SCRIPT] += size - old;
    }
    for (unsigned i = 0; i < SPACE_COUNT; i++) {
        if (SPACE_SCRIPT + i == SPACE_SESSION || (count[i] <= 0 && bytes[i] <= 0))
            continue; /* MQTT bounds a session by itself. */
        sqlite3_stmt *total = DB_QUERY(
            rows->db, "SELECT count, bytes FROM saved_totals WHERE device = ? AND space = ?",
            db_text(change->device), db_blob(slice_of(&(uint8_t){(uint8_t)(SPACE_SCRIPT + i)}, 1)));
        if ((int64_t)db_number_at(total, 0) + count[i] > SAVED_KEY_COUNT_LIMIT ||
            (int64_t)db_number_at(total, 1) + bytes[i] > SAVED_BYTE_LIMIT)
            return false;
    }
    return true;
}

bool saved_rows_allow(const struct saved_rows *rows, const struct STORE_SAVE_VALUES *call,
                      const struct saved_change *change, struct buffer **refusal) {
    if (!change->device.size)
        outcome_pack_error(refusal, "internal", "the change cannot be read");
    else if (call->is_admitted && !fits(rows, change))
        outcome_pack_error(refusal, "quota_exceeded",
                           "the device would have more than 8192 values, or more than 4 MiB");
    else
        return true;
    return false;
}

/* A row of this node always replaces the old one, and gets a higher stamp. Returns that stamp. */
static uint64_t put(const struct saved_rows *rows, struct slice device, struct saved_row row,
                    bool is_copy) {
    bool is_deleted = !row.value.size, is_held = row.held && row.ttl && !is_deleted;
    if (is_deleted && !rows->bus->remote_devices) {
        DB_QUERY(rows->db, "DELETE FROM saved_values WHERE device = ? AND key = ?", db_text(device),
                 db_blob(row.key));
        return 0;
    }
    uint64_t ttl = is_deleted && !row.ttl ? TOMBSTONE_MS : row.ttl;
    uint64_t lasts = !is_held ? ttl : is_copy ? ttl + HELD_COPY_MS : 0;
    DB_QUERY(rows->db,
             "INSERT INTO saved_values VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
             " size = ?3, stamp = max(?4, stamp + 1), expires = ?5, held_ttl = ?6, on_expiry = ?7,"
             " value = ?8 WHERE NOT ?9 OR ?4 > stamp",
             db_text(device), db_blob(row.key),
             db_number(is_deleted ? 0 : row.key.size + row.value.size), db_number(row.stamp),
             db_number(lasts ? rows->now + lasts : 0), db_number(is_held && !is_copy ? ttl : 0),
             db_blob(is_copy ? slice_text("") : row.on_expiry), db_blob(row.value),
             db_number(is_copy));
    if (is_copy || !rows->bus->remote_devices)
        return 0;
    return db_number_at(DB_QUERY(rows->db,
                                 "SELECT stamp FROM saved_values WHERE device = ? AND key = ?",
                                 db_text(device), db_blob(row.key)),
                        0);
}

void saved_rows_write(const struct saved_rows *rows, const struct saved_change *change,
                      struct buffer **copy) {
    struct buffer *copied = NULL;
    uint64_t stamp = online_table_clock(rows->bus->online_table);
    for (size_t i = 0; i < change->count; i++) {
        struct saved_row row = saved_change_row(change, i);
        row.stamp = stamp;
        row.stamp = put(rows, change->device, row, false);
        row.on_expiry = NO_BYTES;
        if (copy)
            saved_row_append(&copied, &row);
    }
    if (copy)
        saved_change_append(copy, change->device, change->count, buffer_slice(copied));
    buffer_release(&copied);
}

void saved_rows_merge(const struct saved_rows *rows, const struct saved_change *change) {
    for (size_t i = 0; i < change->count; i++) {
        struct saved_row row = saved_change_row(change, i);
        if (row.held && !row.value.size)
            DB_QUERY(rows->db,
                     "DELETE FROM saved_values WHERE device = ? AND key = ? AND stamp < ?",
                     db_text(change->device), db_blob(row.key), db_number(row.stamp));
        else
            put(rows, change->device, row, true);
    }
}

static struct saved_row row_at(const struct saved_rows *rows, sqlite3_stmt *found) {
    uint64_t expires = db_number_at(found, 2), held_ttl = db_number_at(found, 3);
    struct saved_row row = {db_bytes_at(found, 0), db_bytes_at(found, 1), held_ttl, held_ttl > 0,
                            db_number_at(found, 4)};
    if (expires > rows->now)
        row.ttl = expires - rows->now;
    else if (expires && !db_number_at(found, 5)) /* Else its expiry has yet to be acted on. */
        row.value = NO_BYTES;
    else if (expires)
        row.ttl = 1;
    return row;
}

void saved_rows_load(const struct saved_rows *rows, const struct message *message,
                     struct buffer **answer) {
    const struct STORE_LOAD_VALUES *call = FIELDS(message, STORE_LOAD_VALUES);
    struct slice prefix = BYTES(message, STORE_LOAD_VALUES);
    struct slice device = slice_take(&prefix, call->device_size);
    struct buffer *packed = NULL;
    size_t count = 0;
    sqlite3_stmt *found =
        DB_QUERY(rows->db,
                 "SELECT key, value, expires, held_ttl, stamp, length(on_expiry) FROM saved_values"
                 " WHERE device = ? AND key >= ? ORDER BY key",
                 db_text(device), db_blob(prefix));
    for (; found; found = db_next(rows->db, found)) {
        struct saved_row row = row_at(rows, found);
        if (!slice_equal(slice_of(row.key.bytes, MIN(row.key.size, prefix.size)), prefix))
            break;
        if (row.value.size || call->is_for_node) {
            saved_row_append(&packed, &row);
            count++;
        }
    }
    if (!call->is_for_node) {
        pack_array(answer, 2);
        pack_bool(answer, !call->is_incomplete);
    }
    saved_change_append(answer, device, count, buffer_slice(packed));
    buffer_release(&packed);
}

static bool is_online(struct bus *bus, struct slice device) {
    return online_table_find(bus->online_table, device, &(struct presence){0}) ||
           remote_devices_find(bus->remote_devices, device);
}

/* Makes a week-old tombstone last. If its device then has too many, the oldest goes, and `copy`
 * tells the other nodes once more to delete what it stood for. */
static void keep_tombstone(const struct saved_rows *rows, uint64_t id, struct buffer **copy) {
    DB_QUERY(rows->db, "UPDATE saved_values SET expires = 0 WHERE rowid = ?", db_number(id));
    sqlite3_stmt *oldest = DB_QUERY(
        rows->db,
        "SELECT rowid, device, key, stamp FROM saved_values WHERE size = 0 AND expires = 0 AND"
        " device = (SELECT device FROM saved_values WHERE rowid = ?)"
        " ORDER BY stamp DESC LIMIT 1 OFFSET ?",
        db_number(id), db_number(LASTING_TOMBSTONE_LIMIT));
    if (!oldest)
        return;
    struct buffer *row = NULL;
    saved_row_append(&row, &(struct saved_row){db_bytes_at(oldest, 2), .held = true,
                                               .stamp = db_number_at(oldest, 3)});
    saved_change_append(copy, db_bytes_at(oldest, 1), 1, buffer_slice(row));
    buffer_release(&row);
    DB_QUERY(rows->db, "DELETE FROM saved_values WHERE rowid = ?",
             db_number(db_number_at(oldest, 0)));
}

bool saved_rows_expire_one(const struct saved_rows *rows, struct buffer **on_expiry,
                           struct buffer **copy) {
    sqlite3_stmt *due = DB_QUERY(rows->db,
                                 "SELECT rowid, device, size, on_expiry FROM saved_values"
                                 " WHERE expires > 0 AND expires <= ? LIMIT 1",
                                 db_number(rows->now));
    if (!due)
        return false;
    uint64_t id = db_number_at(due, 0);
    bool has_action = db_bytes_at(due, 3).size;
    if (has_action && !is_online(rows->bus, db_bytes_at(due, 1)))
        buffer_append(on_expiry, db_bytes_at(due, 3));
    if (!rows->bus->remote_devices)
        DB_QUERY(rows->db, "DELETE FROM saved_values WHERE rowid = ?", db_number(id));
    else if (db_number_at(due, 2))
        DB_QUERY(rows->db,
                 "UPDATE saved_values SET size = 0, value = x'', on_expiry = x'', expires = ?,"
                 " stamp = stamp + ? WHERE rowid = ?",
                 db_number(rows->now + TOMBSTONE_MS), db_number(has_action), db_number(id));
    else
        keep_tombstone(rows, id, copy);
    return true;
}

void saved_rows_recover(const struct saved_rows *rows) {
    /* After an upgrade, the connections that hold rows are still open. */
    if (!rows->bus->is_successor)
        DB_QUERY(rows->db,
                 "UPDATE saved_values SET expires = ? + held_ttl, held_ttl = 0, stamp = stamp + 1"
                 " WHERE held_ttl",
                 db_number(rows->now));
    sqlite3_stmt *found = db_run(rows->db, "SELECT device FROM saved_totals");
    for (; found; found = db_next(rows->db, found))
        savers_add(rows->bus->savers, db_bytes_at(found, 0));
}
