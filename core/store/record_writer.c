#include "store/record_writer.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/history.h"
#include "store/record_rows.h"

/* A step does this much, and as much again as was stored since the last one, so that it keeps up.
 */
enum { WRITE_STEP = 512 };

/* Events are sorted this many bytes at a time. Logins come when memory grows anyway, so they get
 * less. */
enum { LATEST_BYTE_LIMIT = 2 << 20, LOGINS_BYTE_LIMIT = 240 << 10 };

enum { INDEX_LAG = 4096, LOGINS_MS = 1000, HEARD_MS = 2000 };
enum { RETRY_MS = 1000 };

/* Latest values are saved once their events take this part of the store, which it cannot trim. */
enum { UNSAVED_SHARE = 4 };

void record_writer_load(struct store *store) {
    struct record_writer *writer = store->records = memory_new(1, sizeof *writer);
    history_load(store);
    sqlite3_stmt *row =
        db_run(&store->db, "SELECT logins_saved, latest_saved, bytes FROM registry_state");
    writer->logins_saved = db_number_at(row, 0);
    writer->latest_saved = db_number_at(row, 1);
    writer->bytes = db_number_at(row, 2);
    writer->seen_end = store->totals.end.number;
}

static void drop_pending(struct record_writer *writer) {
    buffer_release(&writer->pending.page);
    free(writer->pending.events);
    writer->pending.events = NULL;
    writer->pending.count = writer->pending.written = writer->pending.last = 0;
}

void record_writer_free(struct store *store) {
    if (store->records)
        drop_pending(store->records);
    free(store->records);
    free(store->history);
}

static int compare_events(const void *one, const void *other) {
    const struct event *a = one, *b = other;
    int order = slice_compare(a->device, b->device);
    return order ? order : (a->id.number > b->id.number) - (a->id.number < b->id.number);
}

/* Sorted by device, many of the events change the same page of a table. */
static bool collect(struct store *store, bool logins) {
    struct record_writer *writer = store->records;
    uint64_t after = logins ? writer->logins_saved : writer->latest_saved;
    uint64_t last = MIN(store->history->indexed, logins ? UINT64_MAX : writer->logins_saved);
    writer->pending.are_logins = logins;
    writer->pending.last =
        history_collect(store, after, last, logins, logins ? LOGINS_BYTE_LIMIT : LATEST_BYTE_LIMIT,
                        &writer->pending.page);
    struct slice rest = buffer_slice(writer->pending.page);
    struct event *events = memory_resize(NULL, rest.size + sizeof *events);
    while (page_take(&rest, &events[writer->pending.count]))
        writer->pending.count++;
    qsort(events, writer->pending.count, sizeof *events, compare_events);
    writer->pending.events = events;
    if (db_end(&store->db))
        return true;
    drop_pending(writer);
    writer->failed_until = store->loop.now + RETRY_MS;
    return false;
}

static void begin(struct store *store) {
    db_script(&store->db, "PRAGMA synchronous = NORMAL; BEGIN");
    store->records->bytes = db_number_at(db_run(&store->db, "SELECT bytes FROM registry_state"), 0);
}

/* Returns whether the work is over: it is committed, or a damaged page will never let it be. */
static bool end(struct store *store) {
    struct record_writer *writer = store->records;
    DB_QUERY(&store->db, "UPDATE registry_state SET bytes = ?1 WHERE bytes != ?1",
             db_number(writer->bytes));
    bool committed = db_end(&store->db), is_damaged = store->db.damaged;
    if (!committed)
        LOG_SAMPLED("records", LOG_WARN, "the devices' records cannot be written",
                    log_text("error", store->db.error.text));
    db_script(&store->db, "PRAGMA synchronous = FULL");
    if (!db_end(&store->db))
        abort(); /* Only a lack of memory can cause this, and commits would no longer be synced. */
    writer->failed_until = committed || is_damaged ? 0 : store->loop.now + RETRY_MS;
    return !writer->failed_until;
}

static void save_progress(struct store *store) {
    struct db_value last = db_number(store->records->pending.last);
    if (store->records->pending.are_logins) {
        DB_QUERY(&store->db, "UPDATE registry_state SET logins_saved = ?", last);
        DB_QUERY(&store->db, "DELETE FROM logouts WHERE number <= ?", last);
        return;
    }
    DB_QUERY(&store->db,
             "UPDATE registry_state SET latest_saved = ?1, logins_saved = max(logins_saved, ?1)",
             last);
    DB_QUERY(&store->db, "DELETE FROM forgotten WHERE number <= ?", last);
}

static void write_pending(struct store *store, uint64_t most) {
    struct record_writer *writer = store->records;
    size_t stop = MIN(writer->pending.count, writer->pending.written + most);
    begin(store);
    record_rows_apply(store, writer->pending.events + writer->pending.written,
                      stop - writer->pending.written);
    if (stop == writer->pending.count)
        save_progress(store);
    if (!end(store))
        return;
    writer->pending.written = stop;
    if (stop < writer->pending.count)
        return;
    if (writer->pending.are_logins) {
        writer->logins_saved = writer->pending.last;
        bool was_cut_short = buffer_size(writer->pending.page) >= LOGINS_BYTE_LIMIT;
        writer->next_logins = store->loop.now + (was_cut_short ? 0 : LOGINS_MS);
    } else {
        writer->latest_saved = writer->pending.last;
        writer->latest_saved_bytes =
            store->totals.start.bytes + journal_bytes_up_to(store, writer->latest_saved);
        db_end(&store->db);
        store->maintenance_due |= writer->trimming_waits;
        writer->trimming_waits = false;
    }
    drop_pending(writer);
}

static bool holds_up_trimming(const struct store *store) {
    uint64_t saved = MAX(store->records->latest_saved_bytes, store->totals.start.bytes);
    return store->totals.end.bytes - saved > store->space.capacity / UNSAVED_SHARE;
}

/* Starts on the logins or the latest values, if either is due. They take turns. */
static bool collect_due(struct store *store) {
    struct record_writer *writer = store->records;
    const struct history *history = store->history;
    uint64_t gone = MAX(store->totals.start.number, history->on_disk);
    writer->latest_saved = MAX(writer->latest_saved, gone);
    writer->logins_saved = MAX(writer->logins_saved, gone);
    if (history->last_session <= writer->logins_saved)
        writer->logins_saved = MAX(writer->logins_saved, history->indexed);

    uint64_t segment_end = history->on_disk + HISTORY_SEGMENT;
    bool latest_due = writer->trimming_waits || holds_up_trimming(store) ||
                      (history->indexed >= segment_end && writer->latest_saved < segment_end);
    bool logins_due = writer->logins_saved < history->indexed &&
                      (latest_due || writer->wanted > writer->logins_saved ||
                       store->loop.now >= writer->next_logins);
    latest_due &= writer->latest_saved < MIN(writer->logins_saved, history->indexed);
    return (logins_due || latest_due) &&
           collect(store, logins_due && !(latest_due && writer->pending.are_logins));
}

static bool save_segment(struct store *store) {
    uint64_t segment_end = store->history->on_disk + HISTORY_SEGMENT;
    if (MIN(store->records->latest_saved, store->history->indexed) < segment_end)
        return false;
    begin(store);
    history_save_segment(store);
    if (end(store))
        store->history->on_disk = segment_end;
    return true;
}

/* Saves what has no event, and keeps the records within their room. */
static bool maintain(struct store *store) {
    struct record_writer *writer = store->records;
    begin(store);
    record_rows_save_refusals(store);
    if (store->loop.now >= writer->next_heard) {
        writer->next_heard = store->loop.now + HEARD_MS;
        record_rows_save_heard(store);
    }
    bool evicted = record_rows_evict(store);
    return end(store) && evicted;
}

bool record_writer_step(struct store *store, bool ticks) {
    struct record_writer *writer = store->records;
    uint64_t end = store->totals.end.number, stored = end - writer->seen_end;
    uint64_t lag = end - MIN(store->history->indexed, end);
    bool is_urgent = holds_up_trimming(store), more = false;
    writer->seen_end = end;
    writer->trimming_began_to_wait = false;
    if (lag >= INDEX_LAG || (lag && (ticks || is_urgent || writer->trimming_waits)))
        more = history_advance(store, HISTORY_STEP + stored) && store->history->indexed < end;
    if (store->failing || store->loop.now < writer->failed_until)
        return more;

    /* An urgent step writes both the logins and the latest values, ahead of the next commit. */
    for (int turns = is_urgent ? 2 : 1; turns; turns--) {
        if (!writer->pending.last && save_segment(store)) {
            more = true;
        } else if (writer->pending.last || collect_due(store)) {
            write_pending(store, is_urgent ? UINT32_MAX : WRITE_STEP + stored);
            more = true;
        }
    }
    if (ticks || writer->evicts)
        writer->evicts = maintain(store);
    return (more || writer->evicts) && !writer->failed_until;
}
