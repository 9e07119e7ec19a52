#include "provisioner/sweep.h"

#include "base/clock.h"
#include "base/log.h"
#include "presence/remote_devices.h"
#include "provisioner/bucket.h"

/* A sweep reads every import, so the next one waits in proportion to what it has read. */
enum { LEAST_REST_US = 1000 * 1000, REST_US_PER_PART = 20 * 1000, REST_US_PER_BYTE = 4 };

void sweep_ask(struct sweep *sweep) {
    sweep->is_needless = false;
}

/* The store has followed the bucket past this entry, so only a later one can differ from it. */
static bool is_replaced(struct provisioner *provisioner, const struct device_entry *entry) {
    struct device_entry now;
    entries_group(provisioner->bus, BUS_PROVISIONER);
    enum entry_lookup lookup =
        entries_find(provisioner->bus, BUS_PROVISIONER, slice_text(entry->id), &now);
    return lookup == ENTRY_FOUND ? !entry_is_same(&now, entry) : lookup == ENTRY_ABSENT;
}

/* Appends all but the replaced entries. Damaged bytes stay, so that nodes go on reporting them. */
static bool filter(struct provisioner *provisioner, struct slice entries, struct buffer **kept) {
    struct device_entry entry;
    for (struct slice rest = entries; entry_take(&rest, &entry); entries = rest)
        if (!is_replaced(provisioner, &entry))
            buffer_append(kept, slice_of(entries.bytes, entries.size - rest.size));
    buffer_append(kept, entries);
    return entries_end(provisioner->bus, BUS_PROVISIONER) ||
           provisioner_fail(provisioner, "busy", "the store cannot be read");
}

static enum write_result sweep_part(struct provisioner *provisioner, struct sweep *sweep) {
    struct parts parts = sweep->parts;
    struct stream_message part = {0};
    struct buffer *kept = NULL;
    enum write_result result = WRITE_DONE;
    if (!parts_read_next(provisioner, &parts, &part) ||
        !filter(provisioner, buffer_slice(part.value), &kept))
        result = WRITE_FAILED;
    else if (buffer_size(kept) < buffer_size(part.value))
        result = jetstream_write(provisioner, part.key, buffer_slice(kept),
                                 provisioner->position.sequence);
    if (result == WRITE_DONE) {
        sweep->parts = parts;
        sweep->rest_us += REST_US_PER_PART + REST_US_PER_BYTE * buffer_size(kept);
    }
    buffer_release(&part.value);
    buffer_release(&kept);
    return result;
}

/* Moves on to the next import that the store has applied, or ends the sweep. */
static enum write_result find_import(struct provisioner *provisioner, struct sweep *sweep) {
    struct stream_message commit = {0};
    bool sound = jetstream_read_after(provisioner, sweep->sequence, PARTS_COMMITS, &commit);
    buffer_release(&commit.value);
    if (!sound)
        return WRITE_FAILED;
    if (commit.sequence && commit.sequence <= provisioner->position.sequence) {
        sweep->sequence = commit.sequence;
        parts_read_commit(commit.key, &sweep->parts);
    } else {
        *sweep = (struct sweep){.is_needless = sweep->is_needless,
                                .next_us = clock_us() + LEAST_REST_US + sweep->rest_us};
    }
    return WRITE_DONE;
}

static enum write_result advance(struct provisioner *provisioner, struct sweep *sweep) {
    if (!bucket_catch_up(provisioner, false))
        return WRITE_FAILED;
    if (sweep->bucket != provisioner->position.bucket)
        *sweep = (struct sweep){.is_needless = true, .bucket = provisioner->position.bucket};
    return sweep->parts.next < sweep->parts.count ? sweep_part(provisioner, sweep)
                                                  : find_import(provisioner, sweep);
}

uint64_t sweep_step(struct provisioner *provisioner) {
    struct sweep *sweep = &provisioner->sweep;
    /* An import that is under way goes first. The polls of the bucket bring us back here. */
    if ((sweep->is_needless && !sweep->bucket) || !provisioner_has_cluster(provisioner) ||
        !provisioner->position.joined || provisioner->plan || provisioner->staged.count ||
        remote_devices_is_cut_off(provisioner->bus->remote_devices))
        return CLOCK_NEVER;
    if (clock_us() < sweep->next_us)
        return sweep->next_us;
    enum write_result result = advance(provisioner, sweep);
    if (result == WRITE_FAILED && !provisioner->stopping)
        LOG_SAMPLED("registry sweep", LOG_WARN, "replaced entries stay in the registry's bucket",
                    log_text("error", provisioner->error.text));
    if (result != WRITE_DONE)
        sweep->next_us = clock_us() + LEAST_REST_US;
    return sweep->next_us;
}
