#include "store/old_copy.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"

/* The content of the lock file. Both are little-endian. */
struct last_synced {
    uint64_t store, number;
};

/* Returns 0 if the file system keeps none. A rename or a new mount does not change it, and unlike
 * the inode's number it is not given again after a deletion. */
static uint64_t time_of_birth(const char *path) {
    struct statx file = {0};
    statx(AT_FDCWD, path, 0, STATX_BTIME, &file);
    if (!(file.stx_mask & STATX_BTIME))
        return 0;
    return (uint64_t)file.stx_btime.tv_sec * 1000000000 + file.stx_btime.tv_nsec;
}

/* The high half is a hash of where the store's file is, and the low half one of its birth. The
 * result is never 0. The place includes the folder above data_dir, since a new machine or container
 * may have the same path. */
static uint64_t file_identity(struct store *store) {
    const char *path = sqlite3_db_filename(store->db.handle, "main");
    struct stat file = {0};
    stat(path, &file);
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s/..", store->config->gateway.data_dir);
    struct hash_key place = {{file.st_dev, time_of_birth(parent)}};
    struct hash_key birth = {{time_of_birth(path)}};
    return hash_bytes(&place, slice_text(path)) >> 33 << 32 |
           (uint32_t)hash_bytes(&birth, slice_text(path)) | 1;
}

/* A copy in another place is taken for a move, since moving a store after a crash must not end its
 * commands. */
static bool has_replaced(uint64_t identity, uint64_t original) {
    return identity >> 32 == original >> 32 && identity != original;
}

void old_copy_check(struct store *store, bool has_log) {
    struct last_synced last = {0};
    bool knows_last = pread(store->lock, &last, sizeof last, 0) == sizeof last &&
                      le64toh(last.store) == store->id;
    uint64_t end = store->totals.end.number;
    store->old_copy.lost = knows_last ? MAX(le64toh(last.number), end) - end : 0;
    /* A gateway that crashed leaves its own file and a log. Another file in its place, or one with
     * no log, was copied from a gateway that may have gone on. */
    uint64_t running = db_number_at(db_run(&store->db, "SELECT running FROM store"), 0);
    bool is_copy =
        running && (has_replaced(file_identity(store), running) || (!knows_last && !has_log));
    store->old_copy.is_found = store->old_copy.lost > 0 || is_copy;
}

/* Start-up ends every command that is marked as sent as `unknown`, and stores an event for it. */
unsigned old_copy_mark_commands(struct db *db) {
    uint64_t count =
        db_number_at(db_run(db, "SELECT count(*) FROM commands WHERE ended IS NULL"), 0);
    /* Format 1 has no jobs. A job ends its queued commands itself, in steps, so start-up stays
     * short. */
    bool has_jobs = db_run(db, "SELECT 1 FROM sqlite_schema WHERE name = 'jobs'");
    if (has_jobs)
        DB_QUERY(db, "UPDATE jobs SET stopped = ? WHERE ended IS NULL AND NOT stopped",
                 db_number(COMMAND_UNKNOWN));
    DB_QUERY(db,
             has_jobs ? "UPDATE commands SET state = ?, outcome = ? WHERE ended IS NULL AND (state "
                        "OR NOT job)"
                      : "UPDATE commands SET state = ?, outcome = ? WHERE ended IS NULL",
             db_number(COMMAND_SENT), db_number(OUTCOME_FAILED));
    return (unsigned)count;
}

void old_copy_recover(struct store *store) {
    if (store->old_copy.is_found)
        store->old_copy.open_commands = old_copy_mark_commands(&store->db);
}

static void report(const struct old_copy *copy) {
    if (copy->lost)
        LOG(LOG_ERROR,
            "the store has lost its newest events: store.db-wal was damaged or removed, or "
            "store.db is an older copy",
            log_number("events", copy->lost));
    if (copy->open_commands)
        LOG(LOG_WARN, "queued commands end as unknown, since the store is from an earlier time",
            log_number("commands", copy->open_commands));
}

void old_copy_note_commit(struct store *store) {
    uint64_t end = store->totals.end.number;
    if (!store->recovered)
        report(&store->old_copy);
    else if (store->old_copy.noted == end)
        return;
    struct last_synced last = {htole64(store->id), htole64(end)};
    if (pwrite(store->lock, &last, sizeof last, 0) == sizeof last)
        store->old_copy.noted = end;
}

void old_copy_set_running(struct store *store, bool is_running) {
    DB_QUERY(&store->db, "UPDATE store SET running = ?1 WHERE running != ?1",
             db_number(is_running ? file_identity(store) : 0));
    db_end(&store->db);
}
