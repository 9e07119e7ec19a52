#include "store/store.h"

#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/metrics.h"
#include "credentials/entries.h"
#include "io/audit_spool.h"
#include "presence/online_table.h"
#include "store/backup.h"
#include "store/commit.h"
#include "store/credentials.h"
#include "store/filtered_lag.h"
#include "store/fleet_job_selection.h"
#include "store/format.h"
#include "store/gaps.h"
#include "store/kept_frames.h"
#include "store/numbers.h"
#include "store/old_copy.h"
#include "store/read_ranges.h"
#include "store/readers.h"
#include "store/record_writer.h"
#include "store/registry_readers.h"
#include "store/running_commands.h"
#include "store/saved_values.h"
#include "store/search.h"
#include "store/set_aside.h"
#include "store/sink_calls.h"
#include "store/sink_cursors.h"
#include "store/space.h"
#include "store/upgrade.h"

/* Trimming, expiry, saving cursors and trying a failed disk again happen this often. */
enum { TICK_MS = 250, HOUR_MS = 3600 * 1000 };

/* Beyond `max_queue`, the events of waiting handlers may take this part of `buffer_memory`. */
enum { AWAITED_SHARE = 4 };

/* `emit` waits once this part of the store is queued, or else a small store would seem full. */
enum { EMITTED_SHARE = 4 };

static void configure(struct store *store, const struct config *config) {
    const struct config *old = store->config;
    store->config = config_hold(config);
    if (!old || old->store.error_budget != config->store.error_budget)
        store->error_allowance = (double)config->store.error_budget;
    config_release(old);
    struct store_quota *quota = store->bus->store_quota;
    quota->max_queue = config->store.max_queue;
    quota->max_awaited = config->store.max_queue + config->gateway.buffer_memory / AWAITED_SHARE;
    quota->emit_limit = MIN(config->store.max_size / EMITTED_SHARE, config->store.max_queue);
}

static void add_error_event(struct store *store, const struct message *message) {
    if (message->size <= store->error_allowance) {
        store->error_allowance -= message->size;
        commit_add(store, message);
        return;
    }
    store_quota_release(store->bus->store_quota, 0, message_span(message->size));
    metric_add(METRIC_STORE_SKIPPED, 1);
    LOG_SAMPLED("error_budget", LOG_WARN,
                "the frame that a script failed on is not kept: error_budget is used up", {0});
}

static void finish(struct store *store) {
    store->draining = true;
    if (!store->is_handed_over && upgrade_write_pending(store))
        old_copy_set_running(store, false);
    if (store->backlog.size)
        LOG(LOG_ERROR, "the store stops with events that it could not write",
            log_number("bytes", store->backlog.size));
    loop_stop(&store->loop);
}

static void reload(struct store *store, const struct config *config) {
    const struct config *old = config_hold(store->config);
    /* What a removed sink has set aside last must count in the warning about it. */
    if (store->asides.size && !store->failing)
        commit_run(store);
    configure(store, config);
    sink_cursors_reload(store, old);
    readers_reload(store);
    space_review(store, true);
    config_release(old);
}

static void obey(struct store *store, const struct message *order) {
    if (order->kind == ORDER_UPGRADE) {
        upgrade_store(store, FIELDS(order, ORDER_UPGRADE));
        return;
    }
    if (order->kind == ORDER_DRAIN) {
        store->draining = true;
        return;
    }
    if (order->kind == ORDER_COMMIT)
        reload(store, FIELDS(order, ORDER_COMMIT)->config);
    if (order->kind == ORDER_STOP)
        finish(store);
    bus_report(store->bus, NULL);
}

// NOLINTNEXTLINE(readability-function-size): in one switch, the compiler finds a missing kind.
static void receive(struct store *store, const struct message *it) {
    switch ((enum store_message)it->kind) {
    case STORE_PUBLISH:
    case STORE_EMIT:
    case STORE_PRESENCE:
    case STORE_SWITCHED:
    case STORE_AUDIT:
    case STORE_SUBMIT_COMMAND:
    case STORE_INSPECT_COMMAND:
    case STORE_LIST_COMMANDS:
    case STORE_RETRY_COMMANDS:
    case STORE_COMMAND_ENDED:
        commit_add(store, it);
        return;
    case STORE_SAVE_VALUES:
    case STORE_LOAD_VALUES:
        saved_values_receive(store, it);
        return;
    case STORE_EMIT_ERROR:
        add_error_event(store, it);
        return;
    case STORE_READ_EVENTS:
        readers_add(store, FIELDS(it, STORE_READ_EVENTS));
        return;
    case STORE_READ_REGISTRY:
    case STORE_COUNT_DEVICES:
        commit_hurry(store);
        registry_readers_add(store, it);
        return;
    case STORE_OPEN_SINK:
    case STORE_CONFIRM:
    case STORE_SINK_NOTES:
    case STORE_SET_ASIDE:
    case STORE_RETRY_DELIVERED:
    case STORE_SINK_ERROR:
    case STORE_LIST_SINKS:
    case STORE_REWIND_SINK:
    case STORE_END_SET_ASIDE:
        sink_calls_receive(store, it);
        return;
    case STORE_LIST_GAPS:
        gaps_serve(store, FIELDS(it, STORE_LIST_GAPS)->caller, NULL);
        return;
    case STORE_SKIP_GAP:
        gaps_serve(store, FIELDS(it, STORE_SKIP_GAP)->caller, &FIELDS(it, STORE_SKIP_GAP)->id);
        return;
    case STORE_BEGIN_BACKUP:
        backup_begin(store, FIELDS(it, STORE_BEGIN_BACKUP)->caller);
        return;
    case STORE_SAVE_MARK:
        numbers_save_mark(store, FIELDS(it, STORE_SAVE_MARK));
        return;
    case STORE_WRITE_CREDENTIALS:
        credentials_write(store, FIELDS(it, STORE_WRITE_CREDENTIALS),
                          BYTES(it, STORE_WRITE_CREDENTIALS));
        return;
    case STORE_FRAMES_BEGIN:
    case STORE_KEEP_FRAME:
    case STORE_FRAMES_END:
    case STORE_READ_FRAMES:
        kept_frames_take(store, it);
        return;
    case STORE_END_BACKUP:
        backup_end(store);
        return;
    }
    if (it->kind >= KINDS_OF_ANSWERS && fleet_job_selection_take_answer(store, it))
        return;
    if (it->kind == CALL_OUTCOME)
        running_commands_take_outcome(store, it);
    else
        obey(store, it);
}

static void tick(struct store *store) {
    double budget = (double)store->config->store.error_budget;
    store->error_allowance = fmin(budget, store->error_allowance + budget * TICK_MS / HOUR_MS);
    store->next_tick = store->loop.now + TICK_MS;
    store->maintenance_due = true;
    store->fleet_jobs.due = 0;
    running_commands_tick(store);
    gaps_tick(store);
    set_aside_tick(store);
    read_ranges_tick(store);
}

static void set_gauges(const struct store *store) {
    metric_set(METRIC_STORE_QUEUE, store->bus->store_quota->queued);
    metric_set(METRIC_STORE_USED, store->space.used);
    metric_set(METRIC_STORE_ROOM, store->bus->store_quota->room);
    metric_set(METRIC_STORE_FAILING, store->failing);
    metric_set(METRIC_STORE_LOST, store->old_copy.lost);
    for (unsigned i = 0; i < store->config->sink_count; i++)
        metric_set(METRIC_SINK_LAG + i, sink_cursors_lag(store, i));
}

static bool has_writing(const struct store *store) {
    return !store->failing && (commit_due_time(store) <= store->loop.now ||
                               store->maintenance_due || store->fleet_jobs.due <= store->loop.now);
}

static uint64_t iterate(struct loop *loop) {
    struct store *store = CONTAINER_OF(loop, struct store, loop);
    /* The inbox is taken only once, or busy senders would put the commit off. */
    struct chain taken = {0};
    channel_take(&store->bus->channels[BUS_STORE], &taken);
    for (const struct message *it; (it = message_first(&taken));) {
        if (store->is_handed_over && !message_is_order(it))
            message_copy(&store->held, it);
        else
            receive(store, it);
        message_drop_first(&taken);
        if (store->held.size && !store->is_handed_over) {
            chain_splice(&store->held, &taken);
            chain_splice(&taken, &store->held);
        }
    }
    if (store->is_handed_over)
        return CLOCK_NEVER;

    bool ticks = loop->now >= store->next_tick;
    if (ticks)
        tick(store);
    bool records_wait = record_writer_step(store, ticks);
    if (ticks || has_writing(store))
        commit_run(store);
    bool counts_lag = filtered_lag_work(store, ticks);
    set_gauges(store);
    bus_flush(store->bus, store->outboxes);
    uint64_t next = readers_serve(store);
    if (registry_readers_serve(store))
        next = LOOP_AGAIN;
    if (kept_frames_work(store, ticks) || has_writing(store))
        return LOOP_AGAIN;
    if (store->draining && !store->drain_reported && next != LOOP_AGAIN) {
        store->drain_reported = true;
        bus_report(store->bus, NULL);
    }
    if (search_check_format_1(store) || records_wait || counts_lag || record_writer_is_due(store))
        return LOOP_AGAIN;
    if (commit_due_time(store) != CLOCK_NEVER)
        channel_promise_take(loop->inbox);
    next = clock_earlier(next, store->failing ? CLOCK_NEVER : store->fleet_jobs.due);
    return MIN(clock_earlier(next, commit_due_time(store)), store->next_tick);
}

bool store_load(struct store *store, struct error *error) {
    if (!format_open(store, error))
        return false;
    entries_attach(store->bus->entries, &store->db, sqlite3_db_filename(store->db.handle, "main"));
    return true;
}

static void recover_audit(void *context, uint64_t number, struct slice record) {
    struct store *store = context;
    store_quota_charge(store->bus->store_quota, sizeof(struct STORE_AUDIT) + record.size);
    message_append(&store->backlog, NO_HANDLE, MESSAGE(STORE_AUDIT, number), record);
}

struct store *store_open(struct bus *bus, const struct config *config, struct error *error) {
    struct store *store = memory_new(1, sizeof *store);
    store->bus = bus;
    store->lock = store->backup_fd = -1;
    store->outboxes = bus_outboxes(bus);
    list_init(&store->readers);
    list_init(&store->registry_readers);
    running_commands_init(store);
    configure(store, config);
    loop_init(&store->loop, &bus->channels[BUS_STORE], iterate);
    if (bus->is_successor ? upgrade_inherit_store(store, error) : store_load(store, error)) {
        if (!bus->is_successor)
            audit_spool_recover(config->gateway.data_dir, store->totals.audited, recover_audit,
                                store);
        return store;
    }
    store_free(store);
    return NULL;
}

uint64_t store_id(const struct store *store) {
    return store->id;
}

void store_start(struct store *store) {
    struct bus *bus = store->bus;
    online_table_announce_to(bus->online_table, &bus->channels[BUS_STORE], bus->store_quota,
                             store->totals.last_session);
    loop_start(&store->loop, "store");
}

void store_join(struct store *store) {
    loop_join(&store->loop);
}

void store_free(struct store *store) {
    kept_frames_close(store);
    readers_free(store);
    registry_readers_free(store);
    record_writer_free(store);
    running_commands_free(store);
    chain_clear(&store->backlog);
    chain_clear(&store->asides);
    chain_clear(&store->held);
    buffer_release(&store->lost_sessions);
    tape_release(&store->saved.tape);
    sink_cursors_free(store);
    format_close(store);
    loop_close(&store->loop);
    config_release(store->config);
    free(store->shares);
    free(store->outboxes);
    free(store);
}
