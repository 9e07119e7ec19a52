/* A command would take many times as long if it waited for the disk. So its audit event is copied
 * into a mapped file before it is answered, where it outlasts a crash of the process. The store
 * saves the number of the last event that it has, and takes the later ones from here at start-up.
 * The file has two halves that are filled in turn, so it holds the last few thousand events. */
#pragma once

#include "base/slice.h"

#define AUDIT_SPOOL_FILE "audit.spool"

struct audit_spool {
    uint8_t *bytes; /* This is NULL if the file could not be made. */
    size_t used;
    /* Numbers start from the time in microseconds. After a power cut the file may still hold an
     * earlier process's events, and they must count as stored. */
    uint64_t last;
};

/* This changes nothing in the file, which the old process of an upgrade may still use. */
void audit_spool_open(struct audit_spool *spool, const char *data_dir);

/* Returns the event's number. */
uint64_t audit_spool_add(struct audit_spool *spool, struct slice record);

/* With `is_stored`, the store has all the events, so the file forgets them. */
void audit_spool_close(struct audit_spool *spool, bool is_stored);

typedef void audit_spool_taker(void *context, uint64_t number, struct slice record);

/* Passes on the events that follow the number `stored`, in their order. */
void audit_spool_recover(const char *data_dir, uint64_t stored, audit_spool_taker *take,
                         void *context);
