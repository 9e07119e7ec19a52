#include "provisioner/bucket.h"

#include "base/log.h"
#include "wire/hex.h"
#include "wire/sha256.h"

static const char DEVICE[] = "device.";

static bool flush(struct provisioner *provisioner, struct buffer *batch,
                  struct bucket_position position) {
    /* A position that only passes parts need not be saved. */
    if (!buffer_size(batch)) {
        provisioner->position = position;
        return true;
    }
    bool written = local_write(provisioner, buffer_slice(batch), position);
    buffer_clear(batch);
    return written;
}

/* `position` moves past the message, whose entry may wait in `batch`. */
static bool apply(struct provisioner *provisioner, const struct stream_message *message,
                  struct buffer **batch, struct bucket_position *position) {
    struct bucket_position before = *position;
    position->sequence = message->sequence;
    struct parts parts;
    if (parts_read_commit(message->key, &parts))
        return flush(provisioner, *batch, before) && parts_commit(provisioner, parts, *position);
    /* A node that joins has no devices to serve yet, and may meet an import that never ended. */
    if (position->joined && !provisioner->staged.count &&
        parts_read_request(message->key, &parts)) {
        if (!flush(provisioner, *batch, *position))
            return false;
        provisioner->staged = parts;
    }
    if (strncmp(message->key, DEVICE, strlen(DEVICE)) != 0)
        return true;
    if (parts_inspect(provisioner, message->key, buffer_slice(message->value)))
        buffer_append(batch, buffer_slice(message->value));
    return buffer_size(*batch) < BATCH_SIZE || flush(provisioner, *batch, *position);
}

static bool follow_to(struct provisioner *provisioner, struct stream_info info) {
    struct bucket_position position = provisioner->position;
    if (position.bucket != info.identity || position.sequence > info.last_sequence) {
        position = (struct bucket_position){info.identity};
        parts_abandon(provisioner);
    }
    struct stream_message message = {0};
    struct buffer *batch = NULL;
    bool sound = true;
    while (sound && position.sequence < info.last_sequence) {
        sound = jetstream_read_after(provisioner, position.sequence, ">", &message);
        if (!message.sequence) /* The last messages have been purged. */
            message = (struct stream_message){info.last_sequence, .value = message.value};
        sound = sound && apply(provisioner, &message, &batch, &position);
    }
    sound = sound && flush(provisioner, batch, position);
    buffer_release(&batch);
    buffer_release(&message.value);
    return sound;
}

static bool follow(struct provisioner *provisioner) {
    struct stream_info info;
    return jetstream_describe(provisioner, &info) &&
           (info.identity ? follow_to(provisioner, info)
                          : provisioner_fail(provisioner, "unreachable", "the bucket is gone"));
}

/* Writes what makes a change count. Even a write that was not answered may have been stored. */
static enum write_result commit(struct provisioner *provisioner, const char *key,
                                struct slice value) {
    enum write_result result =
        jetstream_write(provisioner, key, value, provisioner->position.sequence);
    if (result == WRITE_FAILED)
        provisioner_fail(provisioner, provisioner->code, "%s; the change may still take effect",
                         provisioner->error.text);
    if (result != WRITE_DONE || follow(provisioner))
        return result;
    provisioner_fail(provisioner, provisioner->code,
                     "the cluster has the change, but this node has yet to apply it: %s",
                     provisioner->error.text);
    return WRITE_FAILED;
}

enum write_result bucket_write_entry(struct provisioner *provisioner, struct slice id,
                                     struct slice packed) {
    char key[BUCKET_KEY_LIMIT] = "";
    uint8_t digest[SHA256_SIZE];
    hex_encode(stpcpy(key, DEVICE), slice_of(sha256_of(id, digest), sizeof digest));
    return commit(provisioner, key, packed);
}

/* Other nodes may go on writing. If `next` leaves the plan stale, the plan is overtaken. */
enum write_result bucket_write_plan(struct provisioner *provisioner, struct plan *plan,
                                    struct parts parts, batch_source *next, void *context) {
    char key[BUCKET_KEY_LIMIT];
    bool sound;
    while ((sound = parts_write(provisioner, next, context, &parts)) && !plan_is_stale(plan) &&
           (sound = follow(provisioner)) && provisioner->position.bucket == plan->bucket) {
        if (plan_is_stale(plan))
            continue;
        parts_name_commit(key, parts);
        plan->notes_changes = false; /* We are about to read our own entries back. */
        enum write_result result = commit(provisioner, key, slice_text("1"));
        if (result != WRITE_OVERTAKEN)
            return result;
        plan->notes_changes = true;
    }
    parts_withdraw(provisioner, parts);
    return sound ? WRITE_OVERTAKEN : WRITE_FAILED;
}

static bool plan_unshared(struct provisioner *provisioner, struct plan *plan) {
    struct db *db = entries_db(provisioner->bus, BUS_PROVISIONER);
    plan_begin(provisioner, plan);
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT id, entry FROM credentials WHERE bucket != ?"
                                 "  AND import <= (SELECT import FROM credentials_state)",
                                 db_number(provisioner->position.bucket));
    for (; row; row = db_next(db, row))
        plan_add_entry(plan, db_bytes_at(row, 0), db_bytes_at(row, 1));
    if (!entries_end(provisioner->bus, BUS_PROVISIONER))
        return provisioner_fail(provisioner, "busy", "the store cannot be read");
    return plan_check(provisioner, plan);
}

/* The rows that the bucket has not replaced by now are unknown to it, or newer than its own. */
static bool join(struct provisioner *provisioner) {
    struct plan *plan = plan_new(provisioner);
    enum write_result result = WRITE_OVERTAKEN;
    while (result == WRITE_OVERTAKEN) {
        if (!plan_unshared(provisioner, plan))
            result = WRITE_FAILED;
        else
            result = plan->count ? bucket_write_plan(provisioner, plan, parts_begin(),
                                                     plan_next_batch, plan)
                                 : WRITE_DONE;
    }
    if (result == WRITE_DONE && plan->count)
        LOG(LOG_INFO, "this node's registry entries were added to the cluster's",
            log_number("count", plan->count));
    plan_free(provisioner, plan);
    struct bucket_position position = provisioner->position;
    position.joined = true;
    return result == WRITE_DONE && local_write(provisioner, NO_BYTES, position);
}

bool bucket_catch_up(struct provisioner *provisioner, bool will_write) {
    struct stream_info info;
    if (!jetstream_describe(provisioner, &info))
        return false;
    if (!info.identity && !will_write && !provisioner->bus->entries->exist)
        return true;
    /* The first message is there because older servers take an expected sequence of 0 for none. */
    bool sound = info.last_sequence
                     ? follow_to(provisioner, info)
                     : (info.identity || jetstream_create(provisioner)) &&
                           jetstream_write(provisioner, "first", slice_text("1"), 0) &&
                           follow(provisioner);
    return sound && (provisioner->position.joined || join(provisioner));
}
