#include "store/fleet_job_selection.h"

#include <stdio.h>

#include "store/command_calls.h"
#include "store/space.h"
#include "store/steady_clock.h"

enum {
    CHUNK = 500,
    TURN_LIMIT = 16,
    SPARED_SHARE = 16,
    SEARCH_TIMEOUT_MS = 60 * 1000,
    SEARCH_RETRY_MS = 1000
};

/* The tickets of searches have this bit, which those of commands (calls.h) never reach. */
#define SEARCH_TICKET (UINT64_C(1) << 62)

/* A command's row and its entries in the indexes take at most this, beside copies of the id. */
enum { ROW_BYTES = 512, ID_COPIES = 4 };

bool fleet_job_selection_has_room(const struct store *store) {
    return store->space.room > store->totals.growth + store->space.capacity / SPARED_SHARE;
}

static void save_list(struct store *store, uint64_t job, const struct fleet_job_request *request) {
    struct buffer *ids = NULL;
    for (size_t i = 0; i < request->device_count; i++) {
        buffer_append(&ids, request->devices[i]);
        buffer_append(&ids, slice_of("", 1));
        if ((i + 1) % CHUNK && i + 1 < request->device_count)
            continue;
        DB_QUERY(&store->db, "INSERT INTO job_devices VALUES (?, ?, ?, ?)", db_number(job),
                 db_number(i / CHUNK), db_number(i % CHUNK + 1), db_blob(buffer_slice(ids)));
        buffer_clear(ids);
    }
    buffer_release(&ids);
    fleet_job_row_count(store, job, COMMAND_QUEUED, (int64_t)request->device_count);
}

void fleet_job_selection_begin(struct store *store, uint64_t job, struct slice scope,
                               const struct fleet_job_request *request) {
    const struct registry_filter *filter = &request->filter;
    if (request->devices) {
        save_list(store, job, request);
        return;
    }
    DB_QUERY(&store->db, "INSERT INTO job_filters VALUES (?, ?, ?, ?, ?, ?, ?, '')", db_number(job),
             db_text(slice_text(filter->search)), db_text(slice_text(filter->listener)),
             db_text(scope.size ? scope : slice_text(filter->tenant)), db_number(filter->online),
             db_number(filter->enabled), db_number(filter->silent_since));
}

static void add_device(struct store *store, const struct fleet_job_row *job,
                       const struct device_record *device) {
    struct submission it = job->given;
    it.device = device->id;
    it.listener = device->listener;
    it.tenant = device->tenant;
    command_calls_add_to_job(store, job->number, &it);
    store->totals.growth += ROW_BYTES + ID_COPIES * device->id.size;
}

/* The listed devices that a stopped or expired job has not reached get no command, and are only
 * counted. A job that waits for room can therefore always be ended. */
static void drop_overtaken(struct store *store) {
    DB_QUERY(&store->db,
             "DELETE FROM job_filters WHERE"
             " (SELECT stopped OR expires <= ? FROM jobs WHERE number = job)",
             db_number(steady_clock_for_commands(store)));
    for (sqlite3_stmt *found;
         (found =
              DB_QUERY(&store->db,
                       "SELECT job, iif(stopped, stopped, ?),"
                       " (SELECT sum(count) FROM job_devices WHERE job = number)"
                       " FROM job_devices CROSS JOIN jobs ON job = number"
                       " WHERE stopped OR expires <= ? LIMIT 1",
                       db_number(COMMAND_EXPIRED), db_number(steady_clock_for_commands(store))));) {
        uint64_t job = db_number_at(found, 0);
        int64_t count = (int64_t)db_number_at(found, 2);
        fleet_job_row_count(store, job, (enum command_state)db_number_at(found, 1), count);
        fleet_job_row_count(store, job, COMMAND_QUEUED, -count);
        DB_QUERY(&store->db, "DELETE FROM job_devices WHERE job = ?", db_number(job));
    }
}

/* Returns the device's listener and tenant by this store's row, which may be a moment old or
 * missing. Both are looked up again when the command runs. */
static struct device_record last_known(struct store *store, struct slice id, struct slice scope) {
    sqlite3_stmt *row = DB_QUERY(&store->db,
                                 "SELECT listener, ifnull(tenant, login_tenant) AS owner FROM "
                                 "registry WHERE id = ? AND ? IN ('', owner)",
                                 db_text(id), db_text(scope));
    return (struct device_record){id, row ? db_bytes_at(row, 1) : NO_BYTES,
                                  .listener = row ? db_bytes_at(row, 0) : NO_BYTES};
}

/* A job whose filter has not reached its end. */
struct open_filter {
    uint64_t job;
    struct registry_query query;
};

/* The job whose turn it is, and the older ones that are still selecting. */
struct turn {
    struct fleet_job_row job;
    sqlite3_stmt *chunk; /* This is the next of its list, or NULL if it has a filter. */
    struct open_filter filters[TURN_LIMIT]; /* Its own comes after the older ones. */
    size_t older_count;
};

static void copy_text(char *to, size_t room, struct slice text) {
    snprintf(to, room, "%.*s", (int)text.size, text.bytes);
}

static void read_filter(struct open_filter *it, sqlite3_stmt *row) {
    *it = (struct open_filter){db_number_at(row, 7), {.limit = CHUNK}};
    struct registry_filter *filter = &it->query.filter;
    copy_text(filter->search, sizeof filter->search, db_bytes_at(row, 0));
    copy_text(filter->listener, sizeof filter->listener, db_bytes_at(row, 1));
    copy_text(filter->tenant, sizeof filter->tenant, db_bytes_at(row, 2));
    filter->online = (enum presence_filter)db_number_at(row, 3);
    filter->enabled = (enum admission_filter)db_number_at(row, 4);
    filter->silent_since = db_number_at(row, 5);
    registry_copy_id(it->query.after, db_bytes_at(row, 6));
}

/* The oldest few jobs take turns. No job overtakes a list, which is short. */
static bool find_turn(struct store *store, struct turn *turn) {
    struct db *db = &store->db;
    uint64_t list = db_number_at(db_run(db, "SELECT min(job) FROM job_devices"), 0);
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT search, listener, tenant, online, enabled, silent_since,"
                                 " after, job FROM job_filters WHERE job < ? ORDER BY job",
                                 db_number(list ? list : INT64_MAX));
    size_t count = 0, place = 0;
    for (; row && count < TURN_LIMIT; row = db_next(db, row))
        read_filter(&turn->filters[count++], row);
    uint64_t last = store->fleet_jobs.last_selected;
    while (place < count && turn->filters[place].job <= last)
        place++;
    bool is_list = place == count && count < TURN_LIMIT && list && (list > last || !count);
    turn->older_count = is_list || place < count ? place : 0;
    if (!is_list && !count)
        return false;
    if (!fleet_job_row_load(store, is_list ? list : turn->filters[turn->older_count].job,
                            &turn->job))
        return false;
    turn->chunk =
        is_list
            ? DB_QUERY(db,
                       "SELECT place, ids FROM job_devices WHERE job = ? ORDER BY place LIMIT 1",
                       db_number(list))
            : NULL;
    return turn->chunk || !is_list;
}

/* A device gets the commands of two jobs in their order. So before a job takes a device, each older
 * filter that has yet to reach it decides on it, and later passes it over. */
static void decide_for_older(struct store *store, const struct turn *turn,
                             const struct device_record *record) {
    for (const struct open_filter *it = turn->filters; it < turn->filters + turn->older_count;
         it++) {
        struct fleet_job_row older;
        if (slice_compare(record->id, slice_text(it->query.after)) <= 0)
            continue;
        DB_QUERY(&store->db, "INSERT OR IGNORE INTO job_decided VALUES (?, ?)", db_number(it->job),
                 db_text(record->id));
        bool is_new = sqlite3_changes(store->db.handle);
        store->totals.growth += 2 * (record->id.size + sizeof it->job);
        if (is_new && registry_filter_matches(&it->query.filter, record) &&
            fleet_job_row_load(store, it->job, &older)) {
            add_device(store, &older, record);
            fleet_job_row_count(store, it->job, COMMAND_QUEUED, 1);
        }
    }
}

/* Takes the listed ids up to `last`, or all of the chunk if that is empty. */
static void take_chunk(struct store *store, const struct turn *turn, struct slice last) {
    const struct fleet_job_row *job = &turn->job;
    uint64_t place = db_number_at(turn->chunk, 0), count = 0;
    struct slice ids = db_bytes_at(turn->chunk, 1);
    for (; ids.size; slice_take(&ids, ids.size > 0), count++) {
        struct slice id = slice_of(ids.bytes, strnlen((const char *)ids.bytes, ids.size));
        if (last.size && slice_compare(id, last) > 0)
            break;
        slice_take(&ids, id.size);
        decide_for_older(store, turn, &(struct device_record){id}); /* It may have no record. */
        struct device_record device = last_known(store, id, job->given.scope);
        add_device(store, job, &device);
    }
    if (ids.size)
        DB_QUERY(&store->db,
                 "UPDATE job_devices SET ids = substr(ids, -?), count = count - ?"
                 " WHERE job = ? AND place = ?",
                 db_number(ids.size), db_number(count), db_number(job->number), db_number(place));
    else
        DB_QUERY(&store->db, "DELETE FROM job_devices WHERE job = ? AND place = ?",
                 db_number(job->number), db_number(place));
}

/* A list needs its devices' records too, if older filters must decide on them. */
static void ask_for_page(struct store *store, const struct turn *turn) {
    struct registry_query query = turn->chunk ? (struct registry_query){.limit = CHUNK}
                                              : turn->filters[turn->older_count].query;
    struct fleet_jobs *jobs = &store->fleet_jobs;
    jobs->search.job = turn->job.number;
    jobs->search.ticket = (jobs->search.ticket + 1) | SEARCH_TICKET;
    jobs->search.again_at = store->clock.monotonic + SEARCH_TIMEOUT_MS;
    chain_clear(&jobs->search.answer);
    outbox_send(&store->outboxes[store->bus->remote_devices ? BUS_CLUSTER : BUS_STORE], NO_HANDLE,
                MESSAGE(STORE_READ_REGISTRY, {BUS_STORE, jobs->search.ticket}, query),
                turn->chunk ? db_bytes_at(turn->chunk, 1) : NO_BYTES);
}

static void take_filtered(struct store *store, const struct fleet_job_row *job,
                          struct slice records, const char *next) {
    struct db *db = &store->db;
    bool has_decided =
        DB_QUERY(db, "SELECT 1 FROM job_decided WHERE job = ? LIMIT 1", db_number(job->number));
    int64_t count = 0;
    for (struct device_record record; device_record_take(&records, &record);) {
        if (has_decided && DB_QUERY(db, "SELECT 1 FROM job_decided WHERE job = ? AND device = ?",
                                    db_number(job->number), db_text(record.id)))
            continue;
        add_device(store, job, &record);
        count++;
    }
    fleet_job_row_count(store, job->number, COMMAND_QUEUED, count);
    if (!next[0]) {
        DB_QUERY(db, "DELETE FROM job_filters WHERE job = ?", db_number(job->number));
        return;
    }
    DB_QUERY(db, "UPDATE job_filters SET after = ? WHERE job = ?", db_text(slice_text(next)),
             db_number(job->number));
    DB_QUERY(db, "DELETE FROM job_decided WHERE job = ? AND device <= ?", db_number(job->number),
             db_text(slice_text(next)));
}

static void take_page(struct store *store, struct turn *turn, const struct message *answer) {
    const struct registry_page *page = &FIELDS(answer, REGISTRY_ANSWER)->page;
    struct slice rest = BYTES(answer, REGISTRY_ANSWER);
    for (struct device_record record; turn->older_count && device_record_take(&rest, &record);)
        decide_for_older(store, turn, &record);
    for (size_t i = 0; page->incomplete && i < turn->older_count + !turn->chunk; i++)
        DB_QUERY(&store->db, "UPDATE jobs SET incomplete = 1 WHERE number = ?",
                 db_number(turn->filters[i].job));
    /* Loading an older job has overwritten the texts of this one. */
    if (turn->older_count && !fleet_job_row_load(store, turn->job.number, &turn->job))
        return;
    if (turn->chunk)
        take_chunk(store, turn, slice_text(page->next));
    else
        take_filtered(store, &turn->job, BYTES(answer, REGISTRY_ANSWER), page->next);
}

/* A page that lacks a node is asked for again for a while, since this node may only just have
 * started. After that the job goes on without the missing node. */
static bool is_premature(struct store *store, const struct message *answer) {
    uint64_t *since = &store->fleet_jobs.search.lacking_since;
    if (!FIELDS(answer, REGISTRY_ANSWER)->page.incomplete)
        *since = 0;
    else if (!*since)
        *since = store->clock.monotonic;
    return *since && store->clock.monotonic < *since + store->config->cluster.node_timeout;
}

/* Returns whether the page of the job's turn has come, and otherwise sees that it is asked for. A
 * transaction either takes a page or asks for one. So a request always starts from what is on disk,
 * and a page that a failed transaction took is asked for again. */
static bool has_page(struct store *store, const struct turn *turn) {
    struct fleet_jobs *jobs = &store->fleet_jobs;
    const struct message *answer = message_first(&jobs->search.answer);
    if (answer && jobs->search.job == turn->job.number) {
        if (!is_premature(store, answer))
            return true;
        chain_clear(&jobs->search.answer);
        jobs->search.again_at = store->clock.monotonic + SEARCH_RETRY_MS;
    }
    if (jobs->search.job != turn->job.number || store->clock.monotonic >= jobs->search.again_at)
        ask_for_page(store, turn);
    return false;
}

bool fleet_job_selection_advance(struct store *store) {
    struct fleet_jobs *jobs = &store->fleet_jobs;
    struct turn turn;
    drop_overtaken(store);
    if (!fleet_job_selection_has_room(store) || !find_turn(store, &turn))
        return false;
    bool needs_page = !turn.chunk || turn.older_count;
    if (needs_page && !has_page(store, &turn)) {
        jobs->last_selected = turn.job.number - 1; /* It keeps its turn when a new job comes. */
        return false;
    }
    space_make_room(store, (uint64_t)CHUNK * ROW_BYTES * (turn.older_count + 1));
    if (needs_page)
        take_page(store, &turn, message_first(&jobs->search.answer));
    else
        take_chunk(store, &turn, NO_BYTES);
    chain_clear(&jobs->search.answer);
    jobs->search.job = 0;
    jobs->last_selected = turn.job.number;
    return true;
}

bool fleet_job_selection_take_answer(struct store *store, const struct message *answer) {
    struct fleet_jobs *jobs = &store->fleet_jobs;
    if (answer_ticket(answer) != jobs->search.ticket)
        return answer_ticket(answer) & SEARCH_TICKET;
    if (answer->kind == REGISTRY_ANSWER) {
        message_copy(&jobs->search.answer, answer);
        jobs->due = 0;
    } else {
        jobs->search.again_at = store->loop.now + SEARCH_RETRY_MS;
    }
    return true;
}
