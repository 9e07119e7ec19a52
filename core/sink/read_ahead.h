/* Which stored events a sink holds in memory. It does no I/O.
 *
 * The head reads the store from front to back, however slow the receiver is, so a quiet device's
 * event is found at once. When a device has its share of the memory, the head skips its further
 * events, and the device is behind. A second read then catches up for all such devices, each from
 * its own cursor.
 *
 * A backlog of very many devices stops the head all the same. A third read, the tail, then goes on
 * to the store's end, and takes the new events of the devices that have no part in the backlog. */
#pragma once

#include "sink/window.h"

/* The bytes that the window normally holds. Devices with little in it may take it to three times
 * that, and then the head waits. */
enum { WINDOW_SIZE = 16 << 20, WINDOW_QUEUE_LIMIT = 32768 };

struct tail {
    /* A Bloom filter of the devices with events that are left for the head. It is NULL while there
     * is no tail. */
    uint8_t *waiting;
    uint64_t position;    /* It has looked at the events up to this number. */
    uint64_t backlog_end; /* The events after this one are new. */
    struct buffer *taken; /* the numbers of the events that it took, until the head passes them */
};

struct read_ahead {
    struct window *window;
    size_t window_size;
    uint64_t head;    /* Every event up to this number is delivered, in the window, or skipped. */
    uint64_t skipped; /* the count of the events that were skipped and not read again yet */
    struct list behind;
    uint64_t page;          /* the count of catch-up pages */
    uint64_t next_share_at; /* no read for a device below its share begins before this time */
    bool read_for_share;    /* The last catch-up read was of that kind. */
    bool has_postponed;     /* Ask for a plan again at `next_share_at`. */
    struct tail tail;
    uint64_t rewound_until;
    uint32_t rewinds;
};

/* `progress` is empty, or what `read_ahead_save` wrote in an earlier run. */
void read_ahead_init(struct read_ahead *reads, struct window *window, uint64_t confirmed,
                     struct slice progress);

void read_ahead_release(struct read_ahead *reads);

bool read_ahead_head_has_room(const struct read_ahead *reads);

/* Takes a page that begins at the head and ends at the event `end`. `newest` is the store's. */
void read_ahead_take_head(struct read_ahead *reads, struct slice events, uint64_t end,
                          uint64_t newest);

/* Takes a page that begins at or before the tail's position. Returns whether it took an event. */
bool read_ahead_take_tail(struct read_ahead *reads, struct slice events, uint64_t end);

/* Returns the number of the first event that the next catch-up page should have, or 0 if none is
 * wanted now. */
uint64_t read_ahead_plan_catch_up(struct read_ahead *reads, uint64_t now);
void read_ahead_take_catch_up(struct read_ahead *reads, struct slice events, uint64_t first,
                              uint64_t end);

/* Takes set-aside events that are to be delivered again. */
void read_ahead_take_retries(struct read_ahead *reads, struct slice events);

/* Returns the number up to which every event is done. It looks at every queue. */
uint64_t read_ahead_confirmed(struct read_ahead *reads);

/* The count of the events after `confirmed` that are done. */
uint64_t read_ahead_done_after(const struct read_ahead *reads, uint64_t confirmed);

/* Writes the head and each device's cursor, so that a device which is far behind does not make the
 * next run repeat the others' events. Writes nothing if there are too many devices. */
void read_ahead_save(struct read_ahead *reads, struct buffer **out);
