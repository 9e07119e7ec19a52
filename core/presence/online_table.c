#include "presence/online_table.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "presence/directory.h"

enum { SWEEP_BUCKETS_PER_LOCK = 1024 };

struct online_table {
    pthread_mutex_t lock;
    struct directory entries;
    size_t online;
    uint64_t last_session;
    uint64_t lead; /* of the sessions' clock over `clock_us`, or 0 */
    struct channel *store, *copies;
    struct store_quota *quota;
    const struct last_heard *times;
};

struct online_table *online_table_new(const struct last_heard *times) {
    struct online_table *table = memory_new(1, sizeof *table);
    table->times = times;
    pthread_mutex_init(&table->lock, NULL);
    directory_init(&table->entries);
    return table;
}

static struct presence presence_of(const struct entry *entry) {
    return (struct presence){entry->session, entry->handle,   entry_peer(entry), entry->listener,
                             entry->script,  entry->attached, entry->proof};
}

uint64_t online_table_heard(const struct online_table *table, const struct presence *presence) {
    if (presence->attached || !table->times)
        return 0;
    uint64_t heard = last_heard_get(table->times, presence->handle);
    uint64_t login = MIN(presence->session, clock_unix_us()) / 1000;
    return MAX(heard, login);
}

static uint64_t heard_of(const struct online_table *table, const struct entry *entry) {
    struct presence presence = presence_of(entry);
    return entry->ending ? entry->last_heard : online_table_heard(table, &presence);
}

enum change { WENT_OFFLINE, CAME_ONLINE, STILL_ONLINE };

static void announce(const struct online_table *table, enum change change,
                     const struct entry *entry, const char *reason) {
    if (!table->store)
        return;
    struct STORE_PRESENCE fields = {entry->session,         entry_peer(entry),
                                    change != WENT_OFFLINE, change == STILL_ONLINE,
                                    entry->listener,        entry->tenant_size};
    fields.heard = change == WENT_OFFLINE ? heard_of(table, entry) : 0;
    memcpy(fields.tenant, entry_tenant(entry).bytes, entry->tenant_size);
    snprintf(fields.reason, sizeof fields.reason, "%s", reason);
    store_quota_charge(table->quota, sizeof fields + entry->id_size);
    struct channel *receivers[] = {table->store, fields.is_repeat ? NULL : table->copies};
    for (size_t i = 0; i < COUNT_OF(receivers) && receivers[i]; i++) {
        struct chain batch = {0};
        message_append(&batch, NO_HANDLE, MESSAGE_FROM(STORE_PRESENCE, &fields), entry_id(entry));
        channel_send_unhurried(receivers[i], &batch);
    }
}

static void remove_entry(struct online_table *table, struct entry **place, const char *reason) {
    const struct entry *entry = *place;
    if (entry->ending)
        reason = (const char *)entry->text + entry_reason_offset(entry);
    announce(table, WENT_OFFLINE, entry, reason);
    table->online -= !entry->ending;
    directory_remove(&table->entries, place);
}

void online_table_free(struct online_table *table) {
    directory_close(&table->entries);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

void online_table_announce_to(struct online_table *table, struct channel *channel,
                              struct store_quota *quota, uint64_t last_session) {
    pthread_mutex_lock(&table->lock);
    table->store = channel;
    table->quota = quota;
    table->last_session = last_session;
    pthread_mutex_unlock(&table->lock);
}

void online_table_copy_to(struct online_table *table, struct channel *channel) {
    pthread_mutex_lock(&table->lock);
    table->copies = channel;
    pthread_mutex_unlock(&table->lock);
}

/* Goes through the entries, and lets others have the lock now and then. It logs this worker's
 * devices out for `reason`, or if that is NULL, announces all devices again. */
static void sweep(struct online_table *table, unsigned worker, const char *reason) {
    pthread_mutex_lock(&table->lock);
    uint64_t newest = table->last_session;
    table->entries.walkers++;
    for (uint32_t i = 0; i < table->entries.bucket_count; i++) {
        for (struct entry **place = directory_bucket(&table->entries, i); *place;) {
            /* A session above `last_session` is an old one, from before the clock was set back. */
            bool is_new = (*place)->session > newest && (*place)->session <= table->last_session;
            if (!is_new && reason && (*place)->handle.worker == worker) {
                remove_entry(table, place, reason);
                continue;
            }
            if (!is_new && !reason && !(*place)->ending)
                announce(table, STILL_ONLINE, *place, "");
            place = &(*place)->next;
        }
        if (i % SWEEP_BUCKETS_PER_LOCK == SWEEP_BUCKETS_PER_LOCK - 1) {
            pthread_mutex_unlock(&table->lock);
            sched_yield();
            pthread_mutex_lock(&table->lock);
        }
    }
    table->entries.walkers--;
    pthread_mutex_unlock(&table->lock);
}

void online_table_announce_again(struct online_table *table) {
    sweep(table, 0, NULL);
}

void online_table_logout_worker(struct online_table *table, unsigned worker, const char *reason) {
    sweep(table, worker, reason);
}

/* The lead counts from the monotonic clock, so a correction of the wall clock adds nothing. */
static uint64_t read_clock(const struct online_table *table) {
    uint64_t own = clock_unix_us();
    if (!table->lead)
        return own;
    uint64_t kept_up = clock_us() + table->lead;
    return own > kept_up && own - kept_up <= ONLINE_TABLE_STEP_LIMIT_US ? own : kept_up;
}

uint64_t online_table_clock(struct online_table *table) {
    pthread_mutex_lock(&table->lock);
    uint64_t time = read_clock(table);
    time = MAX(time, table->last_session);
    pthread_mutex_unlock(&table->lock);
    return time;
}

void online_table_keep_up(struct online_table *table, uint64_t time) {
    pthread_mutex_lock(&table->lock);
    uint64_t now = read_clock(table), lead = MAX(time, now) - clock_us();
    if (!table->lead || (int64_t)(lead - table->lead) > 0)
        table->lead = lead;
    table->last_session = MAX(time, table->last_session);
    pthread_mutex_unlock(&table->lock);
}

void online_table_set_clock(struct online_table *table, uint64_t time) {
    pthread_mutex_lock(&table->lock);
    table->lead = time - clock_us();
    table->last_session = time;
    pthread_mutex_unlock(&table->lock);
}

static const struct entry *add_entry(struct online_table *table, struct entry **place,
                                     struct slice id, struct slice tenant,
                                     const struct presence *presence) {
    struct slice peer = address_short_form(&presence->peer);
    struct entry *entry = memory_resize(NULL, entry_size(id.size + tenant.size + peer.size));
    *entry = (struct entry){.listener = presence->listener,
                            .script = presence->script,
                            .id_size = id.size % (1U << ENTRY_ID_BITS),
                            .tenant_size = (uint8_t)tenant.size,
                            .attached = presence->attached,
                            .session = presence->session,
                            .handle = presence->handle,
                            .proof = presence->proof,
                            .peer_size = (uint8_t)peer.size};
    uint8_t *end = mempcpy(mempcpy(entry->text, id.bytes, id.size), tenant.bytes, tenant.size);
    memcpy(end, peer.bytes, peer.size);
    directory_add(&table->entries, place, entry);
    table->online++;
    return entry;
}

void online_table_restore(struct online_table *table, struct slice id, struct slice tenant,
                          const struct presence *presence) {
    pthread_mutex_lock(&table->lock);
    struct entry **place = directory_place(&table->entries, id);
    if (!*place)
        add_entry(table, place, id, tenant, presence);
    pthread_mutex_unlock(&table->lock);
}

enum online_table_login online_table_login(struct online_table *table, struct slice id,
                                           struct slice tenant, struct presence *presence,
                                           bool late, struct handle *replaced) {
    enum online_table_login result = ONLINE_TABLE_JOINED;
    pthread_mutex_lock(&table->lock);
    struct entry **place = directory_place(&table->entries, id), *older = *place;
    if (older && !older->ending && late) {
        result = ONLINE_TABLE_TOO_LATE;
    } else {
        if (older && !older->attached) {
            result = ONLINE_TABLE_REPLACED;
            *replaced = older->handle;
        }
        if (older)
            remove_entry(table, place, REASON_NAMES[REASON_REPLACED]);
        uint64_t now = read_clock(table);
        presence->session = table->last_session = MAX(now, table->last_session + 1);
        announce(table, CAME_ONLINE, add_entry(table, place, id, tenant, presence), "");
    }
    pthread_mutex_unlock(&table->lock);
    return result;
}

static struct entry **find_session(struct online_table *table, struct slice id, uint64_t session) {
    struct entry **place = directory_place(&table->entries, id);
    return *place && (*place)->session == session ? place : NULL;
}

void online_table_supersede(struct online_table *table, struct slice id, uint64_t session) {
    pthread_mutex_lock(&table->lock);
    struct entry *entry = *directory_place(&table->entries, id);
    if (entry && entry->session < session)
        entry->superseded = true;
    pthread_mutex_unlock(&table->lock);
}

bool online_table_send_if_current(struct online_table *table, struct slice id, uint64_t session,
                                  struct channel *channel, struct chain *batch) {
    pthread_mutex_lock(&table->lock);
    struct entry **place = find_session(table, id, session);
    bool is_current = place && !(*place)->superseded;
    if (is_current)
        channel_send(channel, batch);
    pthread_mutex_unlock(&table->lock);
    return is_current;
}

void online_table_set_proof(struct online_table *table, struct slice id, uint64_t session,
                            uint32_t old, uint32_t proof) {
    pthread_mutex_lock(&table->lock);
    struct entry **place = find_session(table, id, session);
    if (place && (!old || (*place)->proof == old))
        (*place)->proof = proof;
    pthread_mutex_unlock(&table->lock);
}

void online_table_ending(struct online_table *table, struct slice id, uint64_t session,
                         const char *reason) {
    pthread_mutex_lock(&table->lock);
    struct entry **place = find_session(table, id, session);
    if (place && !(*place)->ending) {
        /* By the logout, another connection may have this one's place among the times. */
        uint64_t heard = heard_of(table, *place);
        directory_end(&table->entries, place, reason);
        (*place)->last_heard = heard;
        table->online--;
    }
    pthread_mutex_unlock(&table->lock);
}

void online_table_logout(struct online_table *table, struct slice id, uint64_t session,
                         const char *reason) {
    pthread_mutex_lock(&table->lock);
    struct entry **place = find_session(table, id, session);
    if (place)
        remove_entry(table, place, reason);
    pthread_mutex_unlock(&table->lock);
}

bool online_table_find_in(struct online_table *table, struct slice scope, struct slice id,
                          struct presence *found) {
    pthread_mutex_lock(&table->lock);
    const struct entry *entry = *directory_place(&table->entries, id);
    bool online = entry && !entry->ending && tenant_sees(scope, entry_tenant(entry));
    if (online)
        *found = presence_of(entry);
    pthread_mutex_unlock(&table->lock);
    return online;
}

void online_table_visit(struct online_table *table, struct slice first, online_table_visitor *visit,
                        void *context) {
    pthread_mutex_lock(&table->lock);
    struct entry *entry = directory_from(&table->entries, first);
    for (; entry; entry = directory_next(entry)) {
        struct presence presence = presence_of(entry);
        if (!visit(context, entry_id(entry), entry_tenant(entry), &presence))
            break;
    }
    pthread_mutex_unlock(&table->lock);
}

size_t online_table_count(struct online_table *table) {
    pthread_mutex_lock(&table->lock);
    size_t count = table->online;
    pthread_mutex_unlock(&table->lock);
    return count;
}
