#include "store/sink_calls.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "store/filtered_lag.h"
#include "store/search.h"
#include "store/set_aside.h"
#include "store/sink_cursors.h"
#include "wire/pack.h"

static void note_error(struct store *store, size_t sink, struct slice text) {
    free(store->sinks[sink].last_error);
    store->sinks[sink].last_error = text.size ? memory_copy(text.bytes, text.size) : NULL;
}

static void pack_sink(struct store *store, struct buffer **out, size_t sink) {
    const struct sink_config *settings = &store->config->sinks[sink];
    const struct sink_cursor *cursor = &store->sinks[sink];
    struct batch oldest = {0};
    filtered_lag_update(store, sink);
    if (sink_cursors_lag(store, sink))
        journal_locate(store, MAX(cursor->confirmed, cursor->filtered.after) + 1, &oldest);
    db_end(&store->db); /* The time of a damaged event is not known. */
    pack_map(out, 6);
    pack_text(pack_key(out, "name"), settings->block.name);
    pack_text(pack_key(out, "kind"), settings->kind);
    pack_uint64(pack_key(out, "lag"), sink_cursors_lag(store, sink));
    if (oldest.time)
        pack_double(pack_key(out, "oldest"), (double)oldest.time / 1000);
    else
        pack_nil(pack_key(out, "oldest"));
    pack_string_or_nil(pack_key(out, "last_error"),
                       slice_text(cursor->last_error ? cursor->last_error : ""));
    pack_uint64(pack_key(out, "set_aside"), cursor->aside.count);
}

static void answer(struct store *store, struct caller caller, enum outcome outcome,
                   struct buffer *payload) {
    caller_answer_now(store->bus, caller, outcome, buffer_slice(payload));
    buffer_release(&payload);
}

static void answer_count(struct store *store, struct caller caller, uint64_t events) {
    struct buffer *out = NULL;
    pack_map(&out, 1);
    pack_uint64(pack_key(&out, "events"), events);
    answer(store, caller, OUTCOME_OK, out);
}

static void refuse(struct store *store, struct caller caller, const char *code, const char *text) {
    struct buffer *error = NULL;
    outcome_pack_error(&error, code, text);
    answer(store, caller, OUTCOME_FAILED, error);
}

static void list(struct store *store, struct caller caller) {
    struct buffer *out = NULL;
    pack_map(&out, 1);
    pack_array(pack_key(&out, "sinks"), config_count_sinks(store->config));
    for (size_t i = 0; i < store->config->sink_count; i++)
        if (config_has_sink(store->config, i))
            pack_sink(store, &out, i);
    answer(store, caller, OUTCOME_OK, out);
}

/* Returns the number before the first event from that time on. */
static uint64_t find_time(struct store *store, uint64_t since) {
    struct scan scan = {store, store->totals.start.number};
    for (struct event event;;) {
        search_skip(&scan, since, UINT64_MAX);
        uint64_t before = scan.after;
        if (!journal_next(&scan, &event) || event.time >= since) {
            db_end(&store->db); /* At damage, the sink starts before it. */
            return before;
        }
    }
}

/* The admin server learns of a reload after the store. */
static bool check_sink(struct store *store, struct caller caller, size_t sink) {
    if (!config_has_sink(store->config, sink))
        refuse(store, caller, "unknown_sink", "the config has no sink of this name");
    return config_has_sink(store->config, sink);
}

static void rewind_sink(struct store *store, const struct STORE_REWIND_SINK *call) {
    if (!check_sink(store, call->caller, call->sink))
        return;
    struct cursor after = call->after;
    if (!after.store)
        after = (struct cursor){store->id, find_time(store, call->since)};
    else if (after.store == store->id)
        epochs_resolve(store, &after);
    if (after.store != store->id || after.number > store->totals.end.number) {
        refuse(store, call->caller, "other_store",
               "the cursor is another store's, or lies past the end of this one");
    } else if (after.number < store->totals.start.number) {
        refuse(
            store, call->caller, "trimmed",
            "events after this cursor are gone; \"since\": 0 rewinds to the oldest that is left");
    } else if (call->is_dry_run) {
        uint64_t start = MIN(after.number, store->sinks[call->sink].confirmed);
        answer_count(store, call->caller, store->totals.end.number - start);
    } else if (!sink_cursors_rewind(store, call->sink, after.number)) {
        refuse(store, call->caller, "busy", store->db.error.text);
    } else {
        LOG(LOG_INFO, "a sink was rewound",
            log_text("sink", store->config->sinks[call->sink].block.name),
            log_number("lag", sink_cursors_lag(store, call->sink)));
        struct buffer *out = NULL;
        pack_sink(store, &out, call->sink);
        answer(store, call->caller, OUTCOME_OK, out);
    }
}

static void end_set_aside(struct store *store, const struct STORE_END_SET_ASIDE *call) {
    uint64_t count;
    if (!check_sink(store, call->caller, call->sink))
        return;
    if (!(call->gives_up ? set_aside_delete_all : set_aside_retry_all)(store, call->sink, &count)) {
        refuse(store, call->caller, "busy", store->db.error.text);
        return;
    }
    if (call->gives_up)
        LOG(LOG_WARN, "set-aside events were given up",
            log_text("sink", store->config->sinks[call->sink].block.name),
            log_number("events", count));
    answer_count(store, call->caller, count);
}

void sink_calls_receive(struct store *store, const struct message *it) {
    switch (it->kind) {
    case STORE_OPEN_SINK:
        sink_cursors_start(store, FIELDS(it, STORE_OPEN_SINK)->sink);
        break;
    case STORE_CONFIRM:
        sink_cursors_take_progress(store, it);
        break;
    case STORE_SINK_NOTES:
        sink_cursors_take_notes(store, FIELDS(it, STORE_SINK_NOTES)->sink,
                                BYTES(it, STORE_SINK_NOTES));
        break;
    case STORE_SET_ASIDE:
    case STORE_RETRY_DELIVERED:
        set_aside_take(store, it);
        break;
    case STORE_SINK_ERROR:
        note_error(store, FIELDS(it, STORE_SINK_ERROR)->sink, BYTES(it, STORE_SINK_ERROR));
        break;
    case STORE_LIST_SINKS:
        list(store, FIELDS(it, STORE_LIST_SINKS)->caller);
        break;
    case STORE_REWIND_SINK:
        rewind_sink(store, FIELDS(it, STORE_REWIND_SINK));
        break;
    case STORE_END_SET_ASIDE:
        end_set_aside(store, FIELDS(it, STORE_END_SET_ASIDE));
    }
}
