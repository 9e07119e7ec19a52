#include "sink/read_ahead.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/memory.h"
#include "wire/little_endian.h"

enum { LEAST_SHARES = 64, SHARE_READ_PAUSE_MS = 2, SAVED_QUEUE_LIMIT = 4096 };

enum { FILTER_BITS = 8 << 20, TAIL_QUEUES = 4096, TAKEN_LIMIT = 128 << 10 };

static bool is_behind(const struct device_queue *queue) {
    return list_linked(&queue->behind_link);
}

static size_t share(const struct read_ahead *reads) {
    return reads->window_size / 2 / MAX(reads->window->queue_count, LEAST_SHARES);
}

static bool has_room(const struct read_ahead *reads, const struct device_queue *queue) {
    size_t used = reads->window->size, size = reads->window_size;
    if (!queue->count)
        return used < 3 * size;
    return used < size ? queue->size < size / 4 * 3 : used < 2 * size && queue->size < share(reads);
}

/* The head stops early enough to leave room for the devices that are behind. */
static bool fits_new_queue(const struct read_ahead *reads) {
    return reads->window->size < reads->window_size / 2 * 5 &&
           reads->window->queue_count < WINDOW_QUEUE_LIMIT;
}

bool read_ahead_head_has_room(const struct read_ahead *reads) {
    return reads->window->size < reads->window_size / 4 * 9 &&
           reads->window->queue_count < WINDOW_QUEUE_LIMIT / 8 * 7;
}

static struct delivery *load(struct read_ahead *reads, struct device_queue *queue,
                             const struct event *event) {
    struct delivery *delivery = window_add(reads->window, queue, event);
    delivery->rewinds = event->id.number <= reads->rewound_until ? reads->rewinds : 0;
    return delivery;
}

static void skip(struct read_ahead *reads, struct device_queue *queue, uint64_t first,
                 uint64_t last, uint64_t count) {
    if (!is_behind(queue)) {
        list_append(&reads->behind, &queue->behind_link);
        queue->resume = first;
    }
    queue->last_skipped = last;
    queue->skipped += count;
    reads->skipped += count;
}

static size_t taken_count(const struct tail *tail) {
    return buffer_size(tail->taken) / sizeof(uint64_t);
}

/* Forgets the tail's events up to this one, and returns whether this one was among them. */
static bool pass_taken(struct tail *tail, uint64_t number) {
    uint64_t first = 0;
    while (taken_count(tail) && first < number) {
        memcpy(&first, buffer_slice(tail->taken).bytes, sizeof first);
        tail->taken->start += first <= number ? sizeof first : 0;
    }
    return first == number;
}

/* Returns the number up to which it has taken the page. */
static uint64_t fill_window(struct read_ahead *reads, struct slice events, uint64_t end) {
    for (struct event event; page_take(&events, &event);) {
        if (pass_taken(&reads->tail, event.id.number))
            continue;
        struct device_queue *queue = window_find(reads->window, event.device);
        if (!queue && !fits_new_queue(reads))
            return event.id.number - 1;
        if (!queue)
            queue = window_add_queue(reads->window, event.device);
        if (!is_behind(queue) && has_room(reads, queue))
            load(reads, queue, &event);
        else
            skip(reads, queue, event.id.number, event.id.number, 1);
    }
    return end;
}

void read_ahead_release(struct read_ahead *reads) {
    free(reads->tail.waiting);
    buffer_release(&reads->tail.taken);
    reads->tail = (struct tail){0};
}

void read_ahead_take_head(struct read_ahead *reads, struct slice events, uint64_t end,
                          uint64_t newest) {
    struct tail *tail = &reads->tail;
    end = fill_window(reads, events, end);
    reads->head = MAX(reads->head, end);
    pass_taken(tail, reads->head);
    if (read_ahead_head_has_room(reads)) {
        if (reads->head >= MAX(newest, tail->position))
            read_ahead_release(reads);
    } else if (!tail->waiting) {
        *tail = (struct tail){memory_new(FILTER_BITS / 8, 1), .backlog_end = newest};
    }
    tail->position = MAX(tail->position, reads->head);
}

/* Adds the device to the filter if `adds`, and returns whether it may have been there. A false yes
 * only makes an event wait for the head, so the hash needs no secret key. */
static bool is_waiting(struct tail *tail, struct slice device, bool adds) {
    bool found = true;
    uint64_t hash = hash_bytes(&(struct hash_key){0}, device);
    for (int i = 0; i < 2; i++, hash /= FILTER_BITS) {
        uint8_t *byte = &tail->waiting[hash % FILTER_BITS / 8], bit = (uint8_t)(1 << hash % 8);
        found &= (*byte & bit) != 0;
        *byte |= adds ? bit : 0;
    }
    return found;
}

static bool take_new(struct read_ahead *reads, const struct event *event) {
    struct tail *tail = &reads->tail;
    struct window *window = reads->window;
    if (event->id.number <= tail->backlog_end || is_waiting(tail, event->device, false) ||
        taken_count(tail) == TAKEN_LIMIT || window->size >= reads->window_size / 4 * 11)
        return false;
    struct device_queue *queue = window_find(window, event->device);
    if (queue ? is_behind(queue) : window->queue_count >= WINDOW_QUEUE_LIMIT + TAIL_QUEUES)
        return false;
    if (!queue) {
        queue = window_add_queue(window, event->device);
        queue->goes_first = true;
    }
    load(reads, queue, event);
    buffer_append(&tail->taken, slice_of(&event->id.number, sizeof event->id.number));
    return true;
}

bool read_ahead_take_tail(struct read_ahead *reads, struct slice events, uint64_t end) {
    struct tail *tail = &reads->tail;
    size_t before = taken_count(tail);
    for (struct event event; tail->waiting && page_take(&events, &event);)
        if (event.id.number > tail->position && !take_new(reads, &event))
            is_waiting(tail, event.device, true);
    if (tail->waiting)
        tail->position = MAX(tail->position, end);
    return taken_count(tail) > before;
}

/* A read from the oldest cursor serves the most devices. Reads for a device that has run low take
 * turns with it, so that such a device does not wait until the others have reached its cursor. */
uint64_t read_ahead_plan_catch_up(struct read_ahead *reads, uint64_t now) {
    bool has_bulk_room = reads->window->size < reads->window_size / 6 * 5;
    bool may_read_share = now >= reads->next_share_at;
    reads->has_postponed = !may_read_share && !list_empty(&reads->behind);
    if (!has_bulk_room && !may_read_share)
        return 0;
    struct device_queue *oldest = NULL, *low = NULL;
    size_t low_size = share(reads) / 2;
    for (struct list *link = reads->behind.next; link != &reads->behind; link = link->next) {
        struct device_queue *queue = CONTAINER_OF(link, struct device_queue, behind_link);
        if (has_bulk_room && queue->size < reads->window_size / 2 &&
            (!oldest || queue->resume < oldest->resume))
            oldest = queue;
        if (!low && may_read_share && queue->size <= low_size && has_room(reads, queue))
            low = queue;
    }
    reads->read_for_share = low && !(oldest && reads->read_for_share);
    if (may_read_share && (reads->read_for_share || !low))
        reads->next_share_at = now + SHARE_READ_PAUSE_MS;
    if (!reads->read_for_share)
        return oldest ? oldest->resume : 0;
    list_remove(&low->behind_link);
    list_append(&reads->behind, &low->behind_link);
    return low->resume;
}

static bool is_served(const struct read_ahead *reads, const struct device_queue *queue,
                      uint64_t first) {
    return queue && is_behind(queue) && queue->resume >= first &&
           queue->full_on_page != reads->page;
}

static void forget_skipped(struct read_ahead *reads, struct device_queue *queue, uint64_t count) {
    count = MIN(count, queue->skipped);
    queue->skipped -= count;
    reads->skipped -= count;
}

void read_ahead_take_catch_up(struct read_ahead *reads, struct slice events, uint64_t first,
                              uint64_t end) {
    end = MIN(end, reads->head);
    reads->page++;
    for (struct event event; page_take(&events, &event) && event.id.number <= end;) {
        struct device_queue *queue = window_find(reads->window, event.device);
        if (!is_served(reads, queue, first) || event.id.number < queue->resume)
            continue;
        if (has_room(reads, queue)) {
            load(reads, queue, &event);
            forget_skipped(reads, queue, 1);
        } else {
            queue->resume = event.id.number;
            queue->full_on_page = reads->page;
        }
    }
    for (struct list *link = reads->behind.next; link != &reads->behind;) {
        struct device_queue *queue = CONTAINER_OF(link, struct device_queue, behind_link);
        link = link->next;
        if (is_served(reads, queue, first))
            queue->resume = MAX(queue->resume, end + 1);
        if (queue->resume <= queue->last_skipped)
            continue;
        forget_skipped(reads, queue, UINT64_MAX); /* Some may have been trimmed. */
        list_remove(&queue->behind_link);
        window_drop_if_idle(reads->window, queue);
    }
}

void read_ahead_take_retries(struct read_ahead *reads, struct slice events) {
    for (struct event event; page_take(&events, &event);) {
        struct device_queue *queue = window_find(reads->window, event.device);
        load(reads, queue ? queue : window_add_queue(reads->window, event.device), &event)
            ->is_retry = true;
        reads->window->retry_count++;
    }
}

/* Returns the number of the device's first event that is not done, or 0 if there is none. */
static uint64_t first_owed(const struct device_queue *queue) {
    for (const struct delivery *it = window_first(queue); it; it = window_after(it))
        if (!it->is_retry)
            return it->event.id.number;
    return is_behind(queue) ? queue->resume : 0;
}

uint64_t read_ahead_confirmed(struct read_ahead *reads) {
    uint64_t confirmed = reads->head;
    for (struct device_queue *it = NULL; (it = window_next_queue(reads->window, it));)
        if (first_owed(it))
            confirmed = MIN(confirmed, first_owed(it) - 1);
    return confirmed;
}

uint64_t read_ahead_done_after(const struct read_ahead *reads, uint64_t confirmed) {
    uint64_t read = reads->head - confirmed + taken_count(&reads->tail);
    uint64_t owed = reads->window->count - reads->window->retry_count + reads->skipped;
    return read - MIN(owed, read);
}

/* On disk, each number has 8 bytes and is little-endian:
 *
 *     | head | first owed | count owed | size of id | id | first owed | ... */
void read_ahead_save(struct read_ahead *reads, struct buffer **out) {
    if (reads->window->queue_count > SAVED_QUEUE_LIMIT)
        return;
    le64_append(out, reads->head);
    for (struct device_queue *it = NULL; (it = window_next_queue(reads->window, it));) {
        if (!first_owed(it) || first_owed(it) > reads->head)
            continue;
        le64_append(out, first_owed(it));
        le64_append(out, it->count + it->skipped);
        le64_append(out, it->node.key.size);
        buffer_append(out, it->node.key);
    }
}

void read_ahead_init(struct read_ahead *reads, struct window *window, uint64_t confirmed,
                     struct slice progress) {
    *reads = (struct read_ahead){window, WINDOW_SIZE, confirmed};
    list_init(&reads->behind);
    uint64_t head, first, count, size;
    if (!le64_take(&progress, &head) || head <= confirmed)
        return;
    while (le64_take(&progress, &first) && le64_take(&progress, &count) &&
           le64_take(&progress, &size) && size <= progress.size) {
        struct slice device = slice_take(&progress, size);
        if (!window_find(window, device))
            skip(reads, window_add_queue(window, device), MAX(first, confirmed + 1), head, count);
    }
    reads->head = head;
}
