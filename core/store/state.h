/* The state of the store's thread, which no other may touch. Each iteration of its loop takes the
 * messages, writes them in one transaction, answers once that is synced, and serves some reads. */
#pragma once

#include <sys/param.h>

#include "base/index.h"
#include "bus/calls.h"
#include "bus/record.h"
#include "bus/to_store.h"
#include "config/config.h"
#include "io/db.h"
#include "io/loop.h"
#include "wire/tape.h"

/* A point between two batches, given by how many events and bytes were ever stored before it. */
struct position {
    uint64_t number, bytes;
};

/* A transaction changes these in memory, and a rollback puts them back. */
struct totals {
    struct position start, end; /* of the events that are kept */
    uint64_t last_session;
    uint64_t audited;                /* the number of the last STORE_AUDIT */
    uint64_t saved_tag, clock_saved; /* the epoch and the steady time that are in the file */
    uint64_t
        retry_from;   /* Unless this is 0, queued commands from this number on are to be tried. */
    uint64_t dropped; /* unread events that were trimmed for room, and are not reported yet */
    uint64_t growth;  /* The file has grown by at most this since it was measured. */
};

/* See steady_clock.h. The times are in milliseconds, as of the current transaction. */
struct steady_clock {
    uint64_t steady, uptime;
    int64_t offset;     /* the wall clock less `steady` */
    uint64_t downtime;  /* the time lost in reboots, by the wall clock */
    uint64_t monotonic; /* `clock_ms` */
    char boot[37];      /* the kernel's id of this boot */
};

/* SQLite cannot delete rows on damaged pages, so trimming leaves those up to `end` in the file. */
struct trim_fault {
    struct position end;
    bool is_unreadable; /* The damage follows `end`, and its extent is not known yet. */
};

struct aside_totals {
    uint64_t count, bytes;
};

/* See filtered_lag.h. The filter takes `count` of the events `after` one number, up to `last`. */
struct filtered_lag {
    uint64_t after, last, count;
    bool is_at_first; /* It takes the very first of those. */
};

struct sink_cursor {
    uint64_t confirmed, saved;
    uint64_t done;           /* `confirmed`, plus the later events that the sink has delivered */
    struct buffer *progress; /* which those are, in a form that only the sink reads */
    struct buffer *notes;    /* its driver's */
    bool has_unsaved_progress;
    uint32_t rewinds;
    uint64_t rewound_until; /* the last event before the latest rewind */
    uint64_t pulled;        /* the end of the pages that a pull sink has had since then */
    struct aside_totals aside, aside_written; /* on disk, and with the current transaction */
    uint64_t next_offer;                      /* see `set_aside_tick` */
    struct filtered_lag filtered;
    char *last_error;
};

enum { READ_RANGE_LIMIT = 8 };

/* Pages that followed one another (see read_ranges.h). The fields are numbers of events. */
struct read_range {
    uint64_t after;  /* The first page began after this. */
    uint64_t passed; /* A reader has asked for what follows this. */
    uint64_t sent;   /* The last page ended here. */
    /* The file has this in place of `sent`. It runs a little ahead of a busy reader, so that the
     * reader's cursor is still within the range after a crash, and few pages wait for a sync. */
    uint64_t reserved;
    uint64_t sent_at_tick;
};

struct read_ranges {
    struct read_range items[READ_RANGE_LIMIT];
    size_t count;
    bool passed_more; /* since the last tick */
    bool unsaved;
};

/* The sizes are in bytes, as last measured. */
struct space {
    uint64_t used, capacity;
    uint64_t empty_size; /* Each table and index takes a page even if it is empty. */
    uint64_t room;       /* for published events */
    enum space_level { SPACE_ROOMY, SPACE_TIGHT, SPACE_FULL } level;
};

/* See fleet_jobs.h. */
struct fleet_jobs {
    uint64_t due; /* when the next step is, by `clock_ms` */
    uint64_t last_paced, last_selected;
    struct chain waiters; /* EFFECT_AWAIT_FLEET_JOB */

    /* One page of one job's filter is asked for at a time. */
    struct {
        uint64_t job, ticket;
        uint64_t again_at;      /* Unless the page comes first, it is asked for again then. */
        uint64_t lacking_since; /* The pages have been incomplete since then, unless it is 0. */
        struct chain answer;    /* REGISTRY_ANSWER */
    } search;
};

/* See kept_frames.h. */
struct kept_frames {
    struct db db; /* It is opened on first need. */
    struct chain backlog;
    size_t unawaited_size; /* Nobody waits for so many of its bytes. */
    uint64_t committed_at;
    bool is_trimming; /* The last round of trimming left more to do. */
};

/* See saved_values.h. */
struct saved_state {
    uint32_t pending[4096]; /* the changes in the backlog, by a hash of their device */
    uint64_t sweeps_from;
    struct tape tape;
};

/* See old_copy.h. */
struct old_copy {
    bool is_found;
    uint64_t lost; /* the count of the events that it lacks, if that is known */
    unsigned open_commands;
    uint64_t noted; /* the number that the lock file has */
};

struct store {
    struct loop loop;
    struct bus *bus;
    const struct config *config;
    struct outbox *outboxes;
    int lock, backup_fd; /* Each is -1 until it is opened. */
    struct db db;
    uint64_t id;
    struct steady_clock clock;
    struct {
        uint64_t after, tag;
    } epoch; /* the current one */
    struct {
        uint64_t last;          /* The events up to this number have records of format 1. */
        uint64_t checked, time; /* the last that was checked for a clock step, and its time */
    } format_1;
    struct trim_fault trim_fault;
    struct old_copy old_copy;

    struct chain backlog;  /* messages for the next transaction */
    size_t unawaited_size; /* Nobody waits for so many of its bytes. */
    size_t presence_size;  /* So many of those are logins and logouts. */
    size_t saves_size;     /* So many others of those are saved values. */
    uint64_t committed_at;
    uint64_t time; /* of the current transaction, in Unix milliseconds */
    struct totals totals;
    struct record_batch batch; /* the transaction's events that are not in a row yet */
    bool maintenance_due;      /* The next transaction also trims, and runs without messages. */
    bool failing;              /* The last transaction failed. */
    bool recovered;            /* A transaction has succeeded since start-up. */
    uint64_t failing_since, next_tick;

    struct kept_frames kept_frames;
    struct space space;
    struct device_shares *shares; /* NULL until the store first fills up */
    struct read_ranges read_ranges;
    struct sink_cursor sinks[CONFIG_BLOCK_LIMIT];
    bool is_counting_lag;
    struct chain asides; /* events that sinks have set aside, until they are on disk */
    struct list readers, registry_readers;
    struct history *history;
    struct record_writer *records;
    double error_allowance; /* the bytes that are left of `error_budget` */

    struct calls running_commands;
    struct index started_commands;
    struct list waiters;
    struct chain effects, retries; /* see running_commands.h */
    struct fleet_jobs fleet_jobs;
    struct saved_state saved;

    bool draining, drain_reported;

    /* See upgrade.h. */
    bool is_upgrading;   /* No command starts, and no caller of the API waits for events. */
    bool is_handed_over; /* The file may be the new process's, so it is not touched. */
    struct chain held;   /* These messages have come since. */
    struct buffer *lost_sessions; /* The old process had these open, and they were not restored. */
};
