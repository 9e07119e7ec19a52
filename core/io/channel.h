/* Carries batches of bytes from any thread to one loop: one lock a batch, and a wake-up only for an
 * empty channel. Each sender's bytes stay in order. */
#pragma once

#include <ev.h>
#include <pthread.h>

#include "base/chain.h"

struct channel {
    pthread_mutex_t lock;
    pthread_cond_t emptied, filled;
    struct chain pending;
    bool is_woken;     /* for what is pending */
    bool expects_take; /* See `channel_promise_take`. */
    struct ev_loop *receiver;
    ev_async wake;
};

void channel_init(struct channel *channel);
void channel_close(struct channel *channel);

/* Call before anything is sent. The loop wakes for each batch, but must take it itself. */
void channel_attach(struct channel *channel, struct ev_loop *receiver);

/* Moves `batch` into the channel. Never waits and never refuses. */
void channel_send(struct channel *channel, struct chain *batch);

/* The same for a batch that may wait for a take that the receiver has promised. */
void channel_send_unhurried(struct channel *channel, struct chain *batch);

/* The receiver says that it will take again soon, even if nobody wakes it. */
void channel_promise_take(struct channel *channel);

/* Blocks while more than `limit` bytes are pending. Never call it on a reactor. */
void channel_await_room(struct channel *channel, size_t limit);

/* Blocks the receiver until something is pending, or else until that `clock_us`. True if something
 * is. */
bool channel_await(struct channel *channel, uint64_t until_us);

/* Moves all that is pending to the end of `into`. */
void channel_take(struct channel *channel, struct chain *into);
