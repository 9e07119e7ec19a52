#include "sink/window.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"

enum { SHORT_QUEUE = 4 };

void window_init(struct window *window, const struct driver_kind *kind) {
    *window = (struct window){.kind = kind, .next_wake = CLOCK_NEVER};
    list_init(&window->ready_short);
    list_init(&window->ready_long);
    list_init(&window->delayed);
    list_init(&window->finished);
}

void window_free_delivery(struct delivery *delivery) {
    free(delivery->cause);
    free(delivery);
}

static void free_deliveries(struct list *list) {
    for (struct list *link; (link = list_shift(list));)
        window_free_delivery(CONTAINER_OF(link, struct delivery, link));
}

static void free_queue(struct window *window, struct device_queue *queue) {
    free_deliveries(&queue->events);
    list_remove(&queue->link);
    list_remove(&queue->behind_link);
    index_remove(&window->queues, &queue->node);
    window->queue_count--;
    window->latest = NULL;
    free(queue);
}

void window_clear(struct window *window) {
    for (struct device_queue *queue; (queue = window_next_queue(window, NULL));)
        free_queue(window, queue);
    free_deliveries(&window->finished);
    buffer_release(&window->json);
    window_init(window, window->kind);
}

static struct device_queue *queue_of(struct index_node *node) {
    return node ? CONTAINER_OF(node, struct device_queue, node) : NULL;
}

struct device_queue *window_next_queue(struct window *window, struct device_queue *previous) {
    return queue_of(previous ? index_next(&previous->node)
                             : index_from(&window->queues, slice_text("")));
}

struct device_queue *window_find(struct window *window, struct slice device) {
    if (!window->latest || !slice_equal(window->latest->node.key, device))
        window->latest = queue_of(index_find(&window->queues, device));
    return window->latest;
}

static struct slice copy_to(uint8_t **at, struct slice bytes) {
    struct slice copy = slice_of(*at, bytes.size);
    if (bytes.size)
        *at = mempcpy(*at, bytes.bytes, bytes.size);
    return copy;
}

struct device_queue *window_add_queue(struct window *window, struct slice device) {
    struct device_queue *queue = memory_new(1, sizeof *queue + device.size);
    list_init(&queue->events);
    index_add(&window->queues, &queue->node, copy_to(&(uint8_t *){queue->id}, device));
    window->queue_count++;
    return window->latest = queue;
}

void window_drop_if_idle(struct window *window, struct device_queue *queue) {
    if (!queue->count && !list_linked(&queue->behind_link))
        free_queue(window, queue);
}

struct delivery *window_first(const struct device_queue *queue) {
    return queue->count ? CONTAINER_OF(queue->events.next, struct delivery, link) : NULL;
}

struct delivery *window_after(const struct delivery *delivery) {
    struct list *link = delivery->link.next;
    return link == &delivery->queue->events ? NULL : CONTAINER_OF(link, struct delivery, link);
}

static bool can_send(const struct window *window, const struct device_queue *queue) {
    if (!queue->next_unsent)
        return false;
    return !queue->in_flight ||
           (window->kind->ordering == ORDERING_STREAM && !delivery_is_suspect(queue->next_unsent) &&
            !delivery_is_suspect(window_first(queue)));
}

static bool is_short(const struct device_queue *queue) {
    return queue->count + queue->skipped <= SHORT_QUEUE;
}

void window_offer(struct window *window, struct device_queue *queue) {
    if (queue->is_held)
        return;
    list_remove(&queue->link);
    if (!can_send(window, queue))
        return;
    /* Appending to a list's first item puts the queue before that item. */
    struct list *if_short = queue->goes_first ? window->ready_short.next : &window->ready_short;
    list_append(is_short(queue) ? if_short : &window->ready_long, &queue->link);
}

/* Keeps the place of a queue that is ready already. */
static void offer_unless_ready(struct window *window, struct device_queue *queue) {
    if (!list_linked(&queue->link))
        window_offer(window, queue);
}

struct device_queue *window_first_ready(struct window *window, bool prefers_short) {
    while (!list_empty(&window->ready_short) &&
           (prefers_short || list_empty(&window->ready_long))) {
        struct device_queue *queue =
            CONTAINER_OF(window->ready_short.next, struct device_queue, link);
        if (is_short(queue))
            return queue;
        window_offer(window, queue); /* It has grown since it was listed. */
    }
    return list_empty(&window->ready_long)
               ? NULL
               : CONTAINER_OF(window->ready_long.next, struct device_queue, link);
}

struct delivery *window_add(struct window *window, struct device_queue *queue,
                            const struct event *event) {
    struct event plain = *event;
    plain.cause = (struct slice){0};
    buffer_clear(window->json);
    if (!window->kind->skips_json)
        event_to_json(&window->json, &plain);
    size_t size = sizeof(struct delivery) + event->listener.size + event->tenant.size +
                  event->topic.size + event->data.size + buffer_size(window->json);
    struct delivery *delivery = memory_resize(NULL, size);
    *delivery = (struct delivery){plain, .size = (uint32_t)size, .serial = ++window->serial,
                                  .queue = queue};
    uint8_t *at = (uint8_t *)(delivery + 1);
    delivery->event.device = queue->node.key;
    delivery->event.listener = copy_to(&at, event->listener);
    delivery->event.tenant = copy_to(&at, event->tenant);
    delivery->event.topic = copy_to(&at, event->topic);
    delivery->event.data = copy_to(&at, event->data);
    delivery->json = copy_to(&at, buffer_slice(window->json));
    if (buffer_footprint(window->json) > UINT16_MAX)
        buffer_release(&window->json);

    list_append(&queue->events, &delivery->link);
    queue->count++, window->count++, window->unsent++;
    queue->size += size, window->size += size;
    if (!queue->next_unsent)
        queue->next_unsent = delivery;
    offer_unless_ready(window, queue);
    return delivery;
}

void window_mark_sent(struct window *window, struct delivery *delivery) {
    struct device_queue *queue = delivery->queue;
    delivery->is_sent = true;
    delivery->answer = ANSWER_NONE;
    queue->in_flight++;
    window->unsent--;
    while (queue->next_unsent && queue->next_unsent->is_sent)
        queue->next_unsent = window_after(queue->next_unsent);
}

void window_take_back(struct window *window, struct delivery *delivery) {
    struct device_queue *queue = delivery->queue;
    delivery->is_sent = false;
    queue->in_flight--;
    window->unsent++;
    if (!queue->next_unsent || delivery->serial < queue->next_unsent->serial)
        queue->next_unsent = delivery;
    window_offer(window, queue);
}

void window_finish(struct window *window, struct delivery *delivery, bool to_store) {
    struct device_queue *queue = delivery->queue;
    list_remove(&delivery->link);
    queue->count--, queue->in_flight--, window->count--;
    queue->size -= delivery->size, window->size -= delivery->size;
    window->retry_count -= delivery->is_retry;
    delivery->event.device = (struct slice){0};
    if (to_store)
        list_append(&window->finished, &delivery->link);
    else
        window_free_delivery(delivery);
    offer_unless_ready(window, queue);
    window_drop_if_idle(window, queue);
}

void window_hold(struct device_queue *queue, struct list *list) {
    list_remove(&queue->link);
    list_append(list, &queue->link);
    queue->is_held = true;
}

void window_release(struct window *window, struct device_queue *queue) {
    queue->is_held = false;
    window_offer(window, queue);
}

void window_delay(struct window *window, struct device_queue *queue, uint64_t until) {
    window_hold(queue, &window->delayed);
    queue->wake_at = until;
    window->next_wake = MIN(window->next_wake, until);
}

void window_wake(struct window *window, uint64_t now) {
    if (now < window->next_wake)
        return;
    window->next_wake = CLOCK_NEVER;
    for (struct list *link = window->delayed.next; link != &window->delayed;) {
        struct device_queue *queue = CONTAINER_OF(link, struct device_queue, link);
        link = link->next;
        if (queue->wake_at <= now)
            window_release(window, queue);
        else
            window->next_wake = MIN(window->next_wake, queue->wake_at);
    }
}
