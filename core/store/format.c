#include "store/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "io/folder.h"
#include "store/commit.h"
#include "store/gaps.h"
#include "store/journal.h"
#include "store/old_copy.h"
#include "store/read_ranges.h"
#include "store/record_writer.h"
#include "store/schema.h"
#include "store/sessions.h"
#include "store/sink_cursors.h"

enum { LOCK_TIMEOUT_MS = 100 };

/* A larger file is checked only where it is read, so that start-up takes no longer for it. */
enum { FULL_CHECK_LIMIT = 64 << 20 };

/* Most pages are written once and read once, so a larger cache would only copy the kernel's. */
static const char SETTINGS[] = "PRAGMA synchronous = FULL;"
                               "PRAGMA cache_size = -256;"
                               "PRAGMA journal_size_limit = 16777216;"
                               "PRAGMA secure_delete = OFF;";

struct path format_path(const char *folder, const char *name) {
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= PATH_MAX)
        path.text[0] = '\0'; /* An empty path names no file. */
    return path;
}

bool format_fail_on(const char *path, struct error *error) {
    return error_set(error, "%s: %s", path, strerror(errno));
}

int format_lock(const char *folder, struct error *error) {
    if (!folder_make(folder, error))
        return -1;
    struct path path = format_path(folder, "lock");
    int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && !flock(lock, LOCK_EX | LOCK_NB))
        return lock;
    if (errno == EWOULDBLOCK)
        error_set(error, "%s: another gateway is using this data_dir, so stop that one first",
                  folder);
    else
        format_fail_on(path.text, error);
    if (lock >= 0)
        close(lock);
    return -1;
}

static bool uses_log(const char *path) {
    enum { WRITE_VERSION_AT = 18, WAL_VERSION = 2 }; /* in SQLite's header */
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT; /* Opening it to write will say what is wrong. */
    uint8_t version = 0;
    bool uses = pread(fd, &version, 1, WRITE_VERSION_AT) == 1 && version == WAL_VERSION;
    close(fd);
    return uses;
}

/* SQLite would delete a log that has lost its file, and would play it into a restored copy. */
static bool check_log(const char *path, bool *has_log, struct error *error) {
    char log_path[PATH_MAX + sizeof "-wal"];
    snprintf(log_path, sizeof log_path, "%s-wal", path);
    struct stat log_file;
    *has_log = !stat(log_path, &log_file) && log_file.st_size;
    if (!*has_log || uses_log(path))
        return true;
    return error_set(error,
                     "%s does not belong to store.db, which is missing, damaged or a restored "
                     "copy. Both were left as they are: put the old store.db back, or move the "
                     "-wal file away and lose its events",
                     log_path);
}

static void read_totals(struct store *store, bool thorough) {
    sqlite3_stmt *row =
        db_run(&store->db, "SELECT id, trimmed_number, trimmed_bytes, last_session, last_format_1, "
                           "format_1_split, audited FROM store");
    store->id = db_number_at(row, 0);
    store->totals.start = (struct position){db_number_at(row, 1), db_number_at(row, 2)};
    store->totals.last_session = db_number_at(row, 3);
    store->totals.audited = db_number_at(row, 6);
    store->format_1.last = db_number_at(row, 4);
    store->format_1.checked = db_number_at(row, 5) ? store->format_1.last : 0;
    if (!store->id)
        db_damaged(&store->db, "it has no id");
    sqlite3_stmt *verdict = thorough ? db_run(&store->db, "PRAGMA quick_check(1)") : NULL;
    if (verdict && !slice_is(db_bytes_at(verdict, 0), "ok"))
        db_damaged(&store->db, "its pages do not pass SQLite's quick_check");
    journal_load(store);
    epochs_load(store);
}

/* Start-up checks the batches after this event, which are all of them or only the newest. */
static uint64_t check_from(const struct store *store, bool thorough) {
    uint64_t start = store->totals.start.number, end = store->totals.end.number;
    return thorough || start == end ? start : end - 1;
}

static bool explain_failure(const struct db *db, const char *path, struct error *error) {
    if (!db->damaged)
        return error_set(error, "%s: %s", path, db->error.text);
    return error_set(error,
                     "%s is damaged (%s), and was left as it is: restore it, or move it and its "
                     "-wal file away to start an empty store",
                     path, db->error.text);
}

bool format_identify(struct db *db, const char *path, struct error *error) {
    uint64_t application = db_number_at(db_run(db, "PRAGMA application_id"), 0);
    uint64_t version = db_number_at(db_run(db, "PRAGMA user_version"), 0);
    if (!db->failure && (application != SCHEMA_APPLICATION_ID || !version))
        return error_set(error, "%s is not a Moongate store, and was left as it is", path);
    if (!db->failure && version > SCHEMA_VERSION)
        return error_set(error,
                         "%s has format %" PRIu64 " and this Moongate reads format %d: run a newer "
                         "one. The file was left as it is",
                         path, version, SCHEMA_VERSION);
    return true;
}

/* Migrates the file, reads it and runs the first commit, all in one transaction. So a crash, a full
 * disk or damage that shows on the way leaves the file as it was. */
static bool load(struct store *store, const char *path, bool has_log, struct error *error) {
    struct db *db = &store->db;
    struct stat file = {0};
    stat(path, &file);
    uint64_t pages = db_number_at(db_run(db, "PRAGMA page_count"), 0);
    if (!pages && file.st_size == 1) /* SQLite mistakes a file of one byte for an empty one. */
        db_damaged(db, "it is cut short");
    if (pages && !format_identify(db, path, error))
        return false;
    uint64_t version = db_number_at(db_run(db, "PRAGMA user_version"), 0);
    db_script(db, SETTINGS);
    if (!db_end(db))
        return explain_failure(db, path, error);

    db_run(db, "BEGIN");
    schema_migrate(db, version);
    bool thorough = file.st_size <= FULL_CHECK_LIMIT && !store->bus->is_successor;
    read_totals(store, thorough);
    /* A file that the previous release would refuse is not migrated. */
    struct scan scan = {store, check_from(store, thorough)};
    while (version < SCHEMA_VERSION && journal_next(&scan, &(struct event){0}))
        continue;
    sink_cursors_load(store);
    read_ranges_load(store);
    record_writer_load(store);
    if (store->bus->is_successor)
        sessions_find_lost(store);
    else
        old_copy_check(store, has_log);
    /* The old process can go on as long as nothing is committed, so only a migration is. */
    if (store->bus->is_successor && version == SCHEMA_VERSION && !db->failure)
        return true;
    bool committed = db->failure ? db_end(db) : commit_run(store);
    if (committed && version && version < SCHEMA_VERSION)
        LOG(LOG_INFO, "the store was migrated", log_number("from_format", version),
            log_number("to_format", SCHEMA_VERSION));
    /* A disk that is only full must not keep the gateway down: sinks can then still read. */
    if (committed || (store->failing && !db->damaged && version == SCHEMA_VERSION)) {
        if (version == SCHEMA_VERSION)
            gaps_check(store, check_from(store, thorough));
        return true;
    }
    if (db->damaged || !version || version == SCHEMA_VERSION)
        return explain_failure(db, path, error);
    return error_set(error, "%s cannot be migrated to format %d (%s), and was left as it is", path,
                     SCHEMA_VERSION, db->error.text);
}

bool format_open(struct store *store, struct error *error) {
    const char *folder = store->config->gateway.data_dir;
    if (store->lock < 0 && (store->lock = format_lock(folder, error)) < 0)
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/store.db", folder);
    bool has_log;
    if (!check_log(path, &has_log, error))
        return false;
    /* Events are private, and SQLite gives its other files the mode of this one. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return format_fail_on(path, error);
    close(fd);

    struct db *db = &store->db;
    db_open(db, path);
    /* Somebody's `sqlite3` shell may hold a lock for a moment. */
    sqlite3_busy_timeout(db->handle, LOCK_TIMEOUT_MS);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    if (!load(store, path, has_log, error))
        return false;
    if (store->bus->is_successor) {
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);
        return true;
    }
    /* This comes last, since it writes to a restored copy that may still prove damaged. */
    db_script(db, "PRAGMA journal_mode = WAL");
    if (!db_end(db))
        return explain_failure(db, path, error);
    old_copy_set_running(store, true);
    /* If the last run's final sync failed, the kernel may show log pages that it will never write.
     * They are copied into the file now, so that no later commit depends on them. */
    sqlite3_wal_checkpoint(db->handle, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);
    return true;
}

void format_close(struct store *store) {
    db_close(&store->db);
    if (store->backup_fd >= 0)
        close(store->backup_fd);
    if (store->lock >= 0)
        close(store->lock);
}
