/* The events that a sink has read and not yet delivered, in one queue for each device. */
#pragma once

#include "base/index.h"
#include "sink/driver.h"

struct device_queue {
    struct index_node node; /* Its key is the device's id. */
    struct list events;
    struct delivery *next_unsent;
    size_t count, size, in_flight;

    struct list link; /* in one of the lists of ready or held queues, or in none */
    bool is_held;     /* It sends nothing until `window_release`. */
    bool goes_first;  /* While it is short, it passes the other short queues. */
    uint64_t wake_at;

    /* A device is behind while the store has events of it that were skipped (read_ahead.h). */
    struct list behind_link;
    uint64_t resume, last_skipped; /* No skipped event lies outside these numbers. */
    uint64_t skipped;              /* their count */
    uint64_t full_on_page;

    uint8_t id[];
};

struct window {
    const struct driver_kind *kind;
    struct index queues;
    struct device_queue *latest; /* the one that was found last */
    size_t queue_count, count, size, unsent, retry_count;
    uint64_t serial;

    /* The queues that can send. Those with few events have their own list, so that they never
     * wait for a turn of all the long ones. */
    struct list ready_short, ready_long;
    struct list delayed;
    uint64_t next_wake;

    /* Deliveries that the store must hear of: those set aside, and retried ones that arrived. */
    struct list finished;
    struct buffer *json;
};

void window_init(struct window *window, const struct driver_kind *kind);

/* Frees everything. No event may be in flight. */
void window_clear(struct window *window);

/* Returns NULL if the device has no queue. */
struct device_queue *window_find(struct window *window, struct slice device);
struct device_queue *window_add_queue(struct window *window, struct slice device);

/* Frees the queue if it is empty and not behind. */
void window_drop_if_idle(struct window *window, struct device_queue *queue);

/* Copies the event to the end of the queue. */
struct delivery *window_add(struct window *window, struct device_queue *queue,
                            const struct event *event);

/* Returns a queue that can send, from the preferred list if that has one, or else NULL. */
struct device_queue *window_first_ready(struct window *window, bool prefers_short);

/* Puts the queue at the end of a list of ready queues if it can send, and otherwise in none. */
void window_offer(struct window *window, struct device_queue *queue);

void window_mark_sent(struct window *window, struct delivery *delivery);
void window_take_back(struct window *window, struct delivery *delivery);

/* Removes a delivery that is in flight, and with its last one the queue. `to_store` moves it to
 * `finished`, where it has no device. */
void window_finish(struct window *window, struct delivery *delivery, bool to_store);
void window_free_delivery(struct delivery *delivery);

/* `list` is where the queue waits. */
void window_hold(struct device_queue *queue, struct list *list);
void window_release(struct window *window, struct device_queue *queue);

/* Holds the queue until `window_wake` is called at that time or later. */
void window_delay(struct window *window, struct device_queue *queue, uint64_t until);
void window_wake(struct window *window, uint64_t now);

/* These return NULL at the end. */
struct delivery *window_first(const struct device_queue *queue);
struct delivery *window_after(const struct delivery *delivery);
struct device_queue *window_next_queue(struct window *window, struct device_queue *previous);

static inline bool delivery_is_suspect(const struct delivery *delivery) {
    return delivery->refusals || delivery->batch_limit;
}
