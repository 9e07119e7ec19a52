#include "store/filtered_lag.h"

#include "store/journal.h"

enum { SCAN_COST_LIMIT = 4 << 20 };

static bool is_taken(const struct sink_config *settings, const struct event *event) {
    return sink_config_takes(settings, event->topic, event->listener);
}

/* Moves `after` past what is confirmed, and on to the first event that waits. */
static void follow_cursor(struct scan *scan, const struct sink_config *settings,
                          struct sink_cursor *cursor) {
    struct filtered_lag *lag = &cursor->filtered;
    lag->is_at_first &= lag->after >= cursor->confirmed;
    for (struct event event; !lag->is_at_first && lag->count && scan->cost < SCAN_COST_LIMIT &&
                             journal_next(scan, &event);) {
        bool counts = is_taken(settings, &event);
        lag->is_at_first = counts && event.id.number > cursor->confirmed;
        if (!lag->is_at_first) {
            lag->count -= counts;
            lag->after = event.id.number;
        }
    }
    if (!lag->count)
        lag->after = lag->last;
}

static void follow_end(struct scan *scan, const struct sink_config *settings,
                       struct filtered_lag *lag) {
    for (struct event event; scan->cost < SCAN_COST_LIMIT && journal_next(scan, &event);) {
        lag->last = event.id.number;
        lag->count += is_taken(settings, &event);
        if (!lag->count)
            lag->after = lag->last;
    }
}

bool filtered_lag_update(struct store *store, size_t sink) {
    const struct sink_config *settings = &store->config->sinks[sink];
    struct sink_cursor *cursor = &store->sinks[sink];
    struct filtered_lag *lag = &cursor->filtered;
    if (!config_has_sink(store->config, sink) || !settings->pull ||
        !(settings->topics.count || settings->listeners.count))
        return false;
    if (lag->last <= cursor->confirmed || lag->after < store->totals.start.number)
        *lag = (struct filtered_lag){cursor->confirmed, cursor->confirmed};
    struct scan front = {store, lag->after}, back = {store, lag->last};
    follow_cursor(&front, settings, cursor);
    if (!db_end(&store->db)) { /* Damage is left for readers to report. */
        *lag = (struct filtered_lag){0};
        return false;
    }
    follow_end(&back, settings, lag);
    return db_end(&store->db) && MAX(front.cost, back.cost) >= SCAN_COST_LIMIT;
}

bool filtered_lag_work(struct store *store, bool ticks) {
    if (!ticks && !store->is_counting_lag)
        return false;
    store->is_counting_lag = false;
    for (size_t i = 0; i < store->config->sink_count; i++)
        store->is_counting_lag |= filtered_lag_update(store, i);
    return store->is_counting_lag;
}
