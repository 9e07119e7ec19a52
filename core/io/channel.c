#include "io/channel.h"

/* With this many bytes pending, any batch wakes the receiver. */
enum { UNHURRIED_LIMIT = 16 << 10 };

void channel_init(struct channel *channel) {
    *channel = (struct channel){0};
    pthread_mutex_init(&channel->lock, NULL);
    pthread_cond_init(&channel->emptied, NULL);
    pthread_cond_init(&channel->filled, NULL);
}

void channel_close(struct channel *channel) {
    chain_clear(&channel->pending);
    pthread_cond_destroy(&channel->emptied);
    pthread_cond_destroy(&channel->filled);
    pthread_mutex_destroy(&channel->lock);
}

static void on_wake(struct ev_loop *loop, ev_async *wake, int events) {
    (void)loop, (void)wake, (void)events;
}

void channel_attach(struct channel *channel, struct ev_loop *receiver) {
    channel->receiver = receiver;
    ev_async_init(&channel->wake, on_wake);
    ev_async_start(receiver, &channel->wake);
}

static void hand_over(struct channel *channel, struct chain *batch, bool may_wait) {
    if (!batch->size)
        return;
    pthread_mutex_lock(&channel->lock);
    may_wait &= channel->expects_take && channel->pending.size < UNHURRIED_LIMIT;
    bool wakes = !channel->is_woken && !may_wait;
    channel->is_woken |= wakes;
    chain_splice(&channel->pending, batch);
    pthread_mutex_unlock(&channel->lock);
    if (wakes) { /* neither makes a system call unless the receiver sleeps in that way */
        ev_async_send(channel->receiver, &channel->wake);
        pthread_cond_signal(&channel->filled);
    }
}

void channel_send(struct channel *channel, struct chain *batch) {
    hand_over(channel, batch, false);
}

void channel_send_unhurried(struct channel *channel, struct chain *batch) {
    hand_over(channel, batch, true);
}

void channel_promise_take(struct channel *channel) {
    pthread_mutex_lock(&channel->lock);
    channel->expects_take = true;
    pthread_mutex_unlock(&channel->lock);
}

bool channel_await(struct channel *channel, uint64_t until_us) {
    struct timespec until = {(time_t)(until_us / 1000000), (long)(until_us % 1000000 * 1000)};
    pthread_mutex_lock(&channel->lock);
    for (int expired = 0; !channel->pending.size && !expired;)
        expired = pthread_cond_clockwait(&channel->filled, &channel->lock, CLOCK_MONOTONIC, &until);
    bool is_filled = channel->pending.size > 0;
    pthread_mutex_unlock(&channel->lock);
    return is_filled;
}

void channel_await_room(struct channel *channel, size_t limit) {
    pthread_mutex_lock(&channel->lock);
    while (channel->pending.size > limit)
        pthread_cond_wait(&channel->emptied, &channel->lock);
    pthread_mutex_unlock(&channel->lock);
}

void channel_take(struct channel *channel, struct chain *into) {
    pthread_mutex_lock(&channel->lock);
    chain_splice(into, &channel->pending);
    channel->is_woken = channel->expects_take = false;
    pthread_cond_broadcast(&channel->emptied);
    pthread_mutex_unlock(&channel->lock);
}
