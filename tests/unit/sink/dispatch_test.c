/* Plays the read-ahead and the dispatch against a store and a receiver that exist only here. */
#include "sink/dispatch.h"

#include <stdlib.h>

#include "sink/read_ahead.h"
#include "test.h"

enum { EVENTS = 1500, DEVICES = 12, MANY_DEVICES = 250, BATCH_LIMIT = 64, STEP_LIMIT = 400000 };

static struct play {
    struct dispatch dispatch;
    struct read_ahead reads;
    struct sink_config settings;
    struct driver_kind kind;
    uint64_t now;
    size_t window_size;

    size_t stored;
    uint8_t device[EVENTS + 1];
    bool is_bad[EVENTS + 1], has_arrived[EVENTS + 1], is_aside[EVENTS + 1];
    uint64_t confirmed;
    struct buffer *progress;

    struct sink_batch *batches[EVENTS]; /* in flight */
    size_t batch_count;
    bool is_flaky;
} * play;

static struct driver *open_driver(struct driver_host *host) {
    host->takes_chains = test_random_below(2);
    return (struct driver *)host;
}

static void send_batch(struct driver *driver, struct sink_batch *batch) {
    (void)driver;
    assert_in_range(batch->count, 0, play->settings.batch);
    play->batches[play->batch_count++] = batch;
}

static void close_driver(struct driver *driver) {
    (void)driver;
    play->batch_count = 0;
}

static void start_sink(void) {
    dispatch_clear(&play->dispatch);
    read_ahead_release(&play->reads);
    dispatch_configure(&play->dispatch, NULL, &play->settings, &play->kind);
    play->dispatch.refusals.aside_limit = UINT64_MAX;
    read_ahead_init(&play->reads, &play->dispatch.window, play->confirmed,
                    buffer_slice(play->progress));
    play->reads.window_size = play->window_size;
}

static void begin(enum ordering ordering) {
    play = memory_new(1, sizeof *play);
    play->settings = (struct sink_config){.batch = 1 + (uint32_t)test_random_below(BATCH_LIMIT),
                                          .concurrency = 4,
                                          .timeout = 10000,
                                          .max_backoff = 100};
    play->kind = (struct driver_kind){.ordering = ordering,
                                      .skips_json = true,
                                      .takes_empty_batch = ordering == ORDERING_BATCH,
                                      .open = open_driver,
                                      .send = send_batch,
                                      .close = close_driver};
    play->window_size = 20000; /* This holds only some dozens of events. */
    dispatch_init(&play->dispatch, NULL);
    start_sink();
}

static void end(void) {
    dispatch_clear(&play->dispatch);
    read_ahead_release(&play->reads);
    buffer_release(&play->progress);
    free(play);
}

/* Returns the number of the page's last event. */
static uint64_t read_page(struct buffer **page, uint64_t after) {
    uint64_t last = after + 1 + test_random_below(100);
    for (; after < last && after < play->stored; after++)
        page_append(page, &(struct event){.id = {1, after + 1},
                                          .device = slice_of(&play->device[after + 1], 1),
                                          .topic = LITERAL("t")});
    return after;
}

static void read_events(void) {
    struct buffer *page = NULL;
    uint64_t first = read_ahead_plan_catch_up(&play->reads, play->now);
    uint64_t tail = play->reads.tail.position; /* The head may pass it while its page is read. */
    if (read_ahead_head_has_room(&play->reads)) {
        uint64_t last = read_page(&page, play->reads.head);
        read_ahead_take_head(&play->reads, buffer_slice(page), last, play->stored);
    }
    buffer_clear(page);
    if (play->reads.tail.waiting) {
        uint64_t last = read_page(&page, tail);
        read_ahead_take_tail(&play->reads, buffer_slice(page), last);
    }
    buffer_clear(page);
    if (first) {
        uint64_t last = read_page(&page, first - 1);
        read_ahead_take_catch_up(&play->reads, buffer_slice(page), first, last);
    }
    buffer_release(&page);
    assert_in_range(play->dispatch.window.size, 0, 3 * play->reads.window_size + 1000);
}

static void arrive(uint64_t number) {
    for (size_t i = 1; i < number; i++)
        assert_true(play->device[i] != play->device[number] || play->is_bad[i] ||
                    play->has_arrived[i]);
    play->has_arrived[number] = true;
}

static bool by_chance(void) {
    return play->is_flaky && !test_random_below(20);
}

static void answer_each(struct sink_batch *batch) {
    bool took_last = false;
    for (size_t i = 0; i < batch->count; i++) {
        struct delivery *it = batch->events[i];
        bool is_bad = play->is_bad[it->event.id.number];
        if (it->is_chained && (!took_last || is_bad || by_chance())) {
            driver_answer(it, ANSWER_UNCHAINED, NULL);
        } else if (is_bad) {
            driver_answer(it, ANSWER_REFUSED, "bad");
        } else if (!it->is_chained && by_chance()) {
            driver_answer(it, ANSWER_RETRY, "full");
        } else {
            arrive(it->event.id.number);
            driver_answer(it, ANSWER_CONFIRMED, NULL);
        }
        took_last = it->answer == ANSWER_CONFIRMED;
    }
}

static void answer_whole(struct sink_batch *batch) {
    bool refuses = play->kind.takes_empty_batch && by_chance(); /* a bad server of several */
    for (size_t i = 0; i < batch->count; i++)
        refuses |= play->is_bad[batch->events[i]->event.id.number];
    for (size_t i = 0; i < batch->count && !refuses; i++)
        arrive(batch->events[i]->event.id.number);
    if (by_chance())
        driver_fail(&play->dispatch.host, "the answer was lost");
    else
        driver_answer_batch(batch, refuses ? ANSWER_REFUSED : ANSWER_CONFIRMED, "bad");
}

static void answer_one_batch(void) {
    bool is_in_order = play->kind.ordering == ORDERING_STREAM || !play->is_flaky;
    size_t index = is_in_order ? 0 : test_random_below(play->batch_count);
    struct sink_batch *batch = play->batches[index];
    play->batch_count--;
    for (; index < play->batch_count; index++)
        play->batches[index] = play->batches[index + 1];
    (play->kind.ordering == ORDERING_EVENT ? answer_each : answer_whole)(batch);
}

static void step(void) {
    play->now += test_random_below(10);
    if (play->batch_count && test_random_below(2))
        answer_one_batch();
    dispatch_settle(&play->dispatch, play->now);
    for (struct list *link; (link = list_shift(&play->dispatch.window.finished));) {
        struct delivery *it = CONTAINER_OF(link, struct delivery, link);
        play->is_aside[it->event.id.number] = true;
        window_free_delivery(it);
    }
    uint64_t confirmed = read_ahead_confirmed(&play->reads);
    for (; play->confirmed < confirmed; play->confirmed++)
        assert_true(play->has_arrived[play->confirmed + 1] || play->is_aside[play->confirmed + 1]);
    read_events();
    dispatch_send(&play->dispatch, play->now);
}

static void store_event(size_t device, bool is_bad) {
    play->device[++play->stored] = (uint8_t)device;
    play->is_bad[play->stored] = is_bad;
}

static void crash_now_and_then(void) {
    if (!test_random_below(50)) {
        buffer_clear(play->progress);
        read_ahead_save(&play->reads, &play->progress);
    }
    if (!test_random_below(400))
        start_sink();
}

TEST(dispatch_loses_and_reorders_nothing_and_sets_only_bad_events_aside) {
    for (unsigned round = 0; round < 24; round++) {
        begin(round % 3);
        play->is_flaky = true;
        size_t devices = round < 12 ? DEVICES : MANY_DEVICES;
        if (devices == MANY_DEVICES) /* The head then stops, and the tail takes events. */
            play->window_size = play->reads.window_size = 8000;
        while (play->stored < EVENTS - devices) {
            size_t burst = test_random_below(devices == DEVICES ? 8 : 60);
            for (; burst && play->stored < EVENTS - devices; burst--)
                store_event(test_random_below(2) * test_random_below(devices),
                            !test_random_below(100));
            step();
            crash_now_and_then();
        }
        /* A bad event that is the newest would wait for one more as proof. */
        for (size_t device = 0; device < devices; device++)
            store_event(device, false);
        play->is_flaky = false;
        for (size_t steps = 0; play->confirmed < EVENTS; steps++) {
            assert_in_range(steps, 0, STEP_LIMIT);
            step();
        }
        for (size_t i = 1; i <= EVENTS; i++)
            assert_int_equal(play->is_aside[i], play->is_bad[i]);
        end();
    }
}

static size_t count_arrivals_until(size_t number) {
    while (!play->has_arrived[number])
        step();
    size_t count = 0;
    for (size_t i = 1; i <= EVENTS; i++)
        count += play->has_arrived[i];
    return count;
}

TEST(dispatch_lets_a_quiet_device_pass_a_backlog) {
    for (unsigned round = 0; round < 12; round++) {
        begin(round % 3);
        while (play->stored < EVENTS - 2)
            store_event(test_random_below(round < 6 ? 1 : DEVICES), false);
        store_event(DEVICES, false);
        store_event(DEVICES, false);
        while (play->reads.head < EVENTS) /* The receiver is down meanwhile. */
            read_events();
        assert_in_range(count_arrivals_until(EVENTS - 1), 1,
                        4 * play->settings.batch + 2 * DEVICES);
        /* In so small a window, its second event was skipped and has to be read again. */
        assert_in_range(count_arrivals_until(EVENTS), 2, EVENTS / 2);
        end();
    }
}

TEST(dispatch_lets_a_new_event_pass_a_backlog_of_more_devices_than_the_window_holds) {
    for (unsigned round = 0; round < 12; round++) {
        begin(round % 3);
        while (play->stored < EVENTS - 2)
            store_event(play->stored % MANY_DEVICES, false);
        while (read_ahead_head_has_room(&play->reads)) /* The receiver is down meanwhile. */
            read_events();
        store_event(MANY_DEVICES, false);
        store_event(MANY_DEVICES, false);
        while (play->reads.tail.position < EVENTS)
            read_events();
        assert_true(play->reads.head < MANY_DEVICES);
        assert_in_range(count_arrivals_until(EVENTS), 2, 3 * play->settings.batch);
        while (play->confirmed < EVENTS)
            step();
        assert_null(play->reads.tail.waiting);
        end();
    }
}
