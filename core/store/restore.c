#include "store/restore.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/audit_spool.h"
#include "io/folder.h"
#include "store/format.h"
#include "store/old_copy.h"

/* An operator restores as root, but the gateway runs as the user who owns data_dir. */
static bool give_to_owner(const char *data_dir, const char *path, struct error *error) {
    struct stat folder;
    return geteuid() != 0 ||
           (!stat(data_dir, &folder) && !lchown(path, folder.st_uid, folder.st_gid)) ||
           format_fail_on(path, error);
}

/* SQLite does the copying, so that events in a -wal file beside the backup come along. */
static bool copy_database(const char *backup, const char *draft, struct error *error) {
    if (access(backup, R_OK))
        return format_fail_on(backup, error);
    unlink(draft);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return format_fail_on(draft, error);
    close(fd);
    struct db db = {0};
    sqlite3_open_v2(backup, &db.handle, SQLITE_OPEN_READONLY, NULL);
    bool is_store = format_identify(&db, backup, error);
    bool readable = db_end(&db);
    if (is_store && readable)
        DB_QUERY(&db, "VACUUM INTO ?", db_text(slice_text(draft)));
    bool copied = readable && db_end(&db);
    if (!copied)
        error_set(error, "%s %s: %s", backup, db.damaged ? "is damaged" : "cannot be copied",
                  db.error.text);
    db_close(&db);
    return is_store && copied;
}

static bool mark_commands(const char *draft, unsigned *count, struct error *error) {
    struct db db = {0};
    db_open(&db, draft);
    *count = old_copy_mark_commands(&db);
    bool marked = db_end(&db) || error_set(error, "%s: %s", draft, db.error.text);
    db_close(&db);
    return marked;
}

/* The files get hard links, so that a crash never leaves data_dir without a store. */
static bool keep_previous(const char *data_dir, char *folder, struct error *error) {
    static const char *const FILES[] = {"store.db", "store.db-wal"};
    char name[64];
    strftime(name, sizeof name, "replaced-%Y-%m-%d-XXXXXX",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        struct path file = format_path(data_dir, FILES[i]);
        if (access(file.text, F_OK))
            continue;
        if (!folder[0]) {
            memcpy(folder, format_path(data_dir, name).text, PATH_MAX);
            if (!mkdtemp(folder))
                return format_fail_on(data_dir, error);
        }
        if (link(file.text, format_path(folder, FILES[i]).text) || !file_sync(folder))
            return format_fail_on(file.text, error);
    }
    return true;
}

static bool put_in_place(const char *draft, const char *data_dir, struct error *error) {
    if (!file_sync(draft) || rename(draft, format_path(data_dir, "store.db").text))
        return format_fail_on(draft, error);
    unlink(format_path(data_dir, "store.db-wal").text);
    unlink(format_path(data_dir, "store.db-shm").text);
    unlink(format_path(data_dir, AUDIT_SPOOL_FILE).text);
    return file_sync(data_dir) || format_fail_on(data_dir, error);
}

bool store_restore(const char *backup, const char *data_dir, struct restore_result *result,
                   struct error *error) {
    *result = (struct restore_result){0};
    int lock = format_lock(data_dir, error);
    if (lock < 0)
        return false;
    struct path draft = format_path(data_dir, "store.db.restoring");
    bool restored = give_to_owner(data_dir, format_path(data_dir, "lock").text, error) &&
                    copy_database(backup, draft.text, error) &&
                    mark_commands(draft.text, &result->open_commands, error) &&
                    give_to_owner(data_dir, draft.text, error) &&
                    keep_previous(data_dir, result->replaced, error) &&
                    put_in_place(draft.text, data_dir, error) &&
                    /* The next start must not report the newer events as lost. */
                    (!ftruncate(lock, 0) || format_fail_on(data_dir, error));
    if (!restored)
        unlink(draft.text);
    close(lock);
    return restored;
}
