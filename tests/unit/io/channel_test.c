#include "io/channel.h"

#include "base/clock.h"
#include "base/thread.h"
#include "test.h"

enum { SENDERS = 3, RECORDS = 20000, BATCH = 7, ROOM = 256 };

struct record {
    uint32_t sender, number;
};

struct sender {
    struct channel *channel;
    uint32_t id;
};

static struct ev_loop *open_channel(struct channel *channel) {
    struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
    channel_init(channel);
    channel_attach(channel, loop);
    return loop;
}

static void send_text(struct channel *channel, const char *text) {
    struct chain batch = {0};
    chain_append(&batch, slice_text(text));
    channel_send(channel, &batch);
    assert_int_equal(batch.size, 0);
}

TEST(channel_wakes_its_loop_only_when_it_was_empty) {
    struct channel channel;
    struct ev_loop *loop = open_channel(&channel);
    send_text(&channel, "");
    assert_false(ev_async_pending(&channel.wake));
    send_text(&channel, "a");
    assert_true(ev_async_pending(&channel.wake));
    ev_run(loop, EVRUN_NOWAIT);
    send_text(&channel, "b");
    assert_false(ev_async_pending(&channel.wake));

    struct chain taken = {0};
    channel_take(&channel, &taken);
    assert_int_equal(taken.size, 2);
    chain_clear(&taken);
    send_text(&channel, "left for channel_close to release");
    assert_true(ev_async_pending(&channel.wake));
    ev_loop_destroy(loop);
    channel_close(&channel);
}

static void *send_one(void *channel) {
    struct chain batch = {0};
    chain_append(&batch, slice_text("a"));
    channel_send(channel, &batch);
    return NULL;
}

TEST(channel_await_ends_with_a_batch_or_at_its_time) {
    struct channel channel;
    struct ev_loop *loop = open_channel(&channel);
    uint64_t until = clock_us() + 100;
    assert_false(channel_await(&channel, until));
    assert_true(clock_us() >= until);

    pthread_t sender = thread_start("sender", send_one, &channel);
    assert_true(channel_await(&channel, until + 600 * UINT64_C(1000000)));
    assert_true(channel_await(&channel, 0));
    pthread_join(sender, NULL);
    ev_loop_destroy(loop);
    channel_close(&channel);
}

static void *send_records(void *argument) {
    const struct sender *sender = argument;
    struct chain batch = {0};
    for (uint32_t number = 0; number < RECORDS; number++) {
        struct record record = {sender->id, number};
        memcpy(chain_extend(&batch, sizeof record), &record, sizeof record);
        if (number % BATCH == 0 || number == RECORDS - 1) {
            channel_await_room(sender->channel, ROOM);
            channel_send(sender->channel, &batch);
        }
    }
    return NULL;
}

TEST(channel_keeps_each_senders_order_and_holds_senders_back) {
    struct channel channel;
    struct ev_loop *loop = open_channel(&channel);
    struct sender senders[SENDERS];
    pthread_t threads[SENDERS];
    for (uint32_t i = 0; i < SENDERS; i++) {
        senders[i] = (struct sender){&channel, i};
        threads[i] = thread_start("sender", send_records, &senders[i]);
    }

    uint32_t next[SENDERS] = {0};
    for (int left = SENDERS * RECORDS; left;) {
        struct chain taken = {0};
        ev_run(loop, EVRUN_ONCE);
        channel_take(&channel, &taken);
        assert_in_range(taken.size, 0, ROOM + sizeof(struct record) * SENDERS * BATCH);
        for (struct record record; taken.size; left--) {
            memcpy(&record, buffer_slice(taken.head).bytes, sizeof record);
            assert_int_equal(record.number, next[record.sender]++);
            chain_consume(&taken, sizeof record);
        }
    }
    for (int i = 0; i < SENDERS; i++)
        pthread_join(threads[i], NULL);
    ev_loop_destroy(loop);
    channel_close(&channel);
}

static bool wakes(struct channel *channel, void (*send)(struct channel *, struct chain *)) {
    struct chain batch = {0};
    chain_append(&batch, slice_text("a"));
    ev_run(channel->receiver, EVRUN_NOWAIT);
    send(channel, &batch);
    return ev_async_pending(&channel->wake);
}

TEST(channel_lets_only_an_unhurried_batch_wait_for_a_promised_take) {
    struct channel channel;
    struct ev_loop *loop = open_channel(&channel);
    channel_promise_take(&channel);
    assert_false(wakes(&channel, channel_send_unhurried));
    assert_true(wakes(&channel, channel_send));

    struct chain taken = {0};
    channel_take(&channel, &taken);
    assert_int_equal(taken.size, 2);
    chain_clear(&taken);
    assert_true(wakes(&channel, channel_send_unhurried));
    ev_loop_destroy(loop);
    channel_close(&channel);
}
