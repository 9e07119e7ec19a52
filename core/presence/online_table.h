/* Which devices are online, and where. Any thread may call; one lock guards it. A listing can page
 * and search by prefix, and no choice of ids slows anything down. */
#pragma once

#include "bus/reason.h"
#include "bus/to_store.h"
#include "config/device_cell.h"
#include "limits/store_quota.h"
#include "presence/last_heard.h"

enum { ONLINE_TABLE_STEP_LIMIT_US = 30 * 1000 * 1000 };

struct presence {
    /* The session grows with each login, and is at least its Unix time in microseconds. */
    uint64_t session;
    struct handle handle;
    struct address peer;
    uint8_t listener, script;
    bool attached;  /* behind another device's connection */
    uint32_t proof; /* See credentials/access_ffi.h. It is 0 until the login has set it. */
};

struct online_table;

/* Without `times`, no device is ever heard. */
struct online_table *online_table_new(const struct last_heard *times);
void online_table_free(struct online_table *table);

/* From now on each change goes to `channel` as a STORE_PRESENCE, charged to `quota`. It is sent
 * under the lock, so changes arrive in order. New sessions get numbers above `last_session`. */
void online_table_announce_to(struct online_table *table, struct channel *channel,
                              struct store_quota *quota, uint64_t last_session);

/* Each change also goes to `channel`, in the same order. */
void online_table_copy_to(struct online_table *table, struct channel *channel);

/* Announces every online device once more, with no copy. */
void online_table_announce_again(struct online_table *table);

/* Sessions are numbered by this clock. It gives Unix microseconds, unless it was set forward. */
uint64_t online_table_clock(struct online_table *table);

/* Sets that clock forward to `time`, if it is behind. From the first call on, it no longer follows
 * a step of this machine's clock that is backward, or over ONLINE_TABLE_STEP_LIMIT_US. */
void online_table_keep_up(struct online_table *table, uint64_t time);

/* Sets that clock even if it goes back, so that later sessions may get lower numbers. */
void online_table_set_clock(struct online_table *table, uint64_t time);

enum online_table_login {
    ONLINE_TABLE_JOINED,
    ONLINE_TABLE_REPLACED, /* The connection `*replaced` had this id, and must be closed. */
    ONLINE_TABLE_TOO_LATE, /* Nothing has changed. */
};

/* The newest login wins, and gets its session number in `presence`. A `late` one comes from a
 * connection that has ended, and does not displace a device that is online. */
enum online_table_login online_table_login(struct online_table *table, struct slice id,
                                           struct slice tenant, struct presence *presence,
                                           bool late, struct handle *replaced);

/* Adds a session that an upgrade has handed over. Nothing is announced. */
void online_table_restore(struct online_table *table, struct slice id, struct slice tenant,
                          const struct presence *presence);

/* The session can no longer be reached, but its last frames are still being handled. From here on
 * it is not found, and this is the reason that its end will be announced with. */
void online_table_ending(struct online_table *table, struct slice id, uint64_t session,
                         const char *reason);

/* This and `online_table_ending` do nothing if a newer session has the id. */
void online_table_logout(struct online_table *table, struct slice id, uint64_t session,
                         const char *reason);

/* Does nothing if the session has ended, or if `old` is neither 0 nor its proof. */
void online_table_set_proof(struct online_table *table, struct slice id, uint64_t session,
                            uint32_t old, uint32_t proof);

/* Notes that the device has this session on another node. */
void online_table_supersede(struct online_table *table, struct slice id, uint64_t session);

/* Sends `batch` only if this is the device's session, and no later login is known, here or by
 * `online_table_supersede`. So the batch arrives before anything that a later login sends. */
bool online_table_send_if_current(struct online_table *table, struct slice id, uint64_t session,
                                  struct channel *channel, struct chain *batch);

void online_table_logout_worker(struct online_table *table, unsigned worker, const char *reason);

/* A device outside the scope counts as offline. */
bool online_table_find_in(struct online_table *table, struct slice scope, struct slice id,
                          struct presence *found);

static inline bool online_table_find(struct online_table *table, struct slice id,
                                     struct presence *found) {
    return online_table_find_in(table, NO_BYTES, id, found);
}

/* When the device's connection last sent anything, or 0 for an attached device, whose silence the
 * connection does not show. */
uint64_t online_table_heard(const struct online_table *table, const struct presence *presence);

/* Returns whether to go on. It runs under the lock, so it is brief and calls nothing here. */
typedef bool online_table_visitor(void *context, struct slice id, struct slice tenant,
                                  const struct presence *presence);

/* Visits the online devices in the byte order of their ids, from `first` on. */
void online_table_visit(struct online_table *table, struct slice first, online_table_visitor *visit,
                        void *context);

size_t online_table_count(struct online_table *table);
