#include "store/set_aside.h"

#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_sink.h"
#include "store/journal.h"
#include "store/sink_cursors.h"

/* The copies of all sinks together may take this part of `max_size`. */
enum { SHARE = 16 };

enum { OFFER_PAUSE_LIMIT_MS = 5000, OFFERED_TOPIC_LIMIT = 256 };

void set_aside_load(struct store *store, size_t sink) {
    sqlite3_stmt *row = DB_QUERY(
        &store->db, "SELECT count(*), sum(length(record) + ?) FROM set_aside WHERE sink = ?",
        db_number(SET_ASIDE_ROW_COST), sink_cursors_name(store, sink));
    struct sink_cursor *cursor = &store->sinks[sink];
    cursor->aside = cursor->aside_written =
        (struct aside_totals){db_number_at(row, 0), db_number_at(row, 1)};
}

static void tell_sink(struct store *store, size_t sink, uint64_t released, bool has_retries) {
    if (!config_has_push_sink(store->config, sink))
        return;
    uint64_t limit = store->config->store.max_size / SHARE / config_count_sinks(store->config);
    bus_send_now(
        store->bus, bus_sink(store->bus, (unsigned)sink), NO_HANDLE,
        MESSAGE(SINK_ASIDE_CHANGED, store->sinks[sink].aside.bytes, limit, released, has_retries),
        NO_BYTES);
}

void set_aside_tell_sink(struct store *store, size_t sink, bool has_retries) {
    tell_sink(store, sink, 0, has_retries);
}

/* The event is copied now, since the STORE_CONFIRM that follows lets it be trimmed. */
static void copy_event(struct store *store, const struct STORE_SET_ASIDE *aside,
                       struct slice cause) {
    struct scan scan = {store, aside->number - 1};
    struct event event;
    if (scan.after >= store->totals.start.number && journal_next(&scan, &event)) {
        event.cause = cause;
        LOG_SAMPLED("set aside", LOG_WARN, "an event was set aside",
                    log_text("sink", store->config->sinks[aside->sink].block.name),
                    log_text("event", cursor_format(event.id).text),
                    log_slice("device", event.device), log_slice("cause", event.cause));
        struct buffer *copy = NULL;
        page_append(&copy, &event);
        message_append(&store->asides, NO_HANDLE, MESSAGE_FROM(STORE_SET_ASIDE, aside),
                       buffer_slice(copy));
        buffer_release(&copy);
        metric_add(METRIC_SINK_SET_ASIDE + (unsigned)aside->sink, 1);
    } else {
        tell_sink(store, aside->sink, aside->reserved, false);
    }
    if (!db_end(&store->db))
        LOG(LOG_ERROR, "the store cannot read", log_text("error", store->db.error.text));
}

void set_aside_take(struct store *store, const struct message *message) {
    if (message->kind == STORE_SET_ASIDE && !FIELDS(message, STORE_SET_ASIDE)->is_retry)
        copy_event(store, FIELDS(message, STORE_SET_ASIDE), BYTES(message, STORE_SET_ASIDE));
    else
        message_copy(&store->asides, message);
    store->maintenance_due = true;
}

static void insert(struct store *store, const struct STORE_SET_ASIDE *aside, struct slice copy) {
    struct event event;
    struct buffer *record = NULL;
    page_take(&copy, &event);
    record_append(&record, &event);
    DB_QUERY(&store->db,
             "INSERT OR IGNORE INTO set_aside (sink, number, time, since, cause, record, format,"
             "  tag, unwanted) VALUES (?, ?, ?, ?, ?, ?, 2, ?, nullif(?, ''))",
             sink_cursors_name(store, aside->sink), db_number(event.id.number),
             db_number(event.time), db_number(store->clock.steady), db_text(event.cause),
             db_blob(buffer_slice(record)), db_number(event.id.epoch),
             db_text(aside->is_unwanted ? event.topic : slice_text("")));
    struct aside_totals *totals = &store->sinks[aside->sink].aside_written;
    if (sqlite3_changes(store->db.handle))
        *totals = (struct aside_totals){totals->count + 1,
                                        totals->bytes + buffer_size(record) + SET_ASIDE_ROW_COST};
    store->totals.growth += 2 * (buffer_size(record) + SET_ASIDE_ROW_COST);
    buffer_release(&record);
}

static void keep_again(struct store *store, const struct STORE_SET_ASIDE *aside,
                       struct slice cause) {
    DB_QUERY(&store->db,
             "UPDATE set_aside SET retry = 0, cause = ?, unwanted = iif(?, unwanted, NULL)"
             " WHERE sink = ? AND number = ?",
             db_text(cause), db_number(aside->is_unwanted), sink_cursors_name(store, aside->sink),
             db_number(aside->number));
}

static void delete_delivered(struct store *store, const struct STORE_RETRY_DELIVERED *it) {
    struct db *db = &store->db;
    struct db_value name = sink_cursors_name(store, it->sink), number = db_number(it->number);
    sqlite3_stmt *row =
        DB_QUERY(db, "SELECT length(record), retry FROM set_aside WHERE sink = ? AND number = ?",
                 name, number);
    if (!row)
        return;
    struct aside_totals *totals = &store->sinks[it->sink].aside_written;
    *totals = (struct aside_totals){totals->count - 1,
                                    totals->bytes - db_number_at(row, 0) - SET_ASIDE_ROW_COST};
    if (db_number_at(row, 1) == 2) /* It was offered for its whole topic. */
        DB_QUERY(db,
                 "UPDATE set_aside SET retry = 1 WHERE sink = ?1 AND unwanted ="
                 " (SELECT unwanted FROM set_aside WHERE sink = ?1 AND number = ?2)",
                 name, number);
    DB_QUERY(db, "DELETE FROM set_aside WHERE sink = ? AND number = ?", name, number);
}

void set_aside_save(struct store *store) {
    for (size_t i = 0; i < store->config->sink_count; i++)
        store->sinks[i].aside_written = store->sinks[i].aside;
    struct message_walk walk = {store->asides.head};
    for (const struct message *it; (it = message_walk_next(&walk));) {
        if (it->kind == STORE_RETRY_DELIVERED)
            delete_delivered(store, FIELDS(it, STORE_RETRY_DELIVERED));
        else if (FIELDS(it, STORE_SET_ASIDE)->is_retry)
            keep_again(store, FIELDS(it, STORE_SET_ASIDE), BYTES(it, STORE_SET_ASIDE));
        else
            insert(store, FIELDS(it, STORE_SET_ASIDE), BYTES(it, STORE_SET_ASIDE));
    }
}

void set_aside_saved(struct store *store) {
    if (!store->asides.size)
        return;
    uint64_t released[CONFIG_BLOCK_LIMIT] = {0};
    struct message_walk walk = {store->asides.head};
    for (const struct message *it; (it = message_walk_next(&walk));)
        if (it->kind == STORE_SET_ASIDE)
            released[FIELDS(it, STORE_SET_ASIDE)->sink] += FIELDS(it, STORE_SET_ASIDE)->reserved;
    chain_clear(&store->asides);
    for (size_t i = 0; i < store->config->sink_count; i++) {
        store->sinks[i].aside = store->sinks[i].aside_written;
        tell_sink(store, i, released[i], false);
    }
}

static bool change_all(struct store *store, size_t sink, const char *sql, uint64_t *count) {
    db_run(&store->db, "BEGIN");
    DB_QUERY(&store->db, sql, sink_cursors_name(store, sink));
    *count = (uint64_t)sqlite3_changes(store->db.handle);
    return db_end(&store->db);
}

bool set_aside_retry_all(struct store *store, size_t sink, uint64_t *count) {
    if (!change_all(store, sink, "UPDATE set_aside SET retry = 1 WHERE sink = ?", count))
        return false;
    set_aside_tell_sink(store, sink, true);
    return true;
}

bool set_aside_delete_all(struct store *store, size_t sink, uint64_t *count) {
    if (!change_all(store, sink, "DELETE FROM set_aside WHERE sink = ?", count))
        return false;
    store->sinks[sink].aside = (struct aside_totals){0};
    set_aside_tell_sink(store, sink, false);
    return true;
}

/* Marks the oldest event of each unwanted topic, with one descent of the index for each. */
static void offer_unwanted(struct store *store, size_t sink) {
    DB_QUERY(
        &store->db,
        "WITH RECURSIVE topics (name) AS (SELECT '' UNION ALL"
        "  SELECT (SELECT min(unwanted) FROM set_aside WHERE sink = ?1 AND unwanted > name)"
        "  FROM topics WHERE name IS NOT NULL LIMIT ?2)"
        " UPDATE set_aside SET retry = 2 WHERE sink = ?1 AND retry = 0 AND number IN (SELECT"
        "  (SELECT min(number) FROM set_aside WHERE sink = ?1 AND unwanted = name) FROM topics)",
        sink_cursors_name(store, sink), db_number(OFFERED_TOPIC_LIMIT));
    bool has_marked = sqlite3_changes(store->db.handle);
    if (db_end(&store->db) && has_marked)
        set_aside_tell_sink(store, sink, true);
}

void set_aside_tick(struct store *store) {
    for (size_t i = 0; i < store->config->sink_count && !store->failing; i++) {
        const struct sink_config *settings = &store->config->sinks[i];
        struct sink_cursor *cursor = &store->sinks[i];
        if (!cursor->aside.count || !config_has_push_sink(store->config, i) ||
            store->loop.now < cursor->next_offer)
            continue;
        cursor->next_offer = store->loop.now + MIN(settings->max_backoff, OFFER_PAUSE_LIMIT_MS);
        offer_unwanted(store, i);
    }
}
