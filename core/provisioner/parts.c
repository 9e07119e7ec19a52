#include "provisioner/parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "bus/to_cluster.h"

/* The importing node may have died, so staged rows wait only this long for their commit. */
enum { STAGED_US = 60 * 1000 * 1000 };

static const char PART[] = "part.", STAGE[] = "stage.", COMMIT[] = "import.";

static void name_key(char key[BUCKET_KEY_LIMIT], const char *kind, uint64_t import,
                     uint64_t number) {
    snprintf(key, BUCKET_KEY_LIMIT, "%s%" PRIx64 ".%" PRIx64, kind, import, number);
}

static bool read_key(const char *key, const char *kind, struct parts *parts) {
    if (strncmp(key, kind, strlen(kind)) != 0)
        return false;
    char *rest;
    *parts = (struct parts){strtoull(key + strlen(kind), &rest, 16)};
    parts->count = *rest ? strtoull(rest + 1, NULL, 16) : 0;
    return true;
}

struct parts parts_begin(void) {
    struct parts parts = {0};
    arc4random_buf(&parts.import, sizeof parts.import);
    return parts;
}

bool parts_write(struct provisioner *provisioner, batch_source *next, void *context,
                 struct parts *parts) {
    struct buffer *batch = NULL;
    bool sound = true;
    while (sound && (sound = next(provisioner, context, &batch)) && buffer_size(batch)) {
        char key[BUCKET_KEY_LIMIT];
        name_key(key, PART, parts->import, parts->count++);
        sound = jetstream_write(provisioner, key, buffer_slice(batch), 0) == WRITE_DONE;
    }
    buffer_release(&batch);
    return sound;
}

bool parts_ask_to_stage(struct provisioner *provisioner, struct parts parts) {
    char key[BUCKET_KEY_LIMIT];
    name_key(key, STAGE, parts.import, parts.count);
    return jetstream_write(provisioner, key, slice_text("1"), 0) == WRITE_DONE &&
           provisioner_call(provisioner, BUS_CLUSTER,
                            MESSAGE(CLUSTER_ANNOUNCE_ENTRIES, provisioner_caller(provisioner)),
                            NO_BYTES);
}

void parts_name_commit(char key[BUCKET_KEY_LIMIT], struct parts parts) {
    name_key(key, COMMIT, parts.import, parts.count);
}

void parts_withdraw(struct provisioner *provisioner, struct parts parts) {
    struct error cause = provisioner->error;
    const char *code = provisioner->code;
    char pattern[BUCKET_KEY_LIMIT];
    snprintf(pattern, sizeof pattern, "*.%" PRIx64 ".*", parts.import);
    jetstream_purge(provisioner, pattern);
    if (provisioner->staged.import == parts.import)
        parts_abandon(provisioner);
    provisioner->error = cause;
    provisioner->code = code;
}

bool parts_inspect(struct provisioner *provisioner, const char *key, struct slice entries) {
    bool is_empty = !entries.size;
    for (struct device_entry entry; entry_take(&entries, &entry);)
        plan_note_change(provisioner, slice_text(entry.id));
    if (!is_empty && !entries.size)
        return true;
    LOG_SAMPLED("registry bucket", LOG_ERROR,
                "a key of the registry's bucket is damaged or missing, and its devices are skipped",
                log_text("key", key));
    return false;
}

bool parts_read_next(struct provisioner *provisioner, struct parts *parts,
                     struct stream_message *part) {
    char key[BUCKET_KEY_LIMIT];
    name_key(key, PART, parts->import, parts->next++);
    bool sound = jetstream_read_key(provisioner, key, part);
    memcpy(part->key, key, sizeof key);
    return sound;
}

bool parts_read_request(const char *key, struct parts *parts) {
    return read_key(key, STAGE, parts);
}

uint64_t parts_stage(struct provisioner *provisioner) {
    struct parts *staged = &provisioner->staged;
    if (!staged->count)
        return CLOCK_NEVER;
    if (staged->next == staged->count) {
        if (clock_us() >= provisioner->staged_until_us)
            parts_abandon(provisioner);
        return provisioner->staged_until_us;
    }
    struct stream_message part = {0};
    if ((!staged->next && !local_undo(provisioner)) ||
        !parts_read_next(provisioner, staged, &part) || !buffer_size(part.value) ||
        !local_stage(provisioner, buffer_slice(part.value)))
        parts_abandon(provisioner);
    buffer_release(&part.value);
    provisioner->staged_until_us = clock_us() + STAGED_US;
    return 0;
}

void parts_abandon(struct provisioner *provisioner) {
    if (provisioner->staged.next)
        local_abandon(provisioner);
    provisioner->staged = (struct parts){0};
}

bool parts_read_commit(const char *key, struct parts *parts) {
    return read_key(key, COMMIT, parts);
}

static bool next_part(struct provisioner *provisioner, void *context, struct buffer **batch) {
    struct parts *parts = context;
    buffer_clear(*batch);
    while (!buffer_size(*batch) && parts->next < parts->count) {
        struct stream_message part = {.value = *batch};
        bool sound = parts_read_next(provisioner, parts, &part);
        *batch = part.value;
        if (!sound)
            return false;
        if (!part.sequence || buffer_size(*batch)) /* A sweep may have left a part empty. */
            parts_inspect(provisioner, part.key, buffer_slice(*batch));
    }
    return true;
}

bool parts_commit(struct provisioner *provisioner, struct parts parts,
                  struct bucket_position position) {
    struct parts *staged = &provisioner->staged;
    /* A plan that is being made here must learn of every entry, and staging has not told it. */
    if (staged->import != parts.import || !staged->next || plan_any_notes_changes(provisioner))
        parts_abandon(provisioner);
    parts.next = staged->next;
    bool sound = local_import(provisioner, next_part, &parts, position);
    *staged = (struct parts){0};
    return sound;
}
