#include "store/space.h"

#include <sys/statvfs.h>

#include "base/log.h"
#include "base/metrics.h"
#include "limits/store_quota.h"
#include "store/device_shares.h"
#include "store/journal.h"
#include "store/read_ranges.h"
#include "store/record_state.h"
#include "store/sink_cursors.h"

/* This much of the disk is left for the write-ahead log to grow into. */
enum { LOG_ROOM = 16 << 20 };

enum { RESERVE_SHARE = 8, RESERVE_LIMIT = 64 << 20, SLACK_SHARE = 64, SLACK_LIMIT = 1 << 20 };

/* These are percentages of `event_limit`. The first two differ so that the log does not flap. */
enum { TIGHT_ABOVE = 80, ROOMY_BELOW = 75, SHARES_ABOVE = 50 };

static uint64_t excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static uint64_t reserve(const struct space *space) {
    return MIN(space->capacity / RESERVE_SHARE, RESERVE_LIMIT);
}

/* `publish` is refused once the file has this size. */
static uint64_t event_limit(const struct space *space) {
    return space->capacity - reserve(space);
}

static void measure(struct store *store) {
    struct db *db = &store->db;
    uint64_t page = db_number_at(db_run(db, "PRAGMA page_size"), 0);
    uint64_t file = page * db_number_at(db_run(db, "PRAGMA page_count"), 0);
    uint64_t unused = page * db_number_at(db_run(db, "PRAGMA freelist_count"), 0);
    if (db->failure)
        return;
    if (!store->space.empty_size)
        store->space.empty_size =
            page * db_number_at(db_run(db, "SELECT count(*) FROM sqlite_schema"), 0);
    store->space.used = file - unused;
    store->totals.growth = 0;
    store->space.capacity = store->config->store.max_size;
    struct statvfs disk;
    if (!statvfs(store->config->gateway.data_dir, &disk) && disk.f_blocks) {
        uint64_t growth = excess((uint64_t)disk.f_bavail * disk.f_frsize, LOG_ROOM);
        store->space.capacity = MIN(store->space.capacity, file + growth);
    }
}

/* The events up to this one have reached every sink, or if there is none, a reader. */
static uint64_t last_read(const struct store *store) {
    return config_count_sinks(store->config) ? sink_cursors_least(store)
                                             : read_ranges_last_read(store);
}

static bool drops_oldest(const struct store *store) {
    return store->config->store.when_full == WHEN_FULL_DROP_OLDEST;
}

/* The events up to this one may be trimmed for room. */
static uint64_t last_trimmable(const struct store *store) {
    return drops_oldest(store) ? store->totals.end.number : last_read(store);
}

static bool trim_for_room(struct store *store, uint64_t bytes) {
    struct totals *totals = &store->totals;
    uint64_t start = totals->start.number, read = last_read(store);
    bool more = journal_trim(store, last_trimmable(store), UINT64_MAX, bytes);
    totals->dropped += excess(totals->start.number, MAX(read, start));
    return more;
}

bool space_make_room(struct store *store, uint64_t bytes) {
    const struct space *space = &store->space;
    if (space->used + store->totals.growth + bytes <= event_limit(space) ||
        last_trimmable(store) <= store->totals.start.number)
        return false;
    uint64_t first = store->totals.start.bytes,
             slack = MIN(space->capacity / SLACK_SHARE, SLACK_LIMIT);
    for (bool more = true;;) {
        measure(store);
        uint64_t needed = excess(space->used + bytes, event_limit(space));
        /* A limit that was lowered is reached in steps, with commits in between. */
        if (!needed || !more || store->totals.start.bytes - first > bytes)
            return needed && more;
        more = trim_for_room(store, needed + slack);
    }
}

/* The other half of the reserve is for the ends of the sessions that are open. */
static uint64_t room_with_reserve(const struct store *store) {
    const struct space *space = &store->space;
    return excess(event_limit(space) + reserve(space) / 2, space->used + store->totals.growth);
}

bool space_has_reserve(const struct store *store) {
    return room_with_reserve(store) > 0;
}

/* `held` is the part of the file that unread events and commands take. */
static void update_level(struct store *store, uint64_t held) {
    static const struct {
        enum log_level level;
        const char *text;
    } LINES[] = {
        [SPACE_ROOMY] = {LOG_INFO, "the store has room again"},
        [SPACE_TIGHT] = {LOG_WARN, "the store is nearly full"},
        [SPACE_FULL] = {LOG_ERROR, "the store is full: publish raises until events are trimmed"},
    };
    struct space *space = &store->space;
    enum space_level level = space->level;
    bool overflowed = atomic_exchange(&store->bus->store_quota->overflowed, false);
    if (held * 100 < event_limit(space) * ROOMY_BELOW)
        level = SPACE_ROOMY;
    else if (overflowed || !space->room)
        level = SPACE_FULL;
    else if (level == SPACE_ROOMY && held * 100 > event_limit(space) * TIGHT_ABOVE)
        level = SPACE_TIGHT;
    if (level == space->level)
        return;
    space->level = level;
    bool by_disk = space->capacity < store->config->store.max_size;
    LOG(LINES[level].level, LINES[level].text, log_number("held", held),
        log_number("capacity", space->capacity),
        log_text("limit", by_disk ? "the disk's free space" : "max_size"));
}

/* `read` is the size of the events that have been read, which count against no device. */
static void review_shares(struct store *store, uint64_t read, uint64_t held) {
    const struct space *space = &store->space;
    double allowed = store->config->store.device_share * (double)space->capacity;
    store->bus->store_quota->light_room = event_limit(space) / 100 * (100 - TIGHT_ABOVE);
    double events = (double)excess(held, store->records->bytes + space->empty_size);
    if (drops_oldest(store) || held * 100 <= event_limit(space) * SHARES_ABOVE || allowed >= events)
        store->bus->store_quota->heavy_count = 0;
    else
        device_shares_update(store, store->totals.start.bytes + read, allowed / events);
}

static void update_room(struct store *store) {
    struct space *space = &store->space;
    measure(store);
    uint64_t kept = store->totals.end.bytes - store->totals.start.bytes;
    uint64_t read = journal_bytes_up_to(store, last_read(store));
    if (!db_end(&store->db))
        return;
    double read_share = kept ? (double)read / (double)kept : 0;
    uint64_t held = (uint64_t)((double)space->used * (1 - read_share));
    review_shares(store, read, held);
    space->room = excess(event_limit(space) + (drops_oldest(store) ? kept : read), space->used);
    store->bus->store_quota->room = space->room; /* This must precede the log line. */
    update_level(store, held);
}

static void report_dropped(struct store *store) {
    metric_add(METRIC_STORE_DROPPED, store->totals.dropped);
    LOG_SAMPLED("dropped", LOG_WARN, "the store dropped unread events to make room",
                log_number("events", store->totals.dropped));
    store->totals.dropped = 0;
    for (size_t i = 0; i < store->config->sink_count; i++)
        if (config_has_sink(store->config, i))
            sink_cursors_confirm(store, i, store->totals.start.number);
}

/* `growth` errs on the high side, so it is trusted only while that refuses nobody. */
static bool needs_update(const struct store *store) {
    const struct store_quota *quota = store->bus->store_quota;
    uint64_t room = store->space.room;
    uint64_t refusals_begin =
        quota->heavy_count && room >= quota->light_room ? quota->light_room : 0;
    return room < refusals_begin + store->totals.growth + store->config->store.max_queue;
}

void space_review(struct store *store, bool exact) {
    if (store->totals.dropped)
        report_dropped(store);
    if (exact || needs_update(store))
        update_room(store);
    store->bus->store_quota->room = excess(store->space.room, store->totals.growth);
    store->bus->store_quota->room_with_reserve = room_with_reserve(store);
}
