/* Messages to the store, and its answers. The store takes one sender's messages in order.
 *
 * The store writes the first group in a transaction. Their senders must charge them to its quota
 * (store_quota.h), and the store gives the charge back once they are on disk. */
#pragma once

#include "base/address.h"
#include "bus/device_count.h"
#include "bus/event.h"
#include "bus/outcome.h"
#include "bus/registry.h"

/* A commit costs as much as dozens of events. So those that are in no hurry are gathered until the
 * next multiple of this many milliseconds, which is the same moment on every thread. */
enum { SHARED_COMMIT_MS = 10 };

static inline uint64_t next_shared_commit(uint64_t now) {
    return now - now % SHARED_COMMIT_MS + SHARED_COMMIT_MS;
}

enum store_message {
    STORE_PUBLISH = KINDS_TO_STORE,
    STORE_EMIT,       /* Records follow as for STORE_PUBLISH, but nobody waits for them. */
    STORE_EMIT_ERROR, /* This does the same, and counts against `error_budget`. */
    STORE_PRESENCE,
    STORE_SWITCHED,
    STORE_AUDIT,
    STORE_SUBMIT_COMMAND,
    STORE_INSPECT_COMMAND,
    STORE_LIST_COMMANDS,
    STORE_RETRY_COMMANDS, /* The device whose id follows may be online, or any if none follows. */
    STORE_COMMAND_ENDED,
    STORE_SAVE_VALUES,

    STORE_LOAD_VALUES,
    STORE_READ_EVENTS,
    STORE_READ_REGISTRY,
    STORE_COUNT_DEVICES,
    STORE_OPEN_SINK,
    STORE_CONFIRM,
    STORE_SINK_NOTES,
    STORE_SET_ASIDE,
    STORE_RETRY_DELIVERED,
    STORE_SINK_ERROR,
    STORE_LIST_SINKS,
    STORE_REWIND_SINK,
    STORE_END_SET_ASIDE,
    STORE_LIST_GAPS,
    STORE_SKIP_GAP,
    STORE_BEGIN_BACKUP,
    STORE_END_BACKUP,
    STORE_WRITE_CREDENTIALS,
    STORE_SAVE_MARK,

    /* See kept_frames.h. */
    STORE_FRAMES_BEGIN,
    STORE_KEEP_FRAME,
    STORE_FRAMES_END,
    STORE_READ_FRAMES,
};

enum store_answer {
    PAGE_ANSWER = CALL_OUTCOME + 1,
    COMMAND_ANSWER,
    COMMAND_LIST_ANSWER,
    REGISTRY_ANSWER,
    COUNT_ANSWER,
    BACKUP_ANSWER
};

/* Records follow (record.h), which are stored all or none. The outcome comes after the sync. */
struct STORE_PUBLISH {
    struct caller caller;
};

/* The device's id follows. The cluster's thread gets a copy, unless it is a repeat. */
struct STORE_PRESENCE {
    uint64_t session;
    struct address peer;
    bool online, is_repeat;
    uint8_t listener, tenant_size, tenant[TENANT_LIMIT];
    char reason[REASON_LIMIT + 1]; /* why it went offline */
    uint64_t heard;                /* See `online_table_heard`. It is set when it went offline. */
};

/* The device whose id follows has logged in with its new secret, during an overlap. */
struct STORE_SWITCHED {
    uint32_t proof;
};

/* An audit event's record follows, as for STORE_EMIT. */
struct STORE_AUDIT {
    uint64_t number; /* See io/audit_spool.h. It is 0 if the event is not in the spool. */
};

/* A submission follows (stored_command.h). This call and the next get a COMMAND_ANSWER, or a
 * failed outcome if the store cannot write. */
struct STORE_SUBMIT_COMMAND {
    struct caller caller;
    bool only_repeat; /* Answer REPORT_NO_SUCH unless the command's key is known. */
};

struct STORE_INSPECT_COMMAND {
    struct caller caller;
    struct cursor id;
    bool cancel;
    struct scope scope;
};

/* The store sends this to itself. The outcome's payload follows. */
struct STORE_COMMAND_ENDED {
    uint64_t number;
    enum outcome outcome;
    bool sent;
};

/* A change follows (saved_values.h). The outcome comes after the sync, unless the ticket is 0. */
struct STORE_SAVE_VALUES {
    struct caller caller;
    bool is_admitted; /* It was admitted as QUOTA_AWAITED, and the device's limits apply. */
    bool is_copy;     /* It comes from another node. */
};

/* The device's id follows, and then a prefix of the keys. The outcome is [complete, change]. The
 * cluster's thread takes this call too, and first merges what the other nodes have. */
struct STORE_LOAD_VALUES {
    struct caller caller;
    uint64_t session; /* of the login that asks, or 0. Other nodes then fence older ones. */
    size_t device_size;
    bool is_incomplete;
    bool is_for_node; /* The outcome is only the change, and has the deleted keys too. */
};

/* This call gets a PAGE_ANSWER. A sink may read ahead of what it has confirmed. */
struct STORE_READ_EVENTS {
    struct caller caller;
    struct event_query query;
};

/* The sink's thread gets a SINK_START (to_sink.h). */
struct STORE_OPEN_SINK {
    size_t sink;
};

/* The sink is done with every event up to this number. If bytes follow, the store keeps them for
 * the next SINK_START. */
struct STORE_CONFIRM {
    size_t sink;
    uint64_t number;
    uint64_t done_ahead; /* the count of later events that are done too */
    uint32_t rewinds;    /* The message is out of date if there has been another rewind since. */
};

/* The notes of the sink's driver follow, for the next SINK_START. They reach the disk no later than
 * the next STORE_CONFIRM. */
struct STORE_SINK_NOTES {
    size_t sink;
};

/* The sink cannot deliver this event, so the store keeps it with the cause that follows. Send this
 * before the STORE_CONFIRM that passes the event. */
struct STORE_SET_ASIDE {
    size_t sink;
    uint64_t number;
    bool is_retry;    /* It had been set aside before. */
    bool is_unwanted; /* Nobody subscribes to its topic, so it is offered again now and then. */
    size_t reserved;  /* The store gives these bytes back in SINK_ASIDE_CHANGED's `released`. */
};

/* A set-aside event takes this much room beside its record. */
enum { SET_ASIDE_ROW_COST = 128 };

/* The sink has delivered an event that had been set aside. */
struct STORE_RETRY_DELIVERED {
    size_t sink;
    uint64_t number;
};

/* Why the sink fails follows as text, or nothing if it works again. */
struct STORE_SINK_ERROR {
    size_t sink;
};

struct STORE_LIST_SINKS {
    struct caller caller;
};

struct STORE_REWIND_SINK {
    struct caller caller;
    size_t sink;
    struct cursor after;
    uint64_t since;  /* Unix milliseconds, if `after` is zeroed */
    bool is_dry_run; /* It only counts the events that the sink would have to deliver. */
};

/* Has the sink's set-aside events delivered again, or gives them up. */
struct STORE_END_SET_ASIDE {
    struct caller caller;
    size_t sink;
    bool gives_up;
};

struct STORE_LIST_GAPS {
    struct caller caller;
};

struct STORE_SKIP_GAP {
    struct caller caller;
    struct cursor id;
};

/* This call gets a BACKUP_ANSWER. store/backup.h explains how a backup works. */
struct STORE_BEGIN_BACKUP {
    struct caller caller;
};

/* This call gets a COUNT_ANSWER or a failed outcome. The cluster's thread takes it too, and then
 * counts on all nodes. */
struct STORE_COUNT_DEVICES {
    struct caller caller;
    struct registry_filter filter;
};

/* In a cluster, the entries of the store's sample follow. */
struct COUNT_ANSWER {
    uint64_t ticket;
    struct device_totals totals;
    unsigned level;
    bool incomplete; /* Some node has not answered. */
};

/* This call gets a REGISTRY_ANSWER or a failed outcome. The cluster's thread takes it too, and
 * merges what all nodes know. To read only certain devices, let their ids follow in ascending
 * order, each with a NUL after it. */
struct STORE_READ_REGISTRY {
    struct caller caller;
    struct registry_query query;
};

/* The records follow in the order of their ids, for `device_record_take`. */
struct REGISTRY_ANSWER {
    uint64_t ticket;
    struct registry_page page;
};

/* How far a store has followed the cluster's bucket of entries. It is all 0 without a cluster. */
struct bucket_position {
    uint64_t bucket, sequence;
    bool joined; /* The entries that the node had before have been shared. */
};

/* provisioner/leases.h explains the mark. A failure's cause is plain text. */
struct STORE_SAVE_MARK {
    struct caller caller;
    uint64_t mark;
};

enum credentials_step {
    CREDENTIALS_WRITE,
    CREDENTIALS_STAGE,
    CREDENTIALS_COMMIT,
    CREDENTIALS_UNDO
};

/* Entries follow (credentials/entry.h), and store/credentials.h explains the steps. The outcome is
 * whether an undo has more to do, or else the cause of the failure as plain text. */
struct STORE_WRITE_CREDENTIALS {
    struct caller caller;
    enum credentials_step step;
    struct bucket_position position;
};

/* The page's events follow, for `page_take`. */
struct PAGE_ANSWER {
    uint64_t ticket;
    struct event_page page;
};

/* These numbers are on disk. */
enum command_state {
    COMMAND_QUEUED,
    COMMAND_SENT,
    COMMAND_ANSWERED,
    COMMAND_FAILED,
    COMMAND_EXPIRED,
    COMMAND_CANCELLED,
    COMMAND_UNKNOWN,
};

enum { COMMAND_STATE_COUNT = COMMAND_UNKNOWN + 1 };

enum report_verdict {
    REPORT_FOUND,
    REPORT_NO_SUCH,
    REPORT_OFFLINE,       /* The device is offline, and the command has no time to live. */
    REPORT_TOO_MANY,      /* The device has `max_queued_commands` waiting. */
    REPORT_KEY_TAKEN,     /* A command with another name or other arguments has this key. */
    REPORT_BAD_ARGUMENTS, /* The cause follows as text, in place of a status. */
};

/* Only the verdict is set unless it is REPORT_FOUND. */
struct command_report {
    enum report_verdict verdict;
    enum command_state state;
    bool deferred; /* The command had to wait, so its caller gets its id and not its outcome. */
    bool sent;
    enum outcome outcome;
    uint32_t result_size;
};

/* The command's status follows as a msgpack map, which ends with the outcome's payload. */
struct COMMAND_ANSWER {
    uint64_t ticket;
    struct command_report report;
};

struct command_query {
    enum command_query_kind { QUERY_COMMANDS, QUERY_JOBS, QUERY_CANCEL_JOB } kind;
    uint64_t store, after; /* The page begins after this number of this store, unless that is 0. */
    uint32_t limit;
    bool has_state, newest_first;
    enum command_state state;
    struct cursor job; /* only this job or its commands, unless it is zeroed */
    char device[257];  /* only its commands, unless it is empty */
    struct scope scope;
};

/* This call gets a COMMAND_LIST_ANSWER, or a failed outcome. */
struct STORE_LIST_COMMANDS {
    struct caller caller;
    struct command_query query;
};

struct command_page {
    uint32_t count;
    uint64_t store, last; /* where the next page begins */
    bool more;
    bool is_foreign; /* The query's `store` is another. */
    bool incomplete; /* Some node's store could not be asked. */
};

/* The status of each command or job follows as a msgpack map. */
struct COMMAND_LIST_ANSWER {
    uint64_t ticket;
    struct command_page page;
};

struct BACKUP_ANSWER {
    uint64_t ticket;
    int fd; /* It stays open. If it is -1, the cause follows as text. */
};
