#include "store/fleet_jobs.h"

#include <math.h>

#include "store/commands.h"
#include "store/fleet_job_selection.h"
#include "store/running_commands.h"
#include "store/steady_clock.h"
#include "wire/sha256.h"

/* The caller waits this long for the selection to end, so that it usually gets the final total. */
enum { ANSWER_WAIT_MS = 2000 };

/* One step handles this many commands of one job, and of all jobs. */
enum { JOB_STEP = 256, STEP_LIMIT = 1024 };

/* A job has at most this many commands under way, and this many bytes of their arguments. */
enum { WINDOW = 16384, WINDOW_BYTES = 32 << 20 };

/* A paced job that is late makes up for no more than this time, and takes a step at most so often,
 * since each costs a sync. */
enum { CATCH_UP_US = 100 * 1000, PACE_STEP_MS = 20 };

static void answer(struct store *store, struct caller caller, enum report_verdict verdict,
                   struct slice status) {
    running_commands_defer(store, MESSAGE(EFFECT_ANSWER, caller, {verdict, .deferred = true}),
                           status);
}

/* The end of this transaction looks at the waiter for the first time. */
static void await_selection(struct store *store, struct caller caller, uint64_t number) {
    message_append(
        &store->fleet_jobs.waiters, NO_HANDLE,
        MESSAGE(EFFECT_AWAIT_FLEET_JOB, caller, number, store->clock.monotonic + ANSWER_WAIT_MS),
        NO_BYTES);
    store->fleet_jobs.due = 0;
}

static void answer_waiters(struct store *store) {
    struct chain *waiters = &store->fleet_jobs.waiters;
    for (const struct message *it; (it = message_first(waiters)); message_drop_first(waiters)) {
        const struct EFFECT_AWAIT_FLEET_JOB *waiter = FIELDS(it, EFFECT_AWAIT_FLEET_JOB);
        struct fleet_job_row job;
        if (!fleet_job_row_load(store, waiter->number, &job))
            continue;
        if (job.selecting && store->clock.monotonic < waiter->until && !store->draining &&
            !store->is_upgrading) {
            running_commands_defer(store, MESSAGE_FROM(EFFECT_AWAIT_FLEET_JOB, waiter), NO_BYTES);
            continue;
        }
        struct buffer *status = NULL;
        fleet_job_row_report(store, &job, &status);
        answer(store, waiter->caller, REPORT_FOUND, buffer_slice(status));
        buffer_release(&status);
    }
}

/* Answers a submission whose key is known. Returns false if the key is new. */
static bool repeat(struct store *store, struct caller caller, struct slice key,
                   struct slice digest) {
    sqlite3_stmt *first =
        DB_QUERY(&store->db, "SELECT number, digest FROM jobs WHERE key = ?", db_blob(key));
    if (first && slice_equal(db_bytes_at(first, 1), digest))
        await_selection(store, caller, db_number_at(first, 0));
    else if (first)
        answer(store, caller, REPORT_KEY_TAKEN, NO_BYTES);
    return first;
}

static uint64_t insert(struct store *store, const struct submission *it, struct slice digest,
                       const struct fleet_job_request *request) {
    struct db *db = &store->db;
    uint64_t expires = it->expires + steady_clock_for_commands(store) - store->clock.monotonic;
    DB_QUERY(db,
             "INSERT INTO jobs (tag, name, scope, key, digest, created, expires, timeout, rate,"
             " next_start) VALUES (?, ?, ?, nullif(?, x''), ?, ?, ?, ?, ?, ?)",
             db_number(store->epoch.tag), db_text(request->name), db_text(it->scope),
             db_blob(it->key), db_blob(digest), db_number(store->time), db_number(expires),
             db_number(request->timeout), db_real(request->rate),
             db_number(store->clock.steady * 1000));
    uint64_t number = (uint64_t)sqlite3_last_insert_rowid(db->handle);
    DB_QUERY(db, "INSERT INTO job_arguments VALUES (?, ?)", db_number(number),
             db_blob(buffer_slice(request->arguments)));
    for (enum command_state state = 0; state <= COMMAND_UNKNOWN; state++)
        fleet_job_row_count(store, number, state, 0);
    return number;
}

static void create(struct store *store, struct caller caller, const struct submission *it,
                   struct slice digest) {
    sqlite3_stmt *open =
        DB_QUERY(&store->db, "SELECT count(*) FROM jobs WHERE ended IS NULL AND scope = ?",
                 db_text(it->scope));
    if (db_number_at(open, 0) >= FLEET_JOB_OPEN_LIMIT) {
        answer(store, caller, REPORT_TOO_MANY, NO_BYTES);
        return;
    }
    struct fleet_job_request request;
    struct error error;
    if (fleet_job_request_read(&request, it->arguments, &error)) {
        uint64_t number = insert(store, it, digest, &request);
        fleet_job_selection_begin(store, number, it->scope, &request);
        await_selection(store, caller, number);
    } else {
        answer(store, caller, REPORT_BAD_ARGUMENTS, slice_text(error.text));
    }
    fleet_job_request_free(&request);
}

void fleet_jobs_submit(struct store *store, const struct STORE_SUBMIT_COMMAND *call,
                       const struct submission *it) {
    uint8_t bytes[SHA256_SIZE];
    struct slice digest = slice_of(sha256_of(it->arguments, bytes), sizeof bytes);
    if (it->key.size && repeat(store, call->caller, it->key, digest))
        return;
    if (call->only_repeat || !fleet_job_selection_has_room(store))
        answer(store, call->caller, REPORT_NO_SUCH, NO_BYTES);
    else
        create(store, call->caller, it, digest);
}

void fleet_jobs_cancel(struct store *store, struct fleet_job_row *job) {
    if (job->stopped ||
        !(job->selecting || job->counts[COMMAND_QUEUED] || job->counts[COMMAND_SENT]))
        return;
    job->stopped = COMMAND_CANCELLED;
    DB_QUERY(&store->db, "UPDATE jobs SET stopped = ? WHERE number = ?", db_number(job->stopped),
             db_number(job->number));
    store->fleet_jobs.due = 0;
}

/* Ends some queued commands of stopped jobs. Returns whether more may be left. */
static bool end_stopped(struct store *store) {
    for (int i = 0; i < JOB_STEP; i++) {
        sqlite3_stmt *queued =
            db_run(&store->db, "SELECT commands.number FROM jobs INDEXED BY jobs_stopped"
                               " CROSS JOIN commands INDEXED BY commands_of_job"
                               " WHERE jobs.ended IS NULL AND stopped != 0"
                               " AND job = jobs.number AND job != 0 AND state = 0 LIMIT 1");
        if (!queued || !commands_load(store, db_number_at(queued, 0), &(struct command_row){0}))
            return false;
    }
    return true;
}

/* Starts some of the job's ready commands, and takes them off `*budget`. Returns when to go on. */
static uint64_t pace(struct store *store, const struct fleet_job_row *job, int *budget) {
    uint64_t now = store->clock.steady * 1000, sent = job->counts[COMMAND_SENT];
    uint64_t window = MIN(WINDOW, WINDOW_BYTES / (job->given.arguments.size + 1));
    uint64_t next = MAX(job->next_start, now - MIN(now, CATCH_UP_US));
    uint64_t interval = job->rate > 0 ? (uint64_t)round(1e6 / job->rate) : 0;
    int steps = 0;
    for (; steps < JOB_STEP && next <= now && sent < window; steps++) {
        sqlite3_stmt *ready = DB_QUERY(&store->db,
                                       "SELECT min(number) FROM commands INDEXED BY commands_ready"
                                       " WHERE ready AND job = ?",
                                       db_number(job->number));
        if (!db_number_at(ready, 0))
            break;
        if (commands_start_ready(store, db_number_at(ready, 0), job->given.arguments)) {
            sent++;
            next += interval;
        }
    }
    *budget -= steps;
    if (interval && sent > job->counts[COMMAND_SENT])
        DB_QUERY(&store->db, "UPDATE jobs SET next_start = ? WHERE number = ?", db_number(next),
                 db_number(job->number));
    if (next > now)
        return store->clock.monotonic + MAX((next - now + 999) / 1000, PACE_STEP_MS);
    if (sent >= window)
        return store->clock.monotonic + PACE_STEP_MS;
    return steps == JOB_STEP ? 0 : CLOCK_NEVER;
}

/* The jobs take turns, so a step that runs out of budget goes on with the next job. */
static uint64_t pace_all(struct store *store) {
    uint64_t *last = &store->fleet_jobs.last_paced, due = *last ? 0 : CLOCK_NEVER;
    struct fleet_job_row job;
    for (int budget = STEP_LIMIT; budget > 0;) {
        *last = db_number_at(DB_QUERY(&store->db,
                                      "SELECT min(job) FROM commands INDEXED BY commands_ready"
                                      " WHERE ready AND job > ?",
                                      db_number(*last)),
                             0);
        if (!*last)
            return due;
        if (fleet_job_row_load(store, *last, &job))
            due = clock_earlier(due, pace(store, &job, &budget));
    }
    return 0;
}

void fleet_jobs_advance(struct store *store) {
    struct fleet_jobs *jobs = &store->fleet_jobs;
    if (store->clock.monotonic < jobs->due)
        return;
    uint64_t due = CLOCK_NEVER;
    if (!store->draining && !store->is_upgrading) {
        bool more = fleet_job_selection_advance(store);
        more |= end_stopped(store);
        due = pace_all(store);
        due = more ? 0 : due;
    }
    jobs->due = due;
    answer_waiters(store);
}

void fleet_jobs_sweep(struct store *store) {
    struct db *db = &store->db;
    DB_QUERY(db,
             "UPDATE jobs SET ended = ? WHERE ended IS NULL"
             " AND NOT EXISTS (SELECT 1 FROM job_counts WHERE job = number AND state < 2 AND count)"
             " AND NOT EXISTS (SELECT 1 FROM job_filters WHERE job = number)",
             db_number(store->clock.steady));
    DB_QUERY(db,
             "DELETE FROM jobs WHERE number IN (SELECT number FROM jobs WHERE ended < ? LIMIT ?)",
             db_number(steady_clock_cutoff(store)), db_number(JOB_STEP));
}
