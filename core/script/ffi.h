/* The scheduler's C half, as Lua calls it. The FFI reads this and every other *_ffi.h, so they hold
 * only plain declarations. A connection's slot is a number that is reused after JOB_CLOSE.
 *
 * No function returns a uint32_t. C may leave garbage in the upper half of the result's register,
 * and LuaJIT's compiled code would read that too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

struct script;

enum job_kind {
    JOB_NONE,
    /* These wait in their connection's queue. */
    JOB_FRAME,
    JOB_CONNECT,
    JOB_UNMATCHED,
    JOB_RELOAD,
    JOB_RETIRE,
    /* These pass the queue. */
    JOB_REPLY,
    JOB_OPEN,    /* The JOB_CONNECT has to wait, but the Lua object is needed now. */
    JOB_DECODE,  /* A vendor's frame is to be read. `number` names its rule. */
    JOB_MEASURE, /* `type` is the rule to ask: its `when` if `number` is 1, or else its `size`. */
    JOB_CHOOSE,  /* A connection on a shared port needs a script. It has no slot yet. */
    JOB_LOG,     /* A log line lacks the device's id. */
    JOB_IDLE,    /* `type` is an `enum idle_kind`. */
    JOB_OVERRUN, /* Too much is queued to go on reading for a reply. */
    JOB_ENDED,   /* Nothing more will arrive. */
    JOB_CLOSE,   /* This follows the queue's last job. */
    JOB_COMMAND, /* The slot is 0 if the connection is gone. */
    JOB_OUTCOME, /* `number` is the ticket, and `type` the outcome. */
    JOB_FLUSHED,
    JOB_COLLECT, /* The garbage collector is due. */
    JOB_ALARM,   /* `number` is the alarm. */
};

enum job_hold { HOLD_NONE, HOLD_SHARED, HOLD_EXCLUSIVE };

struct job {
    uint32_t slot, number, size;
    uint32_t read, started; /* These clock stamps are set if the frame is sampled, */
    uint32_t arrived;       /* and this one if `overload` applies to it. */
    uint32_t trace_number;  /* In a trace, this names the frame or command. */
    uint16_t type, weight, protocol_key;
    uint8_t kind, hold;
    bool is_request, is_error, is_login, is_late, is_scattered, logged_in;
    bool is_decoded;     /* Only Lua can tell the frame's type, so a JOB_DECODE comes first. */
    bool is_unsolicited; /* The frame came before the requests that now await replies. */
    bool is_stranger;    /* `held` counts against the strangers' share. */
    bool masks_output;   /* What the job sends may hold a secret, so no trace shows it. */
    bool lacks_memory;   /* `script_body` failed for lack of memory. */
    uint64_t held;       /* The job is taken to hold so many bytes once it has waited. */
    struct buffer *kept; /* The frame's message is copied here at the first wait. */
};

/* Returns the current job. A handler that waits takes a copy and sets `kind` to JOB_NONE. When it
 * goes on, it puts the copy back. */
struct job *script_job(struct script *script);

/* Ends the current job and makes the next one current. Returns its kind. */
int script_next(struct script *script);

/* Keeps the current job's place in its queue through a wait. Shared holds let later jobs start. */
void script_hold(struct script *script, bool shared);

/* Whether the worker has room for another handler that may wait. */
bool script_has_room(struct script *script);

/* Says that what the job has allocated since its last wait is garbage, and takes no room. */
void script_ignore_growth(struct script *script);

/* Whether the job has allocated more between two waits than a waiting handler itself takes. */
bool script_has_allocated_much(struct script *script);

/* Reads the current frame's body onto the tape. Returns NULL, or the fault. */
const char *script_body(struct script *script);

/* Whether the frame of a job with `arrived` has waited too long to be handled. */
bool script_gives_up(struct script *script, bool is_low_priority);

/* Queues the current reply, which nobody awaits, to come back as JOB_UNMATCHED. */
void script_requeue(struct script *script);

/* Returns the reason of the current JOB_ENDED or JOB_CLOSE. */
const char *script_reason(struct script *script);

/* Logs the current JOB_CLOSE and frees its slot. */
void script_forget(struct script *script, const char *device, size_t device_size);

/* Writes the line of the current JOB_LOG. */
void script_log(struct script *script, const char *device, size_t device_size);

/* Gives each connection of a script a JOB_RELOAD, ahead of its queued frames. */
void script_announce_reload(struct script *script, int key);

/* These take their body from `vm_pack`, or none. They return NULL, or why it cannot be sent. */
const char *script_respond(struct script *script, bool is_error, bool has_body);
const char *script_notify(struct script *script, uint32_t slot, uint16_t type, bool has_body);
const char *script_request(struct script *script, uint32_t slot, uint16_t type, uint32_t sequence,
                           bool has_body);

/* Counts a request that awaits its reply (+1) or no longer does (-1). */
void script_awaiting(struct script *script, uint32_t slot, int change);

bool script_can_send(struct script *script, uint32_t slot);
bool script_can_receive(struct script *script, uint32_t slot);
bool script_is_overrun(struct script *script, uint32_t slot);
bool script_has_undecoded(struct script *script, uint32_t slot);

/* The text is valid until the next call. */
const char *script_peer(struct script *script, uint32_t slot);

/* Returns what the transport learned of a JOB_CONNECT's peer: a msgpack map of the job's size. */
const char *script_facts(struct script *script);

/* Answers a WebSocket's handshake. Each line of `headers` has its CRLF. */
void script_decide(struct script *script, uint32_t slot, uint16_t status, const char *headers,
                   size_t size);

void script_logged_in(struct script *script, uint32_t slot);
void script_set_idle(struct script *script, uint32_t slot, uint32_t ms);

/* `reason` is one of the gateway's, or the script's own. With `drop_queue`, frames that have not
 * started are never handled. */
void script_close(struct script *script, uint32_t slot, const char *reason, bool drop_queue);

/* Answers a JOB_RETIRE: the connection may close. */
void script_retire(struct script *script, uint32_t slot);

/* Returns the time in milliseconds. */
double script_now(struct script *script);

/* Makes a JOB_ALARM at that time, or at once for 0. An alarm's number is reused once it rang. */
double script_alarm(struct script *script, double at);
void script_cancel_alarm(struct script *script, uint32_t number);

#pragma GCC visibility pop
