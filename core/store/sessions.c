#include "store/sessions.h"

#include "base/log.h"
#include "base/metrics.h"
#include "store/journal.h"
#include "store/space.h"
#include "wire/pack.h"

static void note_offline(struct store *store, struct slice device, uint64_t session,
                         const char *reason) {
    struct buffer *data = NULL;
    pack_map(&data, 2);
    pack_text(&data, "session");
    pack_uint64(&data, session);
    pack_text(&data, "reason");
    pack_text(&data, reason);
    journal_note(store, device, "offline", buffer_slice(data));
    buffer_release(&data);
}

static void note_online(struct store *store, struct slice device, const struct presence *presence) {
    struct buffer *data = NULL;
    bool in_cluster = store->config->cluster.block.line;
    pack_map(&data, 3U + in_cluster);
    pack_text(&data, "session");
    pack_uint64(&data, presence->session);
    pack_text(&data, "listener");
    pack_text(&data, store->config->listeners[presence->listener].block.name);
    pack_text(&data, "peer");
    pack_text(&data, address_format(&presence->peer).text);
    if (in_cluster) {
        pack_text(&data, "node");
        pack_text(&data, store->config->cluster.node);
    }
    journal_note(store, device, "online", buffer_slice(data));
    buffer_release(&data);
}

void sessions_apply(struct store *store, const struct message *message) {
    const struct presence_change *change = (const struct presence_change *)message->payload;
    struct slice device = presence_change_id(message);
    uint64_t session = change->presence.session;
    if (message->kind == MESSAGE_OFFLINE) {
        DB_QUERY(&store->db, "DELETE FROM sessions WHERE session = ?", db_number(session));
        if (sqlite3_changes(store->db.handle))
            note_offline(store, device, session, change->reason);
        return;
    }
    if (session > store->ledger.last_session)
        store->ledger.last_session = session;
    if (!space_has_reserve(store)) {
        metric_add(METRIC_STORE_SKIPPED, 1);
        LOG_SAMPLED("session not stored", LOG_ERROR,
                    "the store's room for sessions is used up; this one gets no events",
                    log_slice("device", device));
        return;
    }
    DB_QUERY(&store->db, "INSERT OR IGNORE INTO sessions VALUES (?, ?)", db_number(session),
             db_text(device));
    note_online(store, device, &change->presence);
}

void sessions_recover(struct store *store) {
    struct db *db = &store->db;
    for (sqlite3_stmt *row = db_run(db, "SELECT session, device FROM sessions ORDER BY session");
         row; row = db_next(db, row))
        note_offline(store, db_bytes_at(row, 1), db_number_at(row, 0), "crash");
    db_run(db, "DELETE FROM sessions");
}
