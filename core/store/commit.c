#include "store/commit.h"

#include "base/log.h"
#include "base/metrics.h"
#include "store/command_calls.h"
#include "store/command_lists.h"
#include "store/commands.h"
#include "store/epochs.h"
#include "store/fleet_jobs.h"
#include "store/journal.h"
#include "store/old_copy.h"
#include "store/read_ranges.h"
#include "store/running_commands.h"
#include "store/saved_values.h"
#include "store/sessions.h"
#include "store/sink_cursors.h"
#include "store/space.h"
#include "store/steady_clock.h"

enum { COMMIT_BYTE_LIMIT = 2 << 20, GATHER_BYTE_LIMIT = 64 << 10, PAGE_BYTES = 4096 };

/* Events that nobody awaits leave time for the workers' share of a commit to arrive. */
enum { UNAWAITED_DELAY_MS = 2 };

/* So many logins and logouts, with nothing else but the values that they save, are a storm. Its
 * commits are further apart. */
enum { STORM_SIZE = 8 * sizeof(struct STORE_PRESENCE), STORM_COMMIT_MS = 50 };

static void refuse(struct store *store, struct caller caller, size_t size) {
    struct buffer *cause = NULL;
    outcome_pack_error(&cause, "busy", store_quota_explain(QUOTA_FAILING));
    caller_answer(store->outboxes, caller, OUTCOME_FAILED, buffer_slice(cause));
    buffer_release(&cause);
    store_quota_release(store->bus->store_quota, 0, message_span(size));
}

void commit_add(struct store *store, const struct message *message) {
    /* A login that saves an MQTT will or session does not wait for the disk. */
    bool is_unawaited_save =
        message->kind == STORE_SAVE_VALUES && !FIELDS(message, STORE_SAVE_VALUES)->caller.ticket;
    if (message->kind == STORE_PRESENCE || message->kind == STORE_EMIT ||
        message->kind == STORE_AUDIT || message->kind == STORE_SWITCHED || is_unawaited_save)
        store->unawaited_size += message_span(message->size);
    if (is_unawaited_save)
        store->saves_size += message_span(message->size);
    if (message->kind == STORE_PRESENCE)
        store->presence_size += message_span(message->size);
    if (store->failing && message->kind == STORE_SUBMIT_COMMAND)
        refuse(store, FIELDS(message, STORE_SUBMIT_COMMAND)->caller, message->size);
    else if (store->failing && message->kind == STORE_INSPECT_COMMAND)
        refuse(store, FIELDS(message, STORE_INSPECT_COMMAND)->caller, message->size);
    else if (store->failing && message->kind == STORE_LIST_COMMANDS)
        refuse(store, FIELDS(message, STORE_LIST_COMMANDS)->caller, message->size);
    else
        message_copy(&store->backlog, message);
}

static void submit(struct store *store, const struct message *message) {
    struct submission it = submission_read(BYTES(message, STORE_SUBMIT_COMMAND));
    (submission_is_fleet_job(&it) ? fleet_jobs_submit : command_calls_submit)(
        store, FIELDS(message, STORE_SUBMIT_COMMAND), &it);
}

static void apply(struct store *store, const struct message *message) {
    switch (message->kind) {
    case STORE_PUBLISH:
        journal_append(store, BYTES(message, STORE_PUBLISH));
        break;
    case STORE_EMIT:
    case STORE_EMIT_ERROR:
        journal_append(store, message_payload(message));
        break;
    case STORE_PRESENCE:
        sessions_apply(store, FIELDS(message, STORE_PRESENCE), BYTES(message, STORE_PRESENCE));
        if (FIELDS(message, STORE_PRESENCE)->online)
            commands_deliver(store, BYTES(message, STORE_PRESENCE));
        break;
    case STORE_SWITCHED:
        DB_QUERY(&store->db, "REPLACE INTO switched VALUES (?, ?)",
                 db_text(BYTES(message, STORE_SWITCHED)),
                 db_number(FIELDS(message, STORE_SWITCHED)->proof));
        break;
    case STORE_AUDIT:
        journal_append(store, BYTES(message, STORE_AUDIT));
        if (FIELDS(message, STORE_AUDIT)->number)
            store->totals.audited = FIELDS(message, STORE_AUDIT)->number;
        break;
    case STORE_SAVE_VALUES:
    case STORE_LOAD_VALUES:
        saved_values_apply(store, message);
        break;
    case STORE_SUBMIT_COMMAND:
        submit(store, message);
        break;
    case STORE_LIST_COMMANDS:
        command_lists_serve(store, FIELDS(message, STORE_LIST_COMMANDS));
        break;
    case STORE_INSPECT_COMMAND:
        command_calls_inspect(store, FIELDS(message, STORE_INSPECT_COMMAND));
        break;
    case STORE_RETRY_COMMANDS:
        commands_retry(store, message_payload(message));
        break;
    case STORE_COMMAND_ENDED:
        commands_end(store, FIELDS(message, STORE_COMMAND_ENDED),
                     BYTES(message, STORE_COMMAND_ENDED));
    }
    /* A row may leave half of a page empty. */
    store->totals.growth += 2 * message_span(message->size);
}

/* Returns the bytes of the backlog that it wrote. */
static size_t write_backlog(struct store *store) {
    size_t size = 0;
    struct message_walk walk = {store->backlog.head};
    for (const struct message *it; size < COMMIT_BYTE_LIMIT && (it = message_walk_next(&walk));)
        size += message_span(it->size);
    if (!size)
        return 0;
    space_make_room(store, size);

    uint64_t last_session = store->totals.last_session, audited = store->totals.audited;
    walk = (struct message_walk){store->backlog.head};
    for (size_t left = size; left;) {
        const struct message *message = message_walk_next(&walk);
        left -= message_span(message->size);
        apply(store, message);
    }
    if (store->totals.last_session != last_session)
        steady_clock_save(store);
    if (store->totals.audited != audited)
        DB_QUERY(&store->db, "UPDATE store SET audited = ?", db_number(store->totals.audited));
    store->totals.growth += PAGE_BYTES;
    return size;
}

/* Returns whether more is left to do. */
static bool maintain(struct store *store) {
    bool more = commands_sweep(store);
    if (!more)
        fleet_jobs_sweep(store);
    more |= saved_values_sweep(store);
    more |= space_make_room(store, 0);
    return journal_expire(store, sink_cursors_least(store)) || more;
}

/* Takes the written messages off the backlog, and wakes the handlers that wait for them. */
static void acknowledge(struct store *store, size_t written) {
    uint64_t awaited = 0;
    for (size_t left = written; left; message_drop_first(&store->backlog)) {
        const struct message *message = message_first(&store->backlog);
        left -= message_span(message->size);
        if (message->kind == STORE_PUBLISH) {
            caller_answer(store->outboxes, FIELDS(message, STORE_PUBLISH)->caller, OUTCOME_OK,
                          NO_BYTES);
            awaited += message_span(message->size);
        } else if (message->kind == STORE_SAVE_VALUES) {
            saved_values_written(store, message);
            if (FIELDS(message, STORE_SAVE_VALUES)->is_admitted)
                awaited += message_span(message->size);
        }
    }
    store_quota_release(store->bus->store_quota, awaited, written - awaited);
}

static void fail(struct store *store) {
    struct store_quota *quota = store->bus->store_quota;
    if (store->failing) {
        uint64_t duration = clock_ms() - store->failing_since;
        quota->failed_long = duration > store->config->gateway.handler_timeout;
        return;
    }
    quota->failing = store->failing = true;
    store->failing_since = clock_ms();
    LOG(LOG_ERROR, "the store cannot write: publish waits, and raises after handler_timeout",
        log_text("error", store->db.error.text));
    struct chain tried = store->backlog;
    store->backlog = (struct chain){0};
    for (const struct message *it; (it = message_first(&tried)); message_drop_first(&tried))
        commit_add(store, it);
}

static void begin(struct store *store) {
    /* If the write-ahead log could not grow, a checkpoint lets it start over. */
    if (store->failing)
        sqlite3_wal_checkpoint(store->db.handle, NULL);
    /* The first transaction is open already, since it also migrates the file. */
    if (sqlite3_get_autocommit(store->db.handle))
        db_run(&store->db, "BEGIN");
    epochs_begin_transaction(store);
    /* Even a transaction without events must write, to show that the disk works again. */
    if (store->failing)
        db_run(&store->db, "UPDATE store SET last_session = last_session + 1");
    if (!store->recovered) {
        old_copy_recover(store);
        commands_recover(store);
        sessions_recover(store);
        saved_values_recover(store);
    }
}

void commit_hurry(struct store *store) {
    store->unawaited_size = 0;
}

uint64_t commit_due_time(const struct store *store) {
    size_t size = store->backlog.size;
    if (!size || store->failing)
        return CLOCK_NEVER;
    bool may_wait = size == store->unawaited_size && size < GATHER_BYTE_LIMIT && !store->draining;
    if (!may_wait)
        return 0;
    if (size == store->presence_size + store->saves_size && store->presence_size >= STORM_SIZE)
        return store->committed_at + STORM_COMMIT_MS;
    return next_shared_commit(store->committed_at) + UNAWAITED_DELAY_MS;
}

bool commit_run(struct store *store) {
    struct totals before = store->totals;
    bool maintenance = store->maintenance_due;
    uint64_t began = clock_ns();
    begin(store);
    sink_cursors_save(store);
    read_ranges_save(store);
    store->maintenance_due = maintenance && maintain(store);
    size_t written = write_backlog(store);
    fleet_jobs_advance(store);
    journal_flush(store);
    bool committed = db_end(&store->db);
    running_commands_conclude(store, committed);
    if (!committed) {
        store->totals = before;
        fail(store);
        return false;
    }
    metric_add(METRIC_STORE_EVENTS, store->totals.end.number - before.end.number);
    metric_add(METRIC_STORE_TRIMMED, store->totals.start.number - before.start.number);
    metric_observe(METRIC_STORE_COMMIT_TIME, (clock_ns() - began) / 1000, written != 0);
    store->bus->store_quota->failing = store->bus->store_quota->failed_long = false;
    if (store->failing)
        LOG(LOG_INFO, "the store can write again", {0});
    store->failing = store->read_ranges.unsaved = false;
    old_copy_note_commit(store);
    store->recovered = true;
    sink_cursors_saved(store);
    space_review(store, maintenance);
    acknowledge(store, written);
    store->unawaited_size = store->presence_size = store->saves_size = 0;
    if (written)
        store->committed_at = store->loop.now;
    return true;
}
