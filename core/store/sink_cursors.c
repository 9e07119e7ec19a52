#include "store/sink_cursors.h"

#include <stdlib.h>

#include "base/log.h"
#include "bus/to_sink.h"
#include "store/set_aside.h"

static void load_one(struct store *store, size_t sink) {
    struct sink_cursor *cursor = &store->sinks[sink];
    struct db_value name = sink_cursors_name(store, sink);
    sqlite3_stmt *row = DB_QUERY(&store->db, "SELECT confirmed FROM sinks WHERE name = ?", name);
    *cursor = (struct sink_cursor){store->totals.start.number, db_number_at(row, 0)};
    sink_cursors_confirm(store, sink, cursor->saved);
    cursor->pulled = cursor->confirmed;
    row = DB_QUERY(
        &store->db,
        "SELECT rewinds, rewound_until, devices, notes FROM sink_progress WHERE name = ?", name);
    cursor->rewinds = (uint32_t)db_number_at(row, 0);
    cursor->rewound_until = db_number_at(row, 1);
    if (row) {
        buffer_append(&cursor->progress, db_bytes_at(row, 2));
        buffer_append(&cursor->notes, db_bytes_at(row, 3));
    }
    set_aside_load(store, sink);
}

/* Nothing was kept for a sink while the config lacked it. */
static void skip_trimmed(struct store *store, size_t sink, uint64_t confirmed) {
    uint64_t start = store->totals.start.number;
    if (confirmed && confirmed < start)
        LOG(LOG_WARN, "events were trimmed before a sink got them",
            log_text("sink", store->config->sinks[sink].block.name),
            log_number("events", start - confirmed));
    sink_cursors_confirm(store, sink, start);
}

static void warn_of_removed(struct slice name, uint64_t owed, uint64_t set_aside) {
    if (owed || set_aside)
        LOG(LOG_WARN, "a removed sink has undelivered events; add it again to deliver them",
            log_slice("sink", name), log_number("lag", owed), log_number("set_aside", set_aside));
}

static bool is_configured(const struct store *store, struct slice name) {
    EACH_SINK (store->config, it)
        if (slice_is(name, it->block.name))
            return true;
    return false;
}

void sink_cursors_load(struct store *store) {
    for (size_t i = 0; i < store->config->sink_count; i++) {
        load_one(store, i);
        skip_trimmed(store, i, store->sinks[i].saved);
    }
    sqlite3_stmt *row = db_run(&store->db, "SELECT sink, count(*) FROM set_aside GROUP BY sink");
    for (; row; row = db_next(&store->db, row))
        if (!is_configured(store, db_bytes_at(row, 0)))
            warn_of_removed(db_bytes_at(row, 0), 0, db_number_at(row, 1));
}

static void free_one(struct sink_cursor *cursor) {
    buffer_release(&cursor->progress);
    buffer_release(&cursor->notes);
    free(cursor->last_error);
    cursor->last_error = NULL;
}

/* A removed sink's cursor stays in memory, since it may not have reached the disk yet. */
static void add_one(struct store *store, const struct config *old, size_t sink) {
    struct sink_cursor *cursor = &store->sinks[sink];
    if (sink < old->sink_count &&
        !strcmp(old->sinks[sink].block.name, store->config->sinks[sink].block.name)) {
        skip_trimmed(store, sink, cursor->confirmed);
        return;
    }
    free_one(cursor);
    load_one(store, sink);
    skip_trimmed(store, sink, cursor->saved);
    if (!db_end(&store->db)) /* The sink then starts at the oldest event, and loses none. */
        LOG(LOG_ERROR, "the store cannot read", log_text("error", store->db.error.text));
}

void sink_cursors_reload(struct store *store, const struct config *old) {
    const struct config *config = store->config;
    for (size_t i = 0; i < config->sink_count; i++) {
        struct sink_cursor *cursor = &store->sinks[i];
        if (config_has_sink(config, i) && !config_has_sink(old, i))
            add_one(store, old, i);
        else if (config_has_sink(old, i) && !config_has_sink(config, i))
            warn_of_removed(slice_text(old->sinks[i].block.name), sink_cursors_lag(store, i),
                            cursor->aside.count);
        if (config_has_push_sink(old, i) && !config_has_push_sink(config, i)) {
            free(cursor->last_error);
            cursor->last_error = NULL;
            cursor->done = 0; /* Only a thread knows which events past the cursor are done. */
        }
        cursor->filtered = (struct filtered_lag){0}; /* The filter may have changed. */
        set_aside_tell_sink(store, i, false);        /* Its limit follows `max_size`. */
    }
}

void sink_cursors_free(struct store *store) {
    for (size_t i = 0; i < COUNT_OF(store->sinks); i++)
        free_one(&store->sinks[i]);
}

void sink_cursors_confirm(struct store *store, size_t sink, uint64_t number) {
    if (number > store->sinks[sink].confirmed && number <= store->totals.end.number)
        store->sinks[sink].confirmed = number;
}

void sink_cursors_take_progress(struct store *store, const struct message *confirm) {
    const struct STORE_CONFIRM *it = FIELDS(confirm, STORE_CONFIRM);
    struct sink_cursor *cursor = &store->sinks[it->sink];
    if (it->rewinds != cursor->rewinds)
        return;
    sink_cursors_confirm(store, it->sink, it->number);
    cursor->done = it->number + it->done_ahead;
    if (BYTES(confirm, STORE_CONFIRM).size) {
        buffer_release(&cursor->progress);
        buffer_append(&cursor->progress, BYTES(confirm, STORE_CONFIRM));
        cursor->has_unsaved_progress = true;
    }
}

void sink_cursors_take_notes(struct store *store, size_t sink, struct slice notes) {
    struct sink_cursor *cursor = &store->sinks[sink];
    buffer_clear(cursor->notes);
    buffer_append(&cursor->notes, notes);
    cursor->has_unsaved_progress = true;
}

void sink_cursors_start(struct store *store, size_t sink) {
    const struct sink_cursor *cursor = &store->sinks[sink];
    struct buffer *saved = NULL;
    buffer_append(&saved, buffer_slice(cursor->notes));
    buffer_append(&saved, buffer_slice(cursor->progress));
    bus_send_now(store->bus, bus_sink(store->bus, (unsigned)sink), NO_HANDLE,
                 MESSAGE(SINK_START, cursor->confirmed, cursor->rewound_until, cursor->rewinds,
                         buffer_size(cursor->notes)),
                 buffer_slice(saved));
    buffer_release(&saved);
    set_aside_tell_sink(store, sink, false);
}

uint64_t sink_cursors_least(const struct store *store) {
    uint64_t least = store->totals.end.number;
    for (size_t i = 0; i < store->config->sink_count; i++)
        if (config_has_sink(store->config, i))
            least = MIN(least, store->sinks[i].confirmed);
    return least;
}

static void save_one(struct store *store, size_t sink, const struct sink_cursor *cursor) {
    struct db_value name = sink_cursors_name(store, sink);
    if (cursor->confirmed != cursor->saved)
        DB_QUERY(&store->db, "REPLACE INTO sinks VALUES (?, ?)", name,
                 db_number(cursor->confirmed));
    if (cursor->has_unsaved_progress)
        DB_QUERY(&store->db, "REPLACE INTO sink_progress VALUES (?, ?, ?, ?, ?)", name,
                 db_number(cursor->rewinds), db_number(cursor->rewound_until),
                 db_blob(buffer_slice(cursor->progress)), db_blob(buffer_slice(cursor->notes)));
}

void sink_cursors_save(struct store *store) {
    set_aside_save(store);
    for (size_t i = 0; i < store->config->sink_count; i++)
        save_one(store, i, &store->sinks[i]);
}

void sink_cursors_saved(struct store *store) {
    set_aside_saved(store);
    for (size_t i = 0; i < store->config->sink_count; i++) {
        store->sinks[i].saved = store->sinks[i].confirmed;
        store->sinks[i].has_unsaved_progress = false;
    }
}

bool sink_cursors_rewind(struct store *store, size_t sink, uint64_t number) {
    struct sink_cursor rewound = store->sinks[sink];
    rewound.confirmed = rewound.pulled = MIN(rewound.confirmed, number);
    rewound.done = 0;
    rewound.filtered = (struct filtered_lag){0};
    rewound.rewinds++;
    rewound.rewound_until = store->totals.end.number;
    rewound.progress = NULL;
    rewound.has_unsaved_progress = true;
    db_run(&store->db, "BEGIN");
    save_one(store, sink, &rewound);
    if (!db_end(&store->db))
        return false;
    buffer_release(&store->sinks[sink].progress);
    rewound.saved = rewound.confirmed;
    rewound.has_unsaved_progress = false;
    store->sinks[sink] = rewound;
    if (config_has_push_sink(store->config, sink))
        sink_cursors_start(store, sink);
    return true;
}

bool sink_cursors_is_outdated(const struct store *store, size_t sink, uint64_t number) {
    const struct sink_cursor *cursor = &store->sinks[sink];
    uint64_t reached = MAX(cursor->pulled, cursor->confirmed);
    return reached < cursor->rewound_until && number > reached;
}

void sink_cursors_note_page(struct store *store, size_t sink, uint64_t after, uint64_t end) {
    if (!sink_cursors_is_outdated(store, sink, after))
        store->sinks[sink].pulled = MAX(store->sinks[sink].pulled, end);
}
