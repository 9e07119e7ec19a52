#include "store/readers.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/commit.h"
#include "store/filtered_lag.h"
#include "store/gaps.h"
#include "store/history.h"
#include "store/journal.h"
#include "store/read_ranges.h"
#include "store/search.h"
#include "store/sink_cursors.h"

enum { PAGE_BYTE_LIMIT = 1 << 20, SCAN_COST_LIMIT = 2 << 20, ASIDE_BYTE_LIMIT = 4 << 20 };
enum { BACKWARD_COST_LIMIT = 40 << 20, WANTED_STEP = 128 };
enum { SERVE_LIMIT_NS = 1000000, PAGE_GAP_LIMIT = 16 };

/* Only sinks and open HTTP requests read, one page at a time, which bounds the readers' number. */
struct reader {
    struct list link;
    struct event_query query;
    struct caller caller;
    uint64_t began, deadline;
    bool has_cursor, has_waited_for_commit;
};

struct draft {
    struct buffer *bytes;
    struct event_page page;
    size_t data_size;
    const struct sink_config *sink; /* whose filter applies, or NULL */
    bool met_gap;                   /* The latest read failed at a gap. */
    bool passed_gap; /* A sink must be told even if no event follows, so that it can confirm. */
};

static bool is_foreign(const struct store *store, struct cursor cursor) {
    return cursor.store != store->id || cursor.number > store->totals.end.number;
}

static struct cursor first_cursor(struct store *store, const struct event_query *query) {
    uint64_t start = store->totals.start.number, end = store->totals.end.number;
    if (query->set_aside)
        start = 0;
    else if (query->newest && query->tenant[0])
        start = search_newest_of(store, query->tenant, query->limit);
    else if (query->newest && end - start > query->limit)
        start = end - query->limit;
    else if (query->sink != NO_SINK)
        start = store->sinks[query->sink].confirmed;
    return (struct cursor){store->id, start};
}

/* A cursor may be from before the file was restored from a copy. */
static void resolve_cursors(struct store *store, struct event_query *query) {
    if (query->from.store == store->id)
        epochs_resolve_backward(store, &query->from);
    if (query->after.store != store->id || !epochs_resolve(store, &query->after))
        return;
    if (query->sink != NO_SINK && !query->set_aside)
        query->after.number = MAX(query->after.number, store->sinks[query->sink].confirmed);
}

static bool has_filter(const struct event_query *query) {
    return query->device[0] || query->topic[0] || query->tenant[0] || query->since || query->until;
}

/* A plain read gets every event after its cursor, and is not for a sink. */
static bool is_plain_read(const struct event_query *query) {
    return query->sink == NO_SINK && !query->only_looks && !query->newest && !query->backward &&
           !has_filter(query);
}

static bool is_pull(const struct event_query *query) {
    return query->sink != NO_SINK && !query->by_number && !query->set_aside;
}

/* A reload may remove a pull sink, or make it push, while its backend waits. */
static bool has_lost_sink(const struct store *store, const struct event_query *query) {
    return is_pull(query) && !store->config->sinks[query->sink].pull;
}

/* Makes a pull sink's backend start from where the sink was rewound to. */
static void forget_rewound_cursor(const struct store *store, struct event_query *query) {
    if (is_pull(query) && !is_foreign(store, query->after) &&
        sink_cursors_is_outdated(store, (size_t)query->sink, query->after.number))
        query->after = (struct cursor){0};
}

void readers_add(struct store *store, const struct STORE_READ_EVENTS *call) {
    struct reader *reader = memory_new(1, sizeof *reader);
    *reader = (struct reader){.query = call->query, .caller = call->caller};
    struct event_query *query = &reader->query;
    reader->began = store->loop.now;
    reader->has_cursor = query->after.store != 0;
    reader->deadline = store->loop.now + (query->limit && !query->set_aside ? query->wait_ms : 0);
    if (!query->byte_limit || query->byte_limit > PAGE_BYTE_LIMIT)
        query->byte_limit = PAGE_BYTE_LIMIT;
    if (!query->wait_ms && !query->by_number) /* Sinks and long polls get later events anyway. */
        commit_hurry(store);
    if (query->by_number)
        query->after.store = store->id;
    else
        resolve_cursors(store, query);
    forget_rewound_cursor(store, query);
    if (query->confirms && !is_foreign(store, query->after)) {
        sink_cursors_confirm(store, (size_t)query->sink, query->after.number);
        filtered_lag_update(store, (size_t)query->sink); /* before these events are trimmed */
        store->maintenance_due = true;
    }
    if (is_plain_read(query) && !is_foreign(store, query->after))
        read_ranges_pass(store, query->after.number);
    list_append(&store->readers, &reader->link);
}

static bool is_wanted(const char *filter, struct slice text) {
    return !filter[0] || slice_is(text, filter);
}

static bool passes(const struct event_query *query, const struct event *event) {
    return is_wanted(query->device, event->device) && is_wanted(query->topic, event->topic) &&
           is_wanted(query->tenant, event->tenant);
}

/* Moves the page past the event, unless it is full. */
static bool offer(struct draft *draft, const struct event_query *query, const struct event *event) {
    if (passes(query, event) &&
        (!draft->sink || sink_config_takes(draft->sink, event->topic, event->listener))) {
        draft->data_size += event->data.size;
        if (draft->page.count && draft->data_size > query->byte_limit)
            return false;
        page_append(&draft->bytes, event);
        draft->page.count++;
    }
    draft->page.next = event->id;
    draft->page.next.number -= query->backward;
    return draft->page.count < query->limit;
}

static void read_journal(struct store *store, const struct event_query *query,
                         struct draft *draft) {
    struct scan scan = {store, draft->page.next.number};
    uint64_t until = query->until ? query->until : UINT64_MAX;
    struct event event = {0};
    for (bool in_range = !query->since && !query->until;;) {
        if (!in_range) {
            search_skip(&scan, query->since, until);
            draft->page.next.number = scan.after;
        }
        if ((scan.cost > SCAN_COST_LIMIT && !scan.records.size) || !journal_next(&scan, &event))
            break;
        in_range = event.time >= query->since && event.time < until;
        if (in_range && !offer(draft, query, &event))
            break;
    }
    draft->met_gap = scan.damaged;
}

/* Offers the events of the scan's batch that lie between `floor` and the page's `next`, the last
 * first. Returns false once the page is full. */
static bool offer_backward(struct draft *draft, const struct event_query *query, struct scan *scan,
                           uint64_t floor) {
    struct buffer *found = NULL;
    struct event event;
    while (scan->number < draft->page.next.number && journal_take(scan, &event))
        if (event.id.number > floor && passes(query, &event))
            buffer_append(&found, slice_of(&event, sizeof event));
    const struct event *events = (const struct event *)buffer_slice(found).bytes;
    bool has_room = true;
    for (size_t left = buffer_size(found) / sizeof event; left && has_room; left--)
        has_room = offer(draft, query, &events[left - 1]);
    buffer_release(&found);
    return has_room;
}

static uint64_t backward_floor(const struct store *store, const struct event_query *query) {
    return MAX(query->after.number, store->totals.start.number);
}

/* The events that a backward read may want, from the newest to the oldest. */
struct wanted {
    uint64_t numbers[WANTED_STEP];
    size_t count, taken;
    bool is_last; /* The index has no more. */
};

/* Returns the newest event up to `last` that must be looked at, or else `floor`. */
static uint64_t next_wanted(struct store *store, const struct event_query *query,
                            struct wanted *wanted, uint64_t floor, uint64_t last) {
    if (!query->device[0] || last > store->history->indexed)
        return last;
    while (wanted->taken < wanted->count && wanted->numbers[wanted->taken] > last)
        wanted->taken++;
    if (wanted->taken == wanted->count && !wanted->is_last) {
        wanted->taken = 0;
        wanted->count = history_find(store, slice_text(query->device), slice_text(query->topic),
                                     floor, last, wanted->numbers, WANTED_STEP);
        wanted->is_last = wanted->count < WANTED_STEP;
    }
    uint64_t number = wanted->taken < wanted->count ? wanted->numbers[wanted->taken] : floor;
    /* Any event of a gap may be the device's, so the read must meet the gap. */
    sqlite3_stmt *gap = DB_QUERY(&store->db,
                                 "SELECT min(last, ?2) FROM gaps WHERE last > ?1 AND after < ?2"
                                 " AND NOT skipped ORDER BY last DESC",
                                 db_number(number), db_number(last));
    return gap ? db_number_at(gap, 0) : number;
}

static void read_backward(struct store *store, const struct event_query *query,
                          struct draft *draft) {
    struct event_page *page = &draft->page;
    uint64_t floor = backward_floor(store, query);
    struct scan scan = {store};
    struct wanted wanted = {0};
    while (page->next.number > floor) {
        uint64_t number = next_wanted(store, query, &wanted, floor, page->next.number);
        page->next.number = number;
        if (number == floor || page->count == query->limit || scan.cost > BACKWARD_COST_LIMIT ||
            !journal_open_batch(&scan, number))
            break;
        page->reached = scan.event.time;
        uint64_t before = scan.number;
        if (offer_backward(draft, query, &scan, floor))
            page->next.number = MAX(before, floor);
        else if (page->count < query->limit)
            break;
    }
    draft->met_gap = scan.damaged;
    struct batch oldest;
    if (page->next.number == floor && journal_locate(store, floor + 1, &oldest))
        page->reached = oldest.time;
}

static void read_set_aside(struct store *store, const struct event_query *query,
                           struct draft *draft) {
    struct db *db = &store->db;
#define SELECT_ASIDE "SELECT number, time, cause, record, format, tag FROM set_aside"
#define ASIDE_PAGE " sink = ? AND number > ? ORDER BY number LIMIT ?"
    sqlite3_stmt *row = DB_QUERY(db,
                                 query->only_retries ? SELECT_ASIDE
                                     " INDEXED BY set_aside_retried WHERE retry > 0 AND" ASIDE_PAGE
                                                     : SELECT_ASIDE " WHERE" ASIDE_PAGE,
                                 sink_cursors_name(store, (size_t)query->sink),
                                 db_number(query->after.number), db_number(query->limit));
    for (; row; row = db_next(db, row)) {
        struct event event = {{store->id, db_number_at(row, 0), db_number_at(row, 5)},
                              db_number_at(row, 1),
                              .cause = db_bytes_at(row, 2)};
        struct slice record = db_bytes_at(row, 3);
        bool is_format_1 = db_number_at(row, 4) == 1;
        if (!(is_format_1 ? record_take_format_1 : record_take)(&record, &event) ||
            !offer(draft, query, &event))
            break;
    }
}

/* Reads on from the page's `next`, and past the gaps that were skipped. */
static enum page_result read_events(struct store *store, const struct event_query *query,
                                    struct draft *draft) {
    uint64_t *next = &draft->page.next.number;
    for (int gaps = 0; gaps < PAGE_GAP_LIMIT; gaps++) {
        if (query->backward)
            read_backward(store, query, draft);
        else if (query->limit)
            (query->set_aside ? read_set_aside : read_journal)(store, query, draft);
        if (db_end(&store->db))
            break;
        if (!draft->met_gap) {
            LOG_SAMPLED("store read", LOG_ERROR, "the store cannot read",
                        log_text("error", store->db.error.text));
            return PAGE_FAILED;
        }
        struct gap gap = gaps_find(store, query->backward ? *next : *next + 1);
        if (!gap.skipped)
            return PAGE_DAMAGED;
        draft->passed_gap = true;
        *next = query->backward ? gap.after : gap.last;
    }
    return PAGE_OK;
}

static void start_backward(struct store *store, const struct event_query *query,
                           struct event_page *page) {
    page->next = query->from.store ? query->from : page->newest;
    struct batch following;
    if (query->from.store && journal_locate(store, query->from.number + 1, &following))
        page->from_time = following.time;
    db_end(&store->db); /* The read itself reports any damage. */
    if (query->until) {
        struct scan scan = {store, store->totals.start.number};
        search_skip(&scan, query->until, UINT64_MAX);
        page->next.number = MIN(page->next.number, scan.after);
    }
}

static enum page_result fill(struct store *store, const struct event_query *query,
                             struct draft *draft) {
    if (is_foreign(store, query->after) || (query->from.store && is_foreign(store, query->from)))
        return PAGE_FOREIGN;
    if (has_lost_sink(store, query))
        return PAGE_OK;
    if (query->after.number < store->totals.start.number && !query->set_aside && !query->backward) {
        draft->page.next.number = store->totals.start.number;
        return PAGE_TRIMMED;
    }
    /* While nothing can be written, sinks must not go on setting events aside or retrying them. */
    if (query->sink != NO_SINK && store->failing &&
        (query->only_retries || store->asides.size > ASIDE_BYTE_LIMIT))
        return PAGE_FAILED;
    if (query->sink != NO_SINK && !query->set_aside)
        draft->sink = &store->config->sinks[query->sink];
    if (query->backward)
        start_backward(store, query, &draft->page);
    enum page_result result = read_events(store, query, draft);
    return draft->page.count ? PAGE_OK : result;
}

static void tag_cursors(struct store *store, const struct event_query *query,
                        struct event_page *page) {
    page->newest = epochs_cursor(store, page->newest.number);
    /* The epochs of trimmed events are forgotten, but such a cursor has its tag already. */
    if (!query->set_aside && page->next.number >= store->totals.start.number)
        page->next = epochs_cursor(store, page->next.number);
    if (!db_end(&store->db))
        page->result = PAGE_FAILED;
}

static bool may_wait(const struct store *store, const struct reader *reader) {
    return store->loop.now < reader->deadline && !has_lost_sink(store, &reader->query) &&
           !((store->draining || store->is_upgrading) && reader->caller.address == BUS_ADMIN) &&
           reader->query.after.store == store->id &&
           reader->query.after.number == store->totals.end.number;
}

/* Notes a plain read's range. Returns true if the page must be read again once that is saved. */
static bool waits_for_commit(struct store *store, struct reader *reader,
                             const struct event_page *page) {
    struct event_query *query = &reader->query;
    if (!is_plain_read(query) || page->result != PAGE_OK ||
        read_ranges_send(store, query->after.number, page->next.number) ||
        reader->has_waited_for_commit)
        return false;
    reader->has_waited_for_commit = true;
    query->limit = page->count ? page->count : 1; /* The page must end at the same event. */
    if (!reader->has_cursor) /* That commit may trim, so the oldest event is looked up again. */
        query->after = (struct cursor){0};
    return true;
}

/* Events that a pull sink's filter leaves out need no confirmation. */
static void note_pull(struct store *store, const struct event_query *query,
                      const struct event_page *page) {
    size_t sink = (size_t)query->sink;
    sink_cursors_note_page(store, sink, query->after.number, page->next.number);
    const struct sink_config *settings = &store->config->sinks[sink];
    if (!page->count && (settings->topics.count || settings->listeners.count) &&
        !has_filter(query) && query->after.number == store->sinks[sink].confirmed)
        sink_cursors_confirm(store, sink, page->next.number);
    filtered_lag_update(store, sink);
}

/* Returns false if the reader goes on waiting, for a commit or for an event that it wants. */
static bool serve(struct store *store, struct reader *reader) {
    struct event_query *query = &reader->query;
    if (query->backward && !history_catch_up(store, store->totals.end.number, reader->began))
        return false;
    struct draft draft = {
        .page = {.next = query->after, .newest = {store->id, store->totals.end.number}}};
    struct event_page *page = &draft.page;
    page->result = fill(store, query, &draft);
    if (waits_for_commit(store, reader, page)) {
        buffer_release(&draft.bytes);
        return false;
    }
    if (is_pull(query) && page->result == PAGE_OK)
        note_pull(store, query, page);
    page->lag = query->sink == NO_SINK ? 0 : sink_cursors_lag(store, (size_t)query->sink);
    if (query->backward)
        page->more = page->next.number > backward_floor(store, query);
    else
        page->more = query->set_aside ? page->count > 0 : page->next.number < page->newest.number;
    query->after = page->next;
    /* A sink's thread hears of all that it has passed, so that it can confirm it. */
    bool done = page->result != PAGE_OK || page->count || draft.passed_gap || query->by_number ||
                !may_wait(store, reader);
    if (done) {
        tag_cursors(store, query, page);
        bus_send_now(store->bus, reader->caller.address, NO_HANDLE,
                     MESSAGE(PAGE_ANSWER, reader->caller.ticket, draft.page),
                     buffer_slice(draft.bytes));
    }
    buffer_release(&draft.bytes);
    return done;
}

uint64_t readers_serve(struct store *store) {
    uint64_t next = CLOCK_NEVER, stop = clock_ns() + SERVE_LIMIT_NS;
    /* Readers that were looked at go to the back, so the next call starts with the others. */
    const struct list *last = store->readers.previous;
    for (struct list *link = store->readers.next; link != &store->readers;) {
        struct reader *reader = CONTAINER_OF(link, struct reader, link);
        bool was_last = link == last;
        link = link->next;
        list_remove(&reader->link);
        forget_rewound_cursor(store, &reader->query);
        if (!reader->query.after.store)
            reader->query.after = first_cursor(store, &reader->query);
        bool due = !may_wait(store, reader);
        if (due && serve(store, reader)) {
            free(reader);
        } else {
            list_append(&store->readers, &reader->link);
            next = MIN(next, reader->deadline);
        }
        if (was_last)
            break;
        if (due && clock_ns() > stop)
            return LOOP_AGAIN;
    }
    return next;
}

void readers_reload(struct store *store) {
    for (struct list *link = store->readers.next; link != &store->readers;) {
        struct reader *reader = CONTAINER_OF(link, struct reader, link);
        link = link->next;
        if (reader->query.by_number &&
            !config_has_push_sink(store->config, (size_t)reader->query.sink)) {
            list_remove(&reader->link); /* Its thread is about to end. */
            free(reader);
        }
    }
}

void readers_free(struct store *store) {
    for (struct list *link; (link = list_shift(&store->readers));)
        free(CONTAINER_OF(link, struct reader, link));
}
