/* A sink's thread: it reads pages from the store, lets dispatch.h deliver them, and tells the
 * store, the metrics and the log how far it has come. */
#include "sink/sink.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_sink.h"
#include "bus/to_store.h"
#include "bus/upgrade.h"
#include "io/loop.h"
#include "sink/dispatch.h"
#include "sink/read_ahead.h"

enum { HEAD_PAGE = 4096, CATCH_UP_PAGE = 2048, RETRY_PAGE = 512 };
enum { READ_WAIT_MS = 60000, READ_PAUSE_MS = 1000, READ_LEAD_MS = 5, DRAIN_MS = 1000 };
enum { CONFIRM_PAUSE_MS = 20, SAVE_PAUSE_MS = 1000 };

/* A page that was asked for. Answers with another ticket are out of date. */
struct page_read {
    uint64_t ticket; /* 0 if there is none */
    uint64_t after, paused_until;
};

struct sink {
    struct loop loop;
    struct bus *bus;
    struct inbox inbox;
    unsigned id;
    const struct config *config;
    const struct config *fresh; /* It takes over once no batch is in flight. */

    struct dispatch dispatch;
    struct read_ahead reads;
    bool is_started; /* The store has said where to start. */
    bool has_notes;  /* The store has given those of this kind of driver. */
    uint64_t last_ticket;
    struct page_read head, tail, catch_up, retries;
    struct page_read rewind; /* the call that a driver has asked for */
    bool is_at_end, has_retries;

    bool has_progress, has_unsaved; /* since the last STORE_CONFIRM, and the last with progress */
    uint64_t next_confirm_at, next_save_at;
    unsigned failures; /* in a row */

    uint64_t drain_until; /* 0 unless a DRAIN is to be reported */
    bool is_drained;
    bool is_upgrading; /* No batch is sent, so that the new process repeats none. */
};

static const char *name_of(const struct sink *sink) {
    return sink->config->sinks[sink->id].block.name;
}

static void tell_store(struct sink *sink, struct outgoing message, struct slice bytes) {
    bus_send_now(sink->bus, BUS_STORE, NO_HANDLE, message, bytes);
}

static void ask(struct sink *sink, struct page_read *read, struct event_query query) {
    query.sink = (int)sink->id;
    query.by_number = true;
    *read = (struct page_read){++sink->last_ticket, query.after.number};
    const struct caller caller = {bus_sink(sink->bus, sink->id), read->ticket};
    tell_store(sink, MESSAGE(STORE_READ_EVENTS, caller, query), NO_BYTES);
}

static bool is_idle(const struct sink *sink, const struct page_read *read) {
    return !read->ticket && sink->loop.now >= read->paused_until;
}

static void ask_for_events(struct sink *sink) {
    struct read_ahead *reads = &sink->reads;
    if (is_idle(sink, &sink->head) && read_ahead_head_has_room(reads) &&
        !(sink->drain_until && sink->is_at_end))
        ask(sink, &sink->head,
            (struct event_query){.after.number = reads->head,
                                 .limit = HEAD_PAGE,
                                 .wait_ms = sink->drain_until ? 0 : READ_WAIT_MS});
    if (is_idle(sink, &sink->tail) && reads->tail.waiting && !sink->drain_until)
        ask(sink, &sink->tail,
            (struct event_query){
                .after.number = reads->tail.position, .limit = HEAD_PAGE, .wait_ms = READ_WAIT_MS});
    uint64_t first;
    if (is_idle(sink, &sink->catch_up) && (first = read_ahead_plan_catch_up(reads, sink->loop.now)))
        ask(sink, &sink->catch_up,
            (struct event_query){.after.number = first - 1, .limit = CATCH_UP_PAGE});
    if (is_idle(sink, &sink->retries) && sink->has_retries && !reads->window->retry_count) {
        sink->has_retries = false;
        ask(sink, &sink->retries,
            (struct event_query){.set_aside = true, .only_retries = true, .limit = RETRY_PAGE});
    }
}

static void ask_for_rewind(struct sink *sink) {
    sink->rewind.ticket = ++sink->last_ticket;
    const struct caller caller = {bus_sink(sink->bus, sink->id), sink->rewind.ticket};
    tell_store(
        sink,
        MESSAGE(STORE_REWIND_SINK, caller, sink->id, .since = sink->dispatch.host.rewind_since),
        NO_BYTES);
}

static void take_rewind_outcome(struct sink *sink, enum outcome outcome) {
    sink->rewind = (struct page_read){0};
    if (outcome == OUTCOME_OK)
        sink->dispatch.host.rewind_since = 0;
    else
        sink->rewind.paused_until = sink->loop.now + READ_PAUSE_MS;
}

static void take_page(struct sink *sink, const struct PAGE_ANSWER *answer, struct slice events) {
    const struct event_page *page = &answer->page;
    struct page_read *read = answer->ticket == sink->head.ticket       ? &sink->head
                             : answer->ticket == sink->tail.ticket     ? &sink->tail
                             : answer->ticket == sink->catch_up.ticket ? &sink->catch_up
                                                                       : &sink->retries;
    if (answer->ticket != read->ticket)
        return;
    read->ticket = 0;
    /* A trimmed page is empty, and ends where the events that a full store has dropped end. */
    bool has_failed = page->result != PAGE_OK && page->result != PAGE_TRIMMED;
    if (read == &sink->retries)
        sink->has_retries |= page->count || has_failed;
    if (has_failed) { /* The store has logged why. */
        read->paused_until = sink->loop.now + READ_PAUSE_MS;
        return;
    }
    if (read == &sink->head) {
        read_ahead_take_head(&sink->reads, events, page->next.number, page->newest.number);
        sink->is_at_end = sink->reads.head == page->newest.number;
        /* One read just before the next batch costs less than one for each commit. */
        if (sink->is_at_end)
            read->paused_until =
                MAX(dispatch_rest_time(&sink->dispatch), READ_LEAD_MS) - READ_LEAD_MS;
    } else if (read == &sink->tail) {
        if (!read_ahead_take_tail(&sink->reads, events, page->next.number))
            return;
    } else if (read == &sink->catch_up) {
        read_ahead_take_catch_up(&sink->reads, events, read->after + 1, page->next.number);
    } else {
        read_ahead_take_retries(&sink->reads, events);
    }
    if (page->count)
        refusals_notice_events(&sink->dispatch.refusals);
    sink->has_progress = true;
}

/* These must reach the store before the STORE_CONFIRM that passes their events. */
static void report_finished(struct sink *sink) {
    for (struct list *link; (link = list_shift(&sink->dispatch.window.finished));) {
        struct delivery *it = CONTAINER_OF(link, struct delivery, link);
        uint64_t number = it->event.id.number;
        if (it->answer == ANSWER_CONFIRMED || it->answer == ANSWER_DROPPED)
            tell_store(sink, MESSAGE(STORE_RETRY_DELIVERED, sink->id, number), NO_BYTES);
        else
            tell_store(sink,
                       MESSAGE(STORE_SET_ASIDE, sink->id, number, it->is_retry,
                               it->answer == ANSWER_UNWANTED, it->reserved),
                       slice_text(it->cause));
        window_free_delivery(it);
    }
}

/* Notes that have caused a rewind are saved only after it, so that a crash cannot lose it. */
static void save_notes(struct sink *sink) {
    struct driver_host *host = &sink->dispatch.host;
    if (!host->has_new_notes || host->rewind_since)
        return;
    host->has_new_notes = false;
    tell_store(sink, MESSAGE(STORE_SINK_NOTES, sink->id),
               slice_of(host->notes, sink->dispatch.window.kind->notes_size));
}

static void confirm(struct sink *sink, bool saves) {
    save_notes(sink);
    struct read_ahead *reads = &sink->reads;
    uint64_t confirmed = read_ahead_confirmed(reads);
    uint64_t done_ahead = read_ahead_done_after(reads, confirmed);
    struct buffer *progress = NULL;
    if (saves && done_ahead) {
        read_ahead_save(reads, &progress);
        sink->next_save_at = sink->loop.now + SAVE_PAUSE_MS;
    }
    tell_store(sink, MESSAGE(STORE_CONFIRM, sink->id, confirmed, done_ahead, reads->rewinds),
               buffer_slice(progress));
    buffer_release(&progress);
    sink->has_progress = false;
    sink->has_unsaved = done_ahead && !saves;
    sink->next_confirm_at = sink->loop.now + CONFIRM_PAUSE_MS;
}

static uint64_t confirm_time(const struct sink *sink) {
    if (sink->has_progress)
        return sink->dispatch.window.queue_count ? sink->next_confirm_at : 0;
    return sink->has_unsaved ? sink->next_save_at : CLOCK_NEVER;
}

static void report_health(struct sink *sink) {
    struct dispatch *dispatch = &sink->dispatch;
    const struct window *window = &dispatch->window;
    metric_add(METRIC_SINK_DELIVERED + sink->id, dispatch->delivered);
    bool holds_devices = !list_empty(&window->delayed) || !list_empty(&dispatch->refusals.doubted);
    if (dispatch->failure.text[0]) {
        metric_add(METRIC_SINK_FAILURES + sink->id, 1);
        char key[32];
        snprintf(key, sizeof key, "sink %u", sink->id);
        sink->failures++;
        LOG_SAMPLED(key, LOG_WARN, "a sink failed; its events are kept",
                    log_text("sink", name_of(sink)), log_text("error", dispatch->failure.text),
                    log_number("failures", sink->failures),
                    log_number("retry_ms", dispatch->retry_ms));
        tell_store(sink, MESSAGE(STORE_SINK_ERROR, sink->id), slice_text(dispatch->failure.text));
    } else if (sink->failures && !holds_devices &&
               (dispatch->delivered || (sink->is_at_end && !window->queue_count))) {
        LOG(LOG_INFO, "a sink works again", log_text("sink", name_of(sink)));
        tell_store(sink, MESSAGE(STORE_SINK_ERROR, sink->id), NO_BYTES);
        sink->failures = 0;
    }
    dispatch->delivered = 0;
    dispatch->failure.text[0] = '\0';
}

static void forget_events(struct sink *sink) {
    dispatch_clear(&sink->dispatch);
    read_ahead_release(&sink->reads);
    sink->head = sink->tail = sink->catch_up = sink->retries = (struct page_read){0};
    sink->is_started = sink->is_at_end = sink->has_progress = sink->has_unsaved = false;
}

static void start(struct sink *sink, const struct SINK_START *from, struct slice progress) {
    if (!sink->config || sink->is_drained)
        return;
    forget_events(sink);
    /* Notes of another size are from another kind of driver. */
    struct slice notes = slice_take(&progress, from->notes_size);
    if (!sink->has_notes && notes.size && notes.size == sink->dispatch.window.kind->notes_size)
        memcpy(sink->dispatch.host.notes, notes.bytes, notes.size);
    sink->has_notes = true;
    read_ahead_init(&sink->reads, &sink->dispatch.window, from->confirmed, progress);
    sink->reads.rewinds = from->rewinds;
    sink->reads.rewound_until = from->rewound_until;
    sink->is_started = sink->has_retries = true;
}

/* A new driver also reads the certificates anew. */
static void take_fresh_config(struct sink *sink) {
    const struct config *old = sink->config;
    const struct sink_config *settings = &sink->fresh->sinks[sink->id];
    bool reads_anew = !old || strcmp(old->sinks[sink->id].kind, settings->kind) != 0 ||
                      !sink_config_same_filter(&old->sinks[sink->id], settings);
    if (reads_anew) {
        if (sink->is_started)
            confirm(sink, true);
        forget_events(sink);
        tell_store(sink, MESSAGE(STORE_OPEN_SINK, sink->id), NO_BYTES);
    }
    sink->has_notes &= driver_kind_of(settings) == sink->dispatch.window.kind;
    dispatch_configure(&sink->dispatch, sink->fresh, settings, driver_kind_of(settings));
    sink->config = sink->fresh;
    sink->fresh = NULL;
    config_release(old);
}

static void begin_drain(struct sink *sink) {
    struct dispatch *dispatch = &sink->dispatch;
    sink->drain_until = sink->loop.now + DRAIN_MS;
    /* One more attempt, unless the receiver has asked for a longer wait. */
    if (!dispatch->has_retry_after)
        dispatch->paused_until = 0;
    /* Only a page that is asked for from now on can show that nothing is left. */
    sink->head = (struct page_read){0};
    dispatch->linger_until = 0;
    sink->is_at_end = false;
}

static void watch_drain(struct sink *sink) {
    bool has_caught_up = sink->is_at_end && !sink->dispatch.window.queue_count;
    uint64_t now = sink->loop.now;
    if (!has_caught_up && now >= sink->dispatch.paused_until && now < sink->drain_until)
        return;
    if (!has_caught_up && sink->config)
        LOG(LOG_INFO, "a sink is behind, and will go on after the next start",
            log_text("sink", name_of(sink)));
    if (sink->is_started)
        confirm(sink, true);
    sink->drain_until = 0;
    sink->is_drained = true;
    bus_report(sink->bus, NULL);
}

static void upgrade(struct sink *sink, const struct ORDER_UPGRADE *order) {
    sink->is_upgrading = order->step != UPGRADE_RESUME;
    if (order->step == UPGRADE_SAVE && sink->is_started)
        confirm(sink, true);
    upgrade_send_report(sink->bus, order, &(struct upgrade_report){sink->dispatch.batch_count > 0});
}

static void receive(struct sink *sink, const struct message *message) {
    switch (message->kind) {
    case PAGE_ANSWER:
        take_page(sink, FIELDS(message, PAGE_ANSWER), BYTES(message, PAGE_ANSWER));
        break;
    case CALL_OUTCOME:
        take_rewind_outcome(sink, FIELDS(message, CALL_OUTCOME)->outcome);
        break;
    case SINK_START:
        start(sink, FIELDS(message, SINK_START), BYTES(message, SINK_START));
        break;
    case SINK_ASIDE_CHANGED:
        refusals_take_room(&sink->dispatch.refusals, FIELDS(message, SINK_ASIDE_CHANGED));
        sink->has_retries |= FIELDS(message, SINK_ASIDE_CHANGED)->has_retries;
        break;
    case ORDER_COMMIT:
        config_release(sink->fresh);
        sink->fresh = config_hold(FIELDS(message, ORDER_COMMIT)->config);
        bus_report(sink->bus, NULL);
        break;
    case ORDER_DRAIN:
        begin_drain(sink);
        break;
    case ORDER_UPGRADE:
        upgrade(sink, FIELDS(message, ORDER_UPGRADE));
        break;
    case ORDER_STOP:
        forget_events(sink);
        sink->is_drained = true;
        loop_stop(&sink->loop);
        bus_report(sink->bus, NULL);
        break;
    }
}

static uint64_t sooner(const struct sink *sink, uint64_t next, uint64_t time) {
    return time > sink->loop.now && time < next ? time : next;
}

static uint64_t next_turn(struct sink *sink) {
    if (sink->is_upgrading)
        return CLOCK_NEVER;
    uint64_t next = MIN(dispatch_next_time(&sink->dispatch, sink->loop.now), confirm_time(sink));
    if (next <= sink->loop.now)
        return LOOP_AGAIN;
    next = sooner(sink, next, sink->head.paused_until);
    next = sooner(sink, next, sink->tail.paused_until);
    next = sooner(sink, next, sink->catch_up.paused_until);
    next = sooner(sink, next, sink->retries.paused_until);
    next = sooner(sink, next, sink->rewind.paused_until);
    if (sink->reads.has_postponed)
        next = sooner(sink, next, sink->reads.next_share_at);
    return sooner(sink, next, sink->drain_until);
}

static uint64_t turn(struct loop *loop) {
    struct sink *sink = CONTAINER_OF(loop, struct sink, loop);
    /* Answers come first, because a message may empty the window. */
    if (sink->is_started && !sink->is_drained) {
        sink->has_progress |= dispatch_settle(&sink->dispatch, loop->now);
        report_finished(sink);
        report_health(sink);
    }
    for (const struct message *message; (message = inbox_next(&sink->inbox));)
        receive(sink, message);
    if (sink->fresh && !sink->dispatch.batch_count && !sink->is_drained)
        take_fresh_config(sink);
    if (sink->drain_until)
        watch_drain(sink);
    if (!sink->is_started || sink->is_drained)
        return sooner(sink, CLOCK_NEVER, sink->drain_until);
    if (loop->now >= confirm_time(sink))
        confirm(sink, loop->now >= sink->next_save_at);
    ask_for_events(sink);
    if (sink->dispatch.host.rewind_since && is_idle(sink, &sink->rewind))
        ask_for_rewind(sink);
    if (!sink->fresh && !sink->dispatch.host.rewind_since && !sink->is_upgrading)
        dispatch_send(&sink->dispatch, loop->now);
    return next_turn(sink);
}

struct sink *sink_start(struct bus *bus, unsigned id, struct error *error) {
    struct sink *sink = memory_new(1, sizeof *sink);
    sink->bus = bus;
    sink->id = id;
    sink->inbox.channel = &bus->channels[bus_sink(bus, id)];
    loop_init(&sink->loop, sink->inbox.channel, turn);
    dispatch_init(&sink->dispatch, sink->loop.ev);
    char name[16];
    snprintf(name, sizeof name, "sink-%u", id);
    if (loop_try_start(&sink->loop, name, error))
        return sink;
    sink_free(sink);
    return NULL;
}

void sink_join(struct sink *sink) {
    if (sink)
        loop_join(&sink->loop);
}

void sink_free(struct sink *sink) {
    if (!sink)
        return;
    /* A later sink may get this inbox. */
    channel_take(sink->inbox.channel, &sink->inbox.backlog);
    chain_clear(&sink->inbox.backlog);
    loop_close(&sink->loop);
    free(sink->dispatch.host.notes);
    config_release(sink->config);
    config_release(sink->fresh);
    free(sink);
}
