#include "store/saved_values.h"

#include "bus/to_cluster.h"
#include "limits/savers.h"
#include "limits/store_quota.h"
#include "presence/remote_devices.h"
#include "store/commit.h"
#include "store/journal.h"
#include "store/running_commands.h"
#include "store/saved_rows.h"
#include "store/steady_clock.h"

enum { SWEEP_LIMIT = 256 };

/* A node that starts waits this long to learn which devices have moved to other nodes, since what
 * a value's expiry does depends on that. */
enum { JOIN_GRACE_MS = 30000 };

static struct saved_rows rows_of(struct store *store) {
    uint64_t now = steady_clock_for_commands(store) + (clock_ms() - store->clock.monotonic);
    return (struct saved_rows){store->bus, &store->db, now};
}

static uint32_t *pending_of(struct store *store, struct slice device) {
    uint64_t hash = hash_bytes(&store->bus->savers->key, device);
    return &store->saved.pending[hash % COUNT_OF(store->saved.pending)];
}

static struct saved_change change_of(struct store *store, struct slice bytes) {
    struct saved_change change;
    return saved_change_read(&store->saved.tape, bytes, &change) ? change
                                                                 : (struct saved_change){0};
}

static void load_now(struct store *store, const struct message *message) {
    struct saved_rows rows = rows_of(store);
    struct buffer *answer = NULL;
    saved_rows_load(&rows, message, &answer);
    bool sound = db_end(&store->db);
    if (!sound) {
        buffer_clear(answer);
        outcome_pack_error(&answer, "busy", "the store cannot be read");
    }
    caller_answer(store->outboxes, FIELDS(message, STORE_LOAD_VALUES)->caller,
                  sound ? OUTCOME_OK : OUTCOME_FAILED, buffer_slice(answer));
    buffer_release(&answer);
}

void saved_values_receive(struct store *store, const struct message *message) {
    if (message->kind == STORE_SAVE_VALUES) {
        struct slice device = change_of(store, BYTES(message, STORE_SAVE_VALUES)).device;
        ++*pending_of(store, device);
        savers_add(store->bus->savers, device);
    } else {
        struct slice device = slice_of(BYTES(message, STORE_LOAD_VALUES).bytes,
                                       FIELDS(message, STORE_LOAD_VALUES)->device_size);
        if (store->recovered && !*pending_of(store, device)) {
            load_now(store, message);
            return;
        }
        store_quota_charge(store->bus->store_quota, message->size);
    }
    commit_add(store, message);
}

void saved_values_written(struct store *store, const struct message *message) {
    --*pending_of(store, change_of(store, BYTES(message, STORE_SAVE_VALUES)).device);
}

static void answer_later(struct store *store, struct caller caller, enum outcome outcome,
                         struct slice payload) {
    if (caller.ticket)
        running_commands_defer(store, MESSAGE(EFFECT_OUTCOME, caller, outcome), payload);
}

static void write_own(struct store *store, const struct saved_change *change,
                      struct caller caller) {
    struct saved_rows rows = rows_of(store);
    struct buffer *copy = NULL;
    bool is_copied = store->bus->remote_devices && change->count;
    saved_rows_write(&rows, change, is_copied ? &copy : NULL);
    if (change->records.size)
        journal_append(store, change->records);
    if (is_copied)
        running_commands_defer(store, MESSAGE(EFFECT_COPY_VALUES, caller), buffer_slice(copy));
    else
        answer_later(store, caller, OUTCOME_OK, NO_BYTES);
    buffer_release(&copy);
}

void saved_values_apply(struct store *store, const struct message *message) {
    struct saved_rows rows = rows_of(store);
    struct buffer *answer = NULL;
    if (message->kind == STORE_LOAD_VALUES) {
        saved_rows_load(&rows, message, &answer);
        answer_later(store, FIELDS(message, STORE_LOAD_VALUES)->caller, OUTCOME_OK,
                     buffer_slice(answer));
        buffer_release(&answer);
        return;
    }
    const struct STORE_SAVE_VALUES *call = FIELDS(message, STORE_SAVE_VALUES);
    struct saved_change change = change_of(store, BYTES(message, STORE_SAVE_VALUES));
    if (call->is_copy) {
        saved_rows_merge(&rows, &change);
        answer_later(store, call->caller, OUTCOME_OK, NO_BYTES);
    } else if (saved_rows_allow(&rows, call, &change, &answer)) {
        write_own(store, &change, call->caller);
    } else {
        answer_later(store, call->caller, OUTCOME_FAILED, buffer_slice(answer));
    }
    buffer_release(&answer);
}

bool saved_values_sweep(struct store *store) {
    tape_release(&store->saved.tape);
    if (!remote_devices_doubt(store->bus->remote_devices))
        store->saved.sweeps_from = 0;
    if (clock_ms() < store->saved.sweeps_from)
        return false;
    struct saved_rows rows = rows_of(store);
    struct buffer *on_expiry = NULL, *copy = NULL;
    int count = 0;
    for (; count < SWEEP_LIMIT && saved_rows_expire_one(&rows, &on_expiry, &copy); count++) {
        if (copy)
            running_commands_defer(store, MESSAGE(EFFECT_COPY_VALUES, {0}), buffer_slice(copy));
        buffer_release(&copy);
        if (!buffer_size(on_expiry))
            continue;
        struct saved_change change = change_of(store, buffer_slice(on_expiry));
        write_own(store, &change, (struct caller){0});
        store->totals.growth += 2 * message_span(buffer_size(on_expiry));
        buffer_clear(on_expiry);
    }
    buffer_release(&on_expiry);
    return count == SWEEP_LIMIT;
}

void saved_values_recover(struct store *store) {
    struct saved_rows rows = rows_of(store);
    saved_rows_recover(&rows);
    store->bus->savers->is_filled = !store->db.failure;
    store->saved.sweeps_from = clock_ms() + JOIN_GRACE_MS;
}
