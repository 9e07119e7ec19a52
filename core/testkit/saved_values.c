#include "testkit/saved_values.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/saved_rows.h"
#include "store/schema.h"
#include "testkit/journal.h"

static struct saved_rows rows_of(struct testbed *bed) {
    if (!bed->values) {
        bed->values = memory_new(1, sizeof *bed->values);
        db_open(bed->values, ":memory:");
        schema_migrate(bed->values, 0);
    }
    return (struct saved_rows){&bed->bus, bed->values, bed->now};
}

/* The journal gets the events as a publish, so that a test's stalled store holds the answer. */
static void save(struct testbed *bed, const struct STORE_SAVE_VALUES *call, struct slice bytes) {
    struct saved_rows rows = rows_of(bed);
    struct tape tape = {0};
    struct saved_change change = {0};
    struct buffer *refusal = NULL;
    struct chain publish = {0};
    saved_change_read(&tape, bytes, &change);
    if (saved_rows_allow(&rows, call, &change, &refusal)) {
        saved_rows_write(&rows, &change, NULL);
        journal_message(&bed->journal,
                        message_append(&publish, NO_HANDLE,
                                       call->caller.ticket ? MESSAGE(STORE_PUBLISH, call->caller)
                                                           : MESSAGE_WITHOUT_FIELDS(STORE_EMIT),
                                       change.records));
    } else if (call->caller.ticket) {
        caller_answer_now(&bed->bus, call->caller, OUTCOME_FAILED, buffer_slice(refusal));
    }
    chain_clear(&publish);
    buffer_release(&refusal);
    tape_release(&tape);
}

void testbed_serve_values(struct testbed *bed, const struct message *message) {
    if (message->kind == STORE_SAVE_VALUES) {
        save(bed, FIELDS(message, STORE_SAVE_VALUES), BYTES(message, STORE_SAVE_VALUES));
    } else {
        struct saved_rows rows = rows_of(bed);
        struct buffer *answer = NULL;
        saved_rows_load(&rows, message, &answer);
        caller_answer_now(&bed->bus, FIELDS(message, STORE_LOAD_VALUES)->caller, OUTCOME_OK,
                          buffer_slice(answer));
        buffer_release(&answer);
    }
    db_end(bed->values);
}

uint64_t testbed_expire_values(struct testbed *bed) {
    if (!bed->values)
        return CLOCK_NEVER;
    struct saved_rows rows = rows_of(bed);
    for (struct buffer *action = NULL; saved_rows_expire_one(&rows, &action, NULL);
         buffer_release(&action))
        if (action)
            save(bed, &(struct STORE_SAVE_VALUES){0}, buffer_slice(action));
    uint64_t next = db_number_at(
        db_run(bed->values, "SELECT min(expires) FROM saved_values WHERE expires > 0"), 0);
    db_end(bed->values);
    return next ? next : CLOCK_NEVER;
}

void testbed_free_values(struct testbed *bed) {
    if (bed->values)
        db_close(bed->values);
    free(bed->values);
}
