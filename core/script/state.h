/* What the files of the script layer share. Only the thread that made a script may touch it. */
#pragma once

#include "base/index.h"
#include "bus/calls.h"
#include "config/config.h"
#include "credentials/access_ffi.h"
#include "script/choice_ffi.h"
#include "script/host.h"
#include "script/worker_conn.h"
#include "shared/traces.h"
#include "vm/vm.h"

/* See waiting.h. */
enum work_class { WORK_SMALL, WORK_LARGE, WORK_SMALL_STRANGER, WORK_LARGE_STRANGER, WORK_CLASSES };

struct waiters {
    uint64_t bytes;
    uint32_t count;
};

struct script {
    struct script_host *host; /* This is NULL if the scripts are only being checked. */
    struct vm *vm;
    const struct config *config;
    const struct config *prepared; /* This is set until its commit or discard. */
    uint32_t last_ticket;
    uint64_t emit_debt; /* Emitted bytes that have not yet slowed a connection down. */

    struct job job;
    const struct message *message;  /* The job came from this message. */
    struct worker_conn *unparked;   /* The message is still the first that this one has parked. */
    struct worker_conn *undeferred; /* The message was this one's next, so it may start at once. */
    struct chain composed; /* The message lies here if it was deferred or cut from chunks. */
    struct buffer *scratch;
    struct buffer *draft;             /* Events are put together here. */
    bool uses_reserve, was_too_large; /* See events_ffi.h. */
    struct address_text peer_text;
    struct device_access access; /* This is the result of the last lookup. */

    struct pages conns;
    struct list ready, streams;                 /* These queues and streams have work. */
    struct list commands_taken, commands_given; /* Lua holds these commands. */
    struct index tenants;
    struct calls alarms;

    struct waiters devices, strangers;
    struct list stalled[WORK_CLASSES]; /* The next message of these queues waits for room. */
    uint32_t stalled_count;
    size_t decoded_bytes; /* This is the sum over all queues. */
    int64_t heap_mark;    /* The heap has this size without what the job has allocated. */

    struct framer sniff_framer; /* See choice_ffi.h. */
    struct sniff sniff;

    struct traces traces;
    uint32_t last_trace_number;
    bool prepared_refusing[CONFIG_BLOCK_LIMIT]; /* A reset has lost these prepared scripts. */
    uint32_t unsampled;   /* So many frames have started since the last sample. */
    uint32_t sample_slot; /* If this is not 0, its reactor has yet to get `sample`. */
    struct REACTOR_SAMPLE sample;

    uint64_t run_began;
    struct worker_conn *yielded; /* It used up the last run's time, so its next frame is parked. */
    unsigned first_source, last_source;
    bool out_of_time;
    bool is_paused; /* An upgrade is under way, so frames wait to be handed over. */
};

static inline struct worker_conn *conn_at(const struct script *script, uint32_t slot) {
    return pages_at(&script->conns, slot);
}

/* Returns the first open connection at or after `*slot` and moves past it, or returns NULL. */
static inline struct worker_conn *conn_next(const struct script *script, uint32_t *slot) {
    while (*slot < script->conns.capacity)
        if (conn_at(script, (*slot)++)->open)
            return conn_at(script, *slot - 1);
    return NULL;
}

/* Slots interleave the reactors' indexes, so they stay dense. Slot 0 is always closed. */
static inline uint32_t slot_of(const struct script *script, struct handle handle) {
    return 1 + (uint32_t)handle.index * script->config->gateway.reactors + handle.reactor;
}

static inline const struct listener_config *conn_listener(const struct script *script,
                                                          const struct worker_conn *conn) {
    return listener_variant(&script->config->listeners[conn->listener], conn->script);
}

/* Lua names a listener and one of its scripts by one number. */
static inline uint16_t protocol_key(size_t listener, uint8_t script_number) {
    return (uint16_t)(listener | (size_t)script_number << 8);
}

static inline const struct listener_config *job_listener(const struct script *script) {
    uint16_t key = script->job.protocol_key;
    return listener_variant(&script->config->listeners[key & 0xff], (uint8_t)(key >> 8));
}

/* Empties the scratch buffer, and returns it for writing. */
static inline struct buffer **script_scratch(struct script *script) {
    buffer_clear(script->scratch);
    return &script->scratch;
}

/* Sends a message that is about no connection to the thread at `address`. */
static inline void script_post(struct script *script, unsigned address, struct outgoing outgoing,
                               struct slice bytes) {
    outbox_send(script->host->outbox(script->host, address), NO_HANDLE, outgoing, bytes);
}

static inline void conn_send(struct script *script, const struct worker_conn *conn,
                             struct outgoing outgoing, struct slice bytes) {
    host_send(script->host, conn->handle, outgoing, bytes);
}
