#include "store/registry.h"

#include "config/device_list.h"
#include "config/secret.h"
#include "credentials/entries.h"
#include "limits/refusals.h"
#include "presence/online_table.h"
#include "store/history.h"
#include "store/record_state.h"
#include "wire/pack.h"

enum column {
    ADDED = 1,
    ENABLED,
    TENANT,
    ATTRIBUTES,
    SESSION,
    LOGIN_TIME,
    LOGIN_TENANT,
    LISTENER,
    PEER,
    HEARD,
    HEARD_IS_EXACT,
    OFFLINE_TIME,
    OFFLINE_REASON,
    REFUSED_TIME,
    REFUSED_CAUSE,
    REFUSED_LISTENER,
    REFUSED_PEER,
};

/* A record that is being put together, and what its slices point into. */
struct draft {
    struct device_record record;
    uint64_t session;
    bool heard_is_exact;
    const char *list_row;
    struct address_text peer;
    struct buffer *events, *latest, *attributes, *refusal;
};

static struct slice text_member(const struct tape_item *map, const char *name) {
    const struct tape_item *item = tape_member(map, name);
    return tape_is(item, TAPE_STR) ? tape_bytes(item) : slice_text("");
}

struct session_change registry_read_change(struct store *store, const struct event *event) {
    struct tape tape = {0};
    const struct tape_item *data = tape_read(&tape, event->data) ? NULL : tape.items;
    struct session_change change = {
        .online = slice_is(event->topic, "online"),
        .session = (uint64_t)tape_number(tape_member(data, "session")),
        .time = event->time,
        .listener = text_member(data, "listener"),
        .peer = text_member(data, "peer"),
        .reason = text_member(data, "reason"),
    };
    tape_release(&tape);
    if (change.online) {
        change.heard = change.time = MIN(change.session / 1000, event->time);
        return change;
    }
    change.heard = db_number_at(DB_QUERY(&store->db, "SELECT heard FROM logouts WHERE number = ?",
                                         db_number(event->id.number)),
                                0);
    change.heard_is_exact = change.heard && !slice_is(change.reason, "crash");
    return change;
}

uint64_t registry_forgotten_up_to(struct store *store, struct slice id) {
    return db_number_at(
        DB_QUERY(&store->db, "SELECT number FROM forgotten WHERE id = ?", db_text(id)), 0);
}

void registry_forget(struct store *store, struct slice id) {
    struct db *db = &store->db;
    DB_QUERY(db, "REPLACE INTO forgotten VALUES (?, ?)", db_text(id),
             db_number(store->totals.end.number + store->batch.count));
    DB_QUERY(db,
             "UPDATE registry_state SET bytes = bytes"
             " - (SELECT total(length(data) + ?2) FROM latest WHERE device = ?1)"
             " - (SELECT total(?3) FROM registry WHERE id = ?1 AND session)",
             db_text(id), db_number(LATEST_COST + id.size), db_number(RECORD_COST + 2 * id.size));
    DB_QUERY(db, "DELETE FROM latest WHERE device = ?", db_text(id));
    DB_QUERY(db, "DELETE FROM saved_values WHERE device = ?", db_text(id));
    DB_QUERY(db, "DELETE FROM switched WHERE id = ?", db_text(id));
    DB_QUERY(db, "DELETE FROM registry WHERE id = ?", db_text(id));
}

static void take_row(struct draft *draft, sqlite3_stmt *row) {
    struct device_record *record = &draft->record;
    draft->session = db_number_at(row, SESSION);
    record->source = db_number_at(row, ADDED) ? SOURCE_API
                     : draft->session         ? SOURCE_LOGIN
                                              : SOURCE_NONE;
    record->tenant_is_given = sqlite3_column_type(row, TENANT) != SQLITE_NULL;
    record->tenant = db_bytes_at(row, record->tenant_is_given ? TENANT : LOGIN_TENANT);
    record->listener = db_bytes_at(row, LISTENER);
    record->last_heard = db_number_at(row, HEARD);
    record->enabled = db_number_at(row, ENABLED);
}

/* No filter looks at these columns. */
static void take_rest_of_row(struct draft *draft, sqlite3_stmt *row) {
    struct device_record *record = &draft->record;
    draft->heard_is_exact = db_number_at(row, HEARD_IS_EXACT);
    record->attributes = db_bytes_at(row, ATTRIBUTES);
    record->login_time = db_number_at(row, LOGIN_TIME);
    record->peer = db_bytes_at(row, PEER);
    record->offline_time = db_number_at(row, OFFLINE_TIME);
    record->offline_reason = db_bytes_at(row, OFFLINE_REASON);
    record->refused_last_us = db_number_at(row, REFUSED_TIME) * 1000;
    record->refused_cause = db_bytes_at(row, REFUSED_CAUSE);
    record->refused_listener = db_bytes_at(row, REFUSED_LISTENER);
    record->refused_peer = db_bytes_at(row, REFUSED_PEER);
}

static const char *first_further_cell(const char *row) {
    return device_row_next(device_row_next(row));
}

static void take_list(struct store *store, struct draft *draft) {
    const struct device_list *list = store->config->devices.list;
    struct device_record *record = &draft->record;
    draft->list_row = device_list_find(list, record->id);
    if (!draft->list_row)
        return;
    record->source = MAX(record->source, SOURCE_LIST);
    const char *cell = first_further_cell(draft->list_row), *name = device_list_columns(list);
    for (; *name; name = device_row_next(name), cell = device_row_next(cell)) {
        if (*cell && !record->tenant_is_given && !strcmp(name, "tenant")) {
            record->tenant = slice_text(cell);
            record->tenant_is_given = true;
        }
    }
}

/* The list's further columns are attributes, unless the API has set one of that name. A script may
 * keep secrets of its own there, and those are left out. */
static void take_list_attributes(struct store *store, struct draft *draft) {
    struct tape tape = {0};
    struct slice given = draft->record.attributes;
    const struct tape_item *map = tape_read(&tape, given) ? NULL : tape.items;
    struct buffer *members = NULL;
    size_t count = 0;
    const char *cell = first_further_cell(draft->list_row);
    const char *name = device_list_columns(store->config->devices.list);
    for (; *name; name = device_row_next(name), cell = device_row_next(cell)) {
        if (!*cell || secret_is_named(slice_text(name)) || !strcmp(name, "tenant") ||
            tape_member(map, name))
            continue;
        pack_text(pack_key(&members, name), cell);
        count++;
    }
    if (given.size && tape_is(map, TAPE_MAP)) {
        enum { MAP_16 = 0xde };
        size_t head = given.bytes[0] < MAP_16 ? 1 : given.bytes[0] == MAP_16 ? 3 : 5;
        buffer_append(&members, slice_skip(given, head));
        count += map->size;
    }
    pack_map(&draft->attributes, count);
    buffer_append(&draft->attributes, buffer_slice(members));
    draft->record.attributes = buffer_slice(draft->attributes);
    buffer_release(&members);
    tape_release(&tape);
}

static void take_presence(struct store *store, struct draft *draft) {
    struct online_table *table = store->bus->online_table;
    struct device_record *record = &draft->record;
    struct presence presence;
    record->online = online_table_find(table, record->id, &presence);
    if (!record->online)
        return;
    draft->peer = address_format(&presence.peer);
    draft->heard_is_exact = !presence.attached;
    record->source = MAX(record->source, SOURCE_LOGIN);
    record->peer = slice_text(draft->peer.text);
    record->listener = slice_text(store->config->listeners[presence.listener].block.name);
    uint64_t heard = online_table_heard(table, &presence);
    record->last_heard = MAX(record->last_heard, heard);
}

bool registry_may_match(struct store *store, struct slice id, sqlite3_stmt *row,
                        const struct registry_filter *filter) {
    struct draft draft = {.record = {.id = id, .enabled = true}};
    if (row)
        take_row(&draft, row);
    take_list(store, &draft);
    if (filter->online || filter->silent_since)
        take_presence(store, &draft);
    return registry_filter_matches(filter, &draft.record);
}

static void take_change(struct store *store, struct draft *draft, const struct event *event) {
    struct device_record *record = &draft->record;
    struct session_change change = registry_read_change(store, event);
    record->last_heard = MAX(record->last_heard, change.heard);
    draft->heard_is_exact = change.heard_is_exact;
    if (!change.online) {
        record->offline_time = change.time;
        record->offline_reason = change.reason;
        return;
    }
    draft->session = change.session;
    record->source = MAX(record->source, SOURCE_LOGIN);
    record->login_time = change.time;
    record->listener = change.listener;
    record->peer = change.peer;
    if (!record->tenant_is_given)
        record->tenant = event->tenant;
}

/* Applies the events that the tables lack, and appends their values to `latest`. */
static void take_events(struct store *store, struct draft *draft, struct buffer **latest) {
    uint64_t after = store->records->latest_saved;
    history_read_newest(store, draft->record.id,
                        MAX(after, registry_forgotten_up_to(store, draft->record.id)),
                        &draft->events);
    struct event events[2 * LATEST_LIMIT + 1];
    size_t count = 0;
    for (struct slice rest = buffer_slice(draft->events); page_take(&rest, &events[count]);)
        count++;
    while (count--) {
        const struct event *event = &events[count];
        if (!history_is_session_topic(event->topic) && registry_keeps_topic(event->topic))
            latest_append(latest,
                          (struct latest){event->topic, event->data, event->time, event->tenant});
        if (history_is_session_topic(event->topic) &&
            event->id.number > store->records->logins_saved)
            take_change(store, draft, event);
    }
}

static void take_latest(struct store *store, struct draft *draft, struct slice newer) {
    struct device_record *record = &draft->record;
    struct buffer *saved = NULL;
    sqlite3_stmt *row = DB_QUERY(
        &store->db, "SELECT topic, data, time, tenant FROM latest WHERE device = ? ORDER BY number",
        db_text(record->id));
    for (; row; row = db_next(&store->db, row))
        latest_append(&saved, (struct latest){db_bytes_at(row, 0), db_bytes_at(row, 1),
                                              db_number_at(row, 2), db_bytes_at(row, 3)});
    latest_merge(&draft->latest, buffer_slice(saved), newer);
    buffer_release(&saved);
    struct slice rest = record->latest = buffer_slice(draft->latest);
    for (struct latest value; !draft->heard_is_exact && latest_take(&rest, &value);)
        if (registry_is_device_topic(value.topic))
            record->last_heard = MAX(record->last_heard, value.time);
}

static void take_refusal(struct store *store, struct draft *draft) {
    struct device_record *record = &draft->record, found;
    refusals_find(store->bus->refusals, record->id, &draft->refusal);
    struct slice rest = buffer_slice(draft->refusal);
    if (!device_record_take(&rest, &found))
        return;
    record->refused_last_us = found.refused_last_us;
    record->refused_cause = found.refused_cause;
    record->refused_listener = found.refused_listener;
    record->refused_peer = found.refused_peer;
}

static void take_rotation(struct store *store, struct device_record *record) {
    uint64_t now = (uint64_t)(ev_time() * 1000);
    if (!DB_QUERY(&store->db, "SELECT 1 FROM credentials WHERE id = ? AND overlap_until > ?",
                  db_text(record->id), db_number(now)))
        return;
    struct device_access access =
        entries_access(store->bus, BUS_STORE, store->config, record->id, now);
    record->overlap_until = access.overlap_until;
    record->has_switched = DB_QUERY(&store->db, "SELECT 1 FROM switched WHERE id = ? AND proof = ?",
                                    db_text(record->id), db_number(access.current.proof)) != NULL;
}

/* A session counts as online until its end is stored, so that `last_offline` then tells of it. */
static bool is_ending(struct store *store, const struct draft *draft) {
    return draft->session && !store->failing &&
           DB_QUERY(&store->db, "SELECT 1 FROM sessions WHERE session = ?",
                    db_number(draft->session));
}

bool registry_read(struct store *store, struct slice id, const struct registry_query *query,
                   struct buffer **out) {
    struct draft draft = {.record = {.id = id, .enabled = true}};
    struct device_record *record = &draft.record;
    struct buffer *newer = NULL;
    sqlite3_stmt *row =
        DB_QUERY(&store->db, "SELECT " REGISTRY_COLUMNS " FROM registry WHERE id = ?", db_text(id));
    if (row) {
        take_row(&draft, row);
        take_rest_of_row(&draft, row);
    }
    take_list(store, &draft);
    if (draft.list_row)
        take_list_attributes(store, &draft);
    take_events(store, &draft, &newer);
    take_presence(store, &draft);
    record->online = record->online || is_ending(store, &draft);
    if (query->with_latest || !draft.heard_is_exact)
        take_latest(store, &draft, buffer_slice(newer));
    if (!query->with_latest)
        record->latest = NO_BYTES;
    take_refusal(store, &draft);
    if (query->with_latest && record->source == SOURCE_API)
        take_rotation(store, record);

    bool matches = registry_filter_matches(&query->filter, record);
    if (matches)
        device_record_append(out, record);
    struct buffer **buffers[] = {&newer, &draft.events, &draft.latest, &draft.attributes,
                                 &draft.refusal};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_release(buffers[i]);
    return matches;
}
