#include "sink/dispatch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/memory.h"

enum {
    BATCH_BYTE_LIMIT = 1 << 20,
    FIRST_BACKOFF_MS = 100,
    QUEUEING_LIMIT_MS = 200,
    LINGER_MS = 100
};

/* So many confirmed events lengthen the chains by one, and one wasted event takes that back. */
enum { CHAIN_COST = 4, CHAIN_LIMIT = 256 };

static size_t batch_limit(const struct dispatch *dispatch) {
    return (size_t)dispatch->host.settings->batch * MAX(dispatch->window.kind->batch_scale, 1);
}

static bool is_per_event(const struct dispatch *dispatch) {
    return dispatch->window.kind->ordering == ORDERING_EVENT;
}

static struct sink_batch *oldest_batch(const struct dispatch *dispatch) {
    return dispatch->batch_count ? CONTAINER_OF(dispatch->batches.next, struct sink_batch, link)
                                 : NULL;
}

static void free_batch(struct dispatch *dispatch, struct sink_batch *batch) {
    if (batch == dispatch->empty_batch)
        dispatch->empty_batch = NULL;
    list_remove(&batch->link);
    dispatch->batch_count--;
    free(batch);
}

static struct delivery **deliveries_in(struct buffer *buffer, size_t *count) {
    *count = buffer_size(buffer) / sizeof(struct delivery *);
    return (struct delivery **)buffer_slice(buffer).bytes;
}

static void close_driver(struct dispatch *dispatch) {
    struct driver_host *host = &dispatch->host;
    if (dispatch->driver)
        dispatch->window.kind->close(dispatch->driver);
    dispatch->driver = NULL;
    size_t count;
    struct delivery **answered = deliveries_in(host->answered, &count);
    for (size_t i = 0; i < count; i++)
        window_take_back(&dispatch->window, answered[i]);
    buffer_release(&host->answered);
    for (struct list *link; (link = list_shift(&dispatch->batches));) {
        struct sink_batch *batch = CONTAINER_OF(link, struct sink_batch, link);
        for (size_t i = 0; i < batch->count; i++)
            if (batch->events[i])
                window_take_back(&dispatch->window, batch->events[i]);
        free_batch(dispatch, batch);
    }
    refusals_cancel_check(&dispatch->refusals);
    dispatch->in_flight = dispatch->allowance = 0;
    dispatch->linger_until = 0;
    dispatch->least_latency = UINT32_MAX;
    host->has_failed = host->must_restart = host->takes_chains = false;
    host->retry_after_ms = 0;
    host->waiting_for.text[0] = '\0';
}

void dispatch_init(struct dispatch *dispatch, struct ev_loop *ev) {
    *dispatch = (struct dispatch){.host.ev = ev};
    list_init(&dispatch->batches);
    window_init(&dispatch->window, NULL);
    refusals_init(&dispatch->refusals, &dispatch->window);
}

void dispatch_configure(struct dispatch *dispatch, const struct config *config,
                        const struct sink_config *settings, const struct driver_kind *kind) {
    close_driver(dispatch);
    if (kind != dispatch->window.kind) {
        free(dispatch->host.notes);
        dispatch->host.notes = kind->notes_size ? memory_new(1, kind->notes_size) : NULL;
        dispatch->host.has_new_notes = false;
    }
    dispatch->host.config = config;
    dispatch->host.settings = dispatch->refusals.settings = settings;
    dispatch->window.kind = kind;
    dispatch->paused_until = dispatch->refusals.check.next_at = 0;
    window_wake(&dispatch->window, CLOCK_NEVER);
}

void dispatch_clear(struct dispatch *dispatch) {
    close_driver(dispatch);
    window_clear(&dispatch->window);
    refusals_clear(&dispatch->refusals);
    refusals_init(&dispatch->refusals, &dispatch->window);
    dispatch->refusals.settings = dispatch->host.settings;
    buffer_release(&dispatch->draft);
}

static void adjust_allowance(struct dispatch *dispatch, uint64_t latency, size_t in_flight) {
    size_t limit = batch_limit(dispatch), allowance = MAX(dispatch->allowance, limit);
    dispatch->least_latency = MIN(dispatch->least_latency, latency);
    if (latency > dispatch->least_latency + QUEUEING_LIMIT_MS)
        allowance--;
    else if (allowance < 2 * (in_flight + limit))
        allowance++;
    dispatch->allowance = MIN(allowance, limit * dispatch->host.settings->concurrency);
}

static void retry_later(struct dispatch *dispatch, struct delivery *delivery, uint64_t now) {
    dispatch->retry_ms =
        backoff_ms(FIRST_BACKOFF_MS, dispatch->host.settings->max_backoff, delivery->attempts);
    if (delivery->attempts < UINT8_MAX)
        delivery->attempts++;
    error_set(&dispatch->failure, "%s", delivery->cause);
    if (delivery->queue == dispatch->refusals.check.queue)
        refusals_cancel_check(&dispatch->refusals);
    window_delay(&dispatch->window, delivery->queue, now + dispatch->retry_ms);
    window_take_back(&dispatch->window, delivery);
}

static void settle_event(struct dispatch *dispatch, struct delivery *delivery, uint64_t now) {
    const struct sink_batch *batch = delivery->batch;
    if (delivery->answer == ANSWER_CONFIRMED) {
        dispatch->delivered++;
        dispatch->failures = 0;
        dispatch->chain_credit += dispatch->chain_credit < (size_t)CHAIN_COST * CHAIN_LIMIT;
        refusals_take_confirmed(&dispatch->refusals, delivery);
    } else if (delivery->answer == ANSWER_DROPPED) {
        dispatch->delivered++;
        refusals_take_dropped(&dispatch->refusals, delivery, now);
    } else if (delivery->answer == ANSWER_UNCHAINED) {
        dispatch->chain_credit -= MIN(dispatch->chain_credit, CHAIN_COST);
        window_take_back(&dispatch->window, delivery);
    } else if (delivery->answer == ANSWER_RETRY) {
        retry_later(dispatch, delivery, now);
    } else if (batch->is_refused_whole && batch->count > 1) {
        delivery->batch_limit = (uint16_t)MIN(batch->count / 2, UINT16_MAX);
        window_take_back(&dispatch->window, delivery);
    } else {
        refusals_take_refused(&dispatch->refusals, delivery, now);
    }
}

/* Returns whether a batch was refused as a whole. */
static bool settle_answers(struct dispatch *dispatch, uint64_t now) {
    bool has_refusal = false;
    size_t count, in_flight = dispatch->in_flight;
    struct delivery **answered = deliveries_in(dispatch->host.answered, &count);
    for (size_t i = 0; i < count; i++) {
        struct sink_batch *batch = answered[i]->batch;
        has_refusal |= batch->is_refused_whole;
        if (!batch->is_refused_whole && answered[i]->answer != ANSWER_RETRY)
            adjust_allowance(dispatch, now - batch->sent_at, in_flight);
        settle_event(dispatch, answered[i], now);
        if (!--batch->unanswered)
            free_batch(dispatch, batch);
    }
    dispatch->in_flight -= count;
    buffer_clear(dispatch->host.answered);
    struct sink_batch *empty = dispatch->empty_batch;
    if (empty && !empty->unanswered) {
        refusals_take_empty_batch(&dispatch->refusals, !empty->is_refused_whole, now);
        free_batch(dispatch, empty);
    }
    return has_refusal;
}

static uint64_t deadline(const struct dispatch *dispatch) {
    const struct sink_batch *oldest = oldest_batch(dispatch);
    return oldest ? oldest->sent_at + dispatch->host.settings->timeout : CLOCK_NEVER;
}

static void back_off(struct dispatch *dispatch, uint64_t now) {
    struct driver_host *host = &dispatch->host;
    /* An idle connection that the receiver has closed is no failure. */
    if (dispatch->batch_count) {
        uint32_t backoff =
            backoff_ms(FIRST_BACKOFF_MS, host->settings->max_backoff, dispatch->failures++);
        dispatch->retry_ms = MAX(backoff, host->retry_after_ms);
        dispatch->paused_until = now + dispatch->retry_ms;
        dispatch->has_retry_after = host->retry_after_ms;
        dispatch->failure = host->failure;
    }
    close_driver(dispatch);
}

bool dispatch_settle(struct dispatch *dispatch, uint64_t now) {
    struct driver_host *host = &dispatch->host;
    bool has_news = buffer_size(host->answered);
    host->must_restart |=
        settle_answers(dispatch, now) && dispatch->window.kind->ordering == ORDERING_STREAM;
    if (dispatch->refusals.failure.text[0]) {
        dispatch->failure = dispatch->refusals.failure;
        dispatch->refusals.failure.text[0] = '\0';
        uint64_t next_at = dispatch->refusals.check.next_at;
        dispatch->retry_ms =
            next_at > now ? (uint32_t)(next_at - now) : host->settings->max_backoff;
    }
    if (now >= deadline(dispatch))
        driver_fail(host, "no answer within %g s%s%s", host->settings->timeout / 1e3,
                    host->waiting_for.text[0] ? ": " : "", host->waiting_for.text);
    if (host->must_restart) {
        /* The refusal was the answer that a check waited for, so the check goes on. */
        struct device_queue *checked =
            dispatch->refusals.check.next ? dispatch->refusals.check.queue : NULL;
        close_driver(dispatch);
        dispatch->refusals.check.queue = checked;
    } else if (host->has_failed) {
        back_off(dispatch, now);
    }
    return has_news;
}

static int compare_numbers(const void *a, const void *b) {
    const struct delivery *one = *(struct delivery *const *)a,
                          *other = *(struct delivery *const *)b;
    return one->event.id.number < other->event.id.number ? -1 : 1;
}

static void add_to_draft(struct dispatch *dispatch, struct delivery *delivery) {
    delivery->is_chained = is_per_event(dispatch) && delivery->queue->in_flight;
    window_mark_sent(&dispatch->window, delivery);
    buffer_append(&dispatch->draft, slice_of(&delivery, sizeof(struct delivery *)));
}

static size_t size_in_batch(const struct delivery *delivery) {
    return MAX(delivery->json.size, delivery->event.data.size);
}

static struct sink_batch *send_draft(struct dispatch *dispatch, uint64_t now) {
    size_t count, size = 0;
    struct delivery **events = deliveries_in(dispatch->draft, &count);
    struct sink_batch *batch = memory_new(1, sizeof *batch + buffer_size(dispatch->draft));
    *batch = (struct sink_batch){count,
                                 !count,
                                 .host = &dispatch->host,
                                 .sent_at = now,
                                 .serial = ++dispatch->refusals.newest_sent,
                                 .unanswered = MAX(count, 1)};
    if (!is_per_event(dispatch))
        qsort(events, count, sizeof(struct delivery *), compare_numbers);
    for (size_t i = 0; i < count; i++) {
        batch->events[i] = events[i];
        events[i]->batch = batch;
        events[i]->place = (uint32_t)i;
        batch->is_suspect |= delivery_is_suspect(events[i]);
        size += size_in_batch(events[i]);
    }
    buffer_clear(dispatch->draft);
    list_append(&dispatch->batches, &batch->link);
    dispatch->batch_count++;
    dispatch->in_flight += count;
    /* Large events make a batch full long before its count says so. */
    bool lingers = !is_per_event(dispatch) && !batch->is_suspect && size < BATCH_BYTE_LIMIT / 4;
    dispatch->linger_until = lingers ? now + LINGER_MS : 0;
    if (!dispatch->driver)
        dispatch->driver = dispatch->window.kind->open(&dispatch->host);
    dispatch->window.kind->send(dispatch->driver, batch);
    return batch;
}

/* The most events of a batch that this one may be in. */
static size_t own_limit(const struct dispatch *dispatch, const struct delivery *delivery) {
    if (is_per_event(dispatch) || !delivery_is_suspect(delivery))
        return SIZE_MAX;
    return delivery->refusals ? 1 : delivery->batch_limit;
}

static bool may_chain(const struct dispatch *dispatch, const struct delivery *last) {
    const struct device_queue *queue = last->queue;
    return dispatch->host.takes_chains && !delivery_is_suspect(last) && !last->attempts &&
           queue->in_flight <= dispatch->chain_credit / CHAIN_COST && queue->next_unsent &&
           slice_equal(last->event.topic, queue->next_unsent->event.topic);
}

/* Small shares keep a batch near the order of the store, in which a database indexes it fastest. */
static size_t queue_share(const struct dispatch *dispatch, size_t limit) {
    const struct window *window = &dispatch->window;
    return window->kind->ordering == ORDERING_STREAM ? limit / MAX(window->queue_count, 1) : limit;
}

/* Short queues get the first half of the batch, and whatever the long ones leave. */
static void fill_draft(struct dispatch *dispatch, size_t limit) {
    struct window *window = &dispatch->window;
    size_t count = 0, size = 0, share = queue_share(dispatch, limit);
    bool is_short_turn = limit > 1 || dispatch->refusals.newest_sent % 2;
    struct device_queue *queue;
    while ((queue = window_first_ready(window, is_short_turn && count * 2 < limit))) {
        size_t before = count;
        for (struct delivery *it; (it = queue->next_unsent);) {
            size_t bytes = size_in_batch(it);
            if (count >= MIN(limit, own_limit(dispatch, it)) ||
                (count && size + bytes > BATCH_BYTE_LIMIT))
                break;
            limit = MIN(limit, own_limit(dispatch, it));
            add_to_draft(dispatch, it);
            count++, size += bytes;
            if (is_per_event(dispatch) ? !may_chain(dispatch, it)
                                       : count - before > share && !delivery_is_suspect(it))
                break;
        }
        if (count == before)
            return;
        window_offer(window, queue);
    }
}

/* Returns how many events the next batch may have. */
static size_t room(const struct dispatch *dispatch) {
    size_t limit = batch_limit(dispatch), allowance = MAX(dispatch->allowance, limit);
    size_t left = allowance > dispatch->in_flight ? allowance - dispatch->in_flight : 0;
    if (is_per_event(dispatch))
        return MIN(left, limit);
    return left >= limit && dispatch->batch_count < dispatch->host.settings->concurrency ? limit
                                                                                         : 0;
}

/* A steady trickle of events would otherwise cost a database a transaction for each few of them. */
uint64_t dispatch_rest_time(const struct dispatch *dispatch) {
    return dispatch->window.kind->ordering == ORDERING_STREAM ? dispatch->linger_until : 0;
}

/* While a batch is in flight, a further one waits a moment to fill up. */
static uint64_t send_time(const struct dispatch *dispatch) {
    const struct window *window = &dispatch->window;
    if ((list_empty(&window->ready_short) && list_empty(&window->ready_long)) || !room(dispatch))
        return CLOCK_NEVER;
    if (window->unsent >= batch_limit(dispatch))
        return 0;
    return dispatch->batch_count ? dispatch->linger_until : dispatch_rest_time(dispatch);
}

void dispatch_send(struct dispatch *dispatch, uint64_t now) {
    window_wake(&dispatch->window, now);
    if (now < dispatch->paused_until)
        return;
    struct delivery *checked;
    if (!dispatch->empty_batch && refusals_next_check(&dispatch->refusals, now, &checked)) {
        if (checked)
            add_to_draft(dispatch, checked);
        struct sink_batch *batch = send_draft(dispatch, now);
        dispatch->empty_batch = checked ? NULL : batch;
    }
    while (!dispatch->host.has_failed && now >= send_time(dispatch)) {
        fill_draft(dispatch, room(dispatch));
        send_draft(dispatch, now);
    }
}

uint64_t dispatch_next_time(struct dispatch *dispatch, uint64_t now) {
    const struct sink_batch *empty = dispatch->empty_batch;
    if (dispatch->host.has_failed || dispatch->host.must_restart ||
        buffer_size(dispatch->host.answered) || (empty && !empty->unanswered))
        return now;
    uint64_t check = refusals_next_time(&dispatch->refusals);
    uint64_t send = MIN(send_time(dispatch), dispatch->window.next_wake);
    /* What is due and has not been sent waits for an answer, or for the end of the pause. */
    uint64_t next = MIN(send > now ? send : CLOCK_NEVER, check > now ? check : CLOCK_NEVER);
    if (now < dispatch->paused_until)
        next = dispatch->paused_until;
    return MIN(next, deadline(dispatch));
}
