/* How far each sink has confirmed the events. */
#pragma once

#include "store/state.h"

/* A new sink starts at the oldest event. */
void sink_cursors_load(struct store *store);

/* Follows a reload. A removed sink's cursor and set-aside events wait on disk under its name. */
void sink_cursors_reload(struct store *store, const struct config *old);

void sink_cursors_free(struct store *store);

/* These take effect at once, and reach the disk with the next transaction. */
void sink_cursors_confirm(struct store *store, size_t sink, uint64_t number);
void sink_cursors_take_progress(struct store *store, const struct message *confirm);
void sink_cursors_take_notes(struct store *store, size_t sink, struct slice notes);

/* Sends the sink's thread its SINK_START. */
void sink_cursors_start(struct store *store, size_t sink);

/* The last event that every sink has confirmed. */
uint64_t sink_cursors_least(const struct store *store);

/* Every transaction calls the first, and after its commit the second. */
void sink_cursors_save(struct store *store);
void sink_cursors_saved(struct store *store);

/* Moves the cursor back to this number if it is past it, in a transaction of its own. */
bool sink_cursors_rewind(struct store *store, size_t sink, uint64_t number);

/* A pull sink's backend does not know of a rewind, and goes on with the cursor that it has. The
 * first says whether a cursor is such a one, and the second notes a page that the backend got. */
bool sink_cursors_is_outdated(const struct store *store, size_t sink, uint64_t number);
void sink_cursors_note_page(struct store *store, size_t sink, uint64_t after, uint64_t end);

static inline uint64_t sink_cursors_lag(const struct store *store, size_t sink) {
    const struct sink_cursor *cursor = &store->sinks[sink];
    uint64_t end = store->totals.end.number;
    return MIN(end - MAX(cursor->confirmed, cursor->done),
               cursor->filtered.count + end - cursor->filtered.last);
}

static inline struct db_value sink_cursors_name(const struct store *store, size_t sink) {
    return db_text(slice_text(store->config->sinks[sink].block.name));
}
