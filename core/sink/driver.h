/* How a sink reaches one kind of receiver. The sink hands a driver batches, several at a time, and
 * the driver reports later what became of their events. What is sent when, the retries and the
 * timeout are the sink's business. Everything here runs on the sink's loop, and nothing waits. */
#pragma once

#include <ev.h>

#include "base/list.h"
#include "bus/event.h"
#include "config/config.h"

enum answer {
    ANSWER_NONE,      /* The driver has not reported yet. */
    ANSWER_CONFIRMED, /* The receiver has the event for good. */
    ANSWER_DROPPED,   /* It needs no subscriber and had none. So it proves nothing (refusals.h). */
    ANSWER_UNCHAINED, /* It was not taken behind the one before it, and goes again at once. */
    ANSWER_RETRY,     /* It is not taken now. Only this device waits, and the others go on. */
    ANSWER_REJECTED,  /* It can certainly never be taken, so it is set aside at once. */
    ANSWER_REFUSED,   /* It may be the receiver's fault, so the sink checks first (refusals.h). */
    ANSWER_UNWANTED,  /* The same, for an event that nobody subscribes to. */
};

/* An event on its way to the receiver. A driver may use it until it has reported its answer, or
 * else until `close` returns. */
struct delivery {
    struct event event;
    struct slice json; /* the whole event; empty if the driver's kind has `skips_json` */
    uint32_t rewinds;  /* 0, or the number of the rewind that has it delivered again */
    bool is_chained;   /* It follows another event of its chain (see `takes_chains`). */
    bool was_wanted;   /* A driver sets this with ANSWER_UNWANTED if its topic had a subscriber. */

    /* The rest is the sink's own. */
    bool is_sent, is_retry;
    uint8_t answer, attempts, refusals;
    uint16_t batch_limit;   /* If not 0, it was in a refused batch of twice this size. */
    uint32_t size, place;   /* its bytes in memory, and its index in the batch */
    uint32_t reserved;      /* its bytes of the room for set-aside events, once it goes there */
    uint64_t serial;        /* the order in which events were read */
    uint64_t first_refusal; /* the serial of the newest batch at that time */
    char *cause;
    struct device_queue *queue;
    struct sink_batch *batch;
    struct list link;
};

/* Each device's events are in the store's order, and but for ORDERING_EVENT all are. A batch lasts
 * until the last of them has been reported. */
struct sink_batch {
    size_t count;    /* It is 0 only for a kind with `takes_empty_batch`. */
    bool is_suspect; /* Its events were refused before, and the sink is looking for the cause. */
    void *context;   /* The driver may use this. */

    /* The rest is the sink's own, but for `events`. */
    struct driver_host *host;
    struct list link;
    uint64_t serial, sent_at;
    size_t unanswered;
    bool is_refused_whole;
    struct delivery *events[]; /* Each becomes NULL once it has been reported. */
};

/* What a driver works with. It stays the same while the driver is open. */
struct driver_host {
    struct ev_loop *ev;
    const struct config *config;
    const struct sink_config *settings;
    /* The driver may say here what it is waiting for. It is added to the error of a timeout. */
    struct error waiting_for;
    /* With ORDERING_EVENT, a driver that sets this is given chains: events of one device and topic,
     * next to each other in a batch. The receiver must take none after one that it did not take. */
    bool takes_chains;
    /* The kind's `notes_size` bytes, at first zeroed. They outlast the driver's `close`. */
    void *notes;
    bool has_new_notes; /* A driver sets this to have the store keep them for the next run too. */

    /* The rest is the sink's own. */
    struct buffer *answered; /* pointers to deliveries */
    struct error failure;
    uint32_t retry_after_ms;
    bool has_failed, must_restart;
    uint64_t rewind_since;
};

/* How much of one device may be under way without a later event passing an earlier one. */
enum ordering {
    ORDERING_STREAM, /* Any number of batches: the receiver takes nothing after a failure. */
    ORDERING_BATCH,  /* One batch, which is taken whole or not at all. Others go side by side. */
    ORDERING_EVENT,  /* One event, since the receiver can fail one and take the next. */
};

struct driver;

struct driver_kind {
    enum ordering ordering;
    bool skips_json;        /* The driver reads only `event`. */
    bool takes_empty_batch; /* Confirming one shows that the receiver is set up rightly. */
    uint16_t batch_scale;   /* If not 0, a batch holds up to this many times the option `batch`. */
    size_t notes_size;

    /* The sink opens a driver just before its first batch, and again after each failure. */
    struct driver *(*open)(struct driver_host *host);

    /* Takes every batch, also while it is still connecting. */
    void (*send)(struct driver *driver, struct sink_batch *batch);

    /* Gives up what is under way. The sink never calls it from inside a report. */
    void (*close)(struct driver *driver);
};

/* Returns NULL for a pull sink. */
const struct driver_kind *driver_kind_of(const struct sink_config *settings);

/* The reports only take notes, so a driver may call them at any time, also inside its own three
 * functions. They copy `cause`, which must hold no secret. */

/* Reports on one event. `cause` is NULL unless the answer is a failure. */
void driver_answer(struct delivery *delivery, enum answer answer, const char *cause);

/* Reports on all of a batch's events that have no answer yet. If several are rejected or refused
 * this way, the sink sends them again in halves until it has found the one that is to blame. With
 * ORDERING_STREAM it first closes the driver, and starts again from the oldest unconfirmed event.
 */
void driver_answer_batch(struct sink_batch *batch, enum answer answer, const char *cause);

/* Reports a temporary failure. The sink closes the driver, waits, opens a new one, and starts again
 * from the oldest unconfirmed event. Only the first cause counts. */
void driver_fail(struct driver_host *host, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Has the sink close the driver and start again at once, as after a failure that needs no wait. */
void driver_restart(struct driver_host *host);

/* Has the events from this Unix millisecond on delivered again, before any further batch. */
void driver_rewind(struct driver_host *host, uint64_t since, const char *cause);

/* Makes the wait after this failure at least so long. */
void driver_retry_after(struct driver_host *host, uint32_t ms);

/* Replaces `*out` with PREFIX.DEVICE.TOPIC, or the same with another separator, and a NUL. Bytes
 * other than letters, digits, - and _ become %XX, and an empty part a lone %. */
struct slice driver_route(struct buffer **out, const struct event *event, const char *prefix,
                          char separator);

/* If a failure is one of TLS that the config did not ask for, this says what to set. */
void driver_explain_tls(const struct sink_config *settings, struct error *failure);
