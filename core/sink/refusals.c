#include "sink/refusals.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "bus/record.h"
#include "bus/to_store.h"

/* If half of the servers behind a balancer are bad, 20 refusals in a row are one in a million. */
enum { TRIES_BEHIND_BALANCER = 20, TRIES = 3, TRY_PAUSE_MS = 50 };

enum { FIRST_CHECK_MS = 100, PASS_PAUSE_MS = 1000, UNWANTED_TOPIC_LIMIT = 1024 };

struct unwanted_topic {
    struct index_node node;
    uint8_t name[];
};

void refusals_init(struct refusals *refusals, struct window *window) {
    *refusals = (struct refusals){window, .oldest_doubt = UINT64_MAX};
    list_init(&refusals->doubted);
}

static void forget_topic(struct refusals *refusals, struct index_node *node) {
    index_remove(&refusals->unwanted, node);
    refusals->unwanted_count--;
    free(CONTAINER_OF(node, struct unwanted_topic, node));
}

void refusals_clear(struct refusals *refusals) {
    for (struct index_node *node; (node = index_from(&refusals->unwanted, slice_text("")));)
        forget_topic(refusals, node);
}

static void remember_topic(struct refusals *refusals, struct slice topic) {
    if (refusals->unwanted_count == UNWANTED_TOPIC_LIMIT || index_find(&refusals->unwanted, topic))
        return;
    struct unwanted_topic *known = memory_new(1, sizeof *known + topic.size);
    index_add(&refusals->unwanted, &known->node,
              slice_of(memcpy(known->name, topic.bytes, topic.size), topic.size));
    refusals->unwanted_count++;
}

static unsigned tries_needed(const struct refusals *refusals) {
    return refusals->window->kind->takes_empty_batch ? TRIES_BEHIND_BALANCER : TRIES;
}

static bool has_proof(const struct refusals *refusals, const struct delivery *delivery) {
    return delivery->is_retry || refusals->newest_confirmed > delivery->first_refusal;
}

void refusals_cancel_check(struct refusals *refusals) {
    refusals->check.queue = NULL;
    refusals->check.awaits_empty_batch = false;
}

static void release_proven(struct refusals *refusals) {
    refusals->oldest_doubt = UINT64_MAX;
    for (struct list *link = refusals->doubted.next; link != &refusals->doubted;) {
        struct device_queue *queue = CONTAINER_OF(link, struct device_queue, link);
        const struct delivery *first = window_first(queue);
        link = link->next;
        if (first && first->first_refusal > refusals->forgiven && !has_proof(refusals, first)) {
            refusals->oldest_doubt = MIN(refusals->oldest_doubt, first->first_refusal);
            continue;
        }
        if (queue == refusals->check.queue)
            refusals_cancel_check(refusals);
        window_release(refusals->window, queue);
    }
}

void refusals_take_confirmed(struct refusals *refusals, struct delivery *delivery) {
    struct index_node *topic = index_find(&refusals->unwanted, delivery->event.topic);
    if (topic)
        forget_topic(refusals, topic);
    refusals->newest_confirmed = MAX(refusals->newest_confirmed, delivery->batch->serial);
    refusals->failed_checks = refusals->failed_passes = 0;
    refusals->may_pass_at = 0;
    /* The receiver has changed its mind, so none of its refusals proves anything. */
    bool was_refused = delivery->refusals && delivery->first_refusal > refusals->forgiven;
    if (was_refused) {
        refusals->forgiven = refusals->newest_sent;
        refusals->is_consistent = false;
    }
    if (was_refused || refusals->newest_confirmed > refusals->oldest_doubt)
        release_proven(refusals);
    window_finish(refusals->window, delivery, delivery->is_retry);
}

static void set_aside(struct refusals *refusals, struct delivery *delivery, uint64_t now) {
    struct device_queue *queue = delivery->queue;
    bool is_unwanted = delivery->answer == ANSWER_UNWANTED;
    if (is_unwanted)
        remember_topic(refusals, delivery->event.topic);
    if (queue == refusals->check.queue)
        refusals_cancel_check(refusals);
    if (queue->is_held && delivery == window_first(queue))
        window_release(refusals->window, queue);
    /* Logins that nobody has ever asked for must not fill the room, and then block the devices. */
    struct slice topic = delivery->event.topic;
    bool may_skip = is_unwanted && !delivery->was_wanted &&
                    (slice_is(topic, "online") || slice_is(topic, "offline"));
    uint64_t limit = may_skip ? refusals->aside_limit / 2 : refusals->aside_limit;
    if (delivery->is_retry || refusals->aside_used + refusals->aside_reserved < limit) {
        if (!delivery->is_retry)
            delivery->reserved = (uint32_t)record_size(&delivery->event) + SET_ASIDE_ROW_COST;
        refusals->aside_reserved += delivery->reserved;
        window_finish(refusals->window, delivery, true);
    } else if (may_skip) {
        LOG_SAMPLED(
            "unwanted", LOG_WARN,
            "a session's event that never had a subscriber was skipped: no room to set it aside",
            log_text("sink", refusals->settings->block.name),
            log_slice("topic", delivery->event.topic));
        window_finish(refusals->window, delivery, false);
    } else {
        error_set(&refusals->failure,
                  "%s; there is no room to set more events aside, so retry or delete them%s",
                  delivery->cause, is_unwanted ? ", and list the wanted ones in \"topics\"" : "");
        window_delay(refusals->window, queue, now + refusals->settings->max_backoff);
        window_take_back(refusals->window, delivery);
    }
}

void refusals_take_room(struct refusals *refusals, const struct SINK_ASIDE_CHANGED *room) {
    refusals->aside_used = room->used;
    refusals->aside_limit = room->limit;
    /* A sink that has started again has forgotten what it reserved before. */
    refusals->aside_reserved -= MIN(refusals->aside_reserved, room->released);
}

static void fail_check(struct refusals *refusals, uint64_t now, const char *remark) {
    struct device_queue *queue = refusals->check.queue;
    error_set(&refusals->failure, "%s%s", window_first(queue)->cause, remark);
    if (refusals->check.passed) {
        refusals->failed_passes++;
        refusals->may_pass_at = now + PASS_PAUSE_MS;
    }
    refusals->last_check_at = now;
    refusals->check.next_at = now + backoff_ms(FIRST_CHECK_MS, refusals->settings->max_backoff,
                                               refusals->failed_checks++);
    window_hold(queue, &refusals->doubted); /* The next check takes another device. */
    refusals_cancel_check(refusals);
}

void refusals_take_dropped(struct refusals *refusals, struct delivery *delivery, uint64_t now) {
    /* Only a reload can have made a refused event one that needs no subscriber. */
    if (delivery->refusals) {
        refusals_take_confirmed(refusals, delivery);
        return;
    }
    if (delivery->queue == refusals->check.queue)
        fail_check(refusals, now, "");
    window_finish(refusals->window, delivery, delivery->is_retry);
}

/* Returns the event that may go in place of these refused ones, or NULL. If nobody subscribes to
 * an event, there is no point in trying another of its topic. */
static struct delivery *find_substitute(const struct delivery *const *refused, size_t count) {
    for (struct delivery *it = window_after(refused[count - 1]); it; it = window_after(it)) {
        size_t i = 0;
        while (i < count && !(refused[i]->answer == ANSWER_UNWANTED &&
                              slice_equal(refused[i]->event.topic, it->event.topic)))
            i++;
        if (i == count)
            return it->is_sent ? NULL : it;
    }
    return NULL;
}

static void continue_check(struct refusals *refusals, struct delivery *refused, uint64_t now) {
    bool is_first = !refusals->check.passed;
    refusals->check.next_at = now;
    if (refused->refusals < (is_first ? tries_needed(refusals) : TRIES)) {
        refusals->check.next = refused;
        refusals->check.next_at += is_first && !refusals->is_consistent ? TRY_PAUSE_MS : 0;
        return;
    }
    refusals->check.refused[refusals->check.passed] = refused;
    bool may_pass =
        refusals->check.passed + 1 < refusals->check.depth && now >= refusals->may_pass_at;
    refusals->check.next =
        may_pass ? find_substitute(refusals->check.refused, refusals->check.passed + 1) : NULL;
    if (refusals->check.next)
        refusals->check.passed++;
    else
        fail_check(refusals, now, "");
}

static void doubt(struct refusals *refusals, struct delivery *delivery, uint64_t now) {
    if (list_empty(&refusals->doubted))
        refusals->check.next_at = now + (refusals->is_consistent ? 0 : TRY_PAUSE_MS);
    refusals->oldest_doubt = MIN(refusals->oldest_doubt, delivery->first_refusal);
    window_hold(delivery->queue, &refusals->doubted);
}

void refusals_take_refused(struct refusals *refusals, struct delivery *delivery, uint64_t now) {
    struct device_queue *queue = delivery->queue;
    if (delivery->first_refusal <= refusals->forgiven) {
        /* The serial is taken past the batches in flight, which prove nothing about the present. */
        delivery->first_refusal = ++refusals->newest_sent;
        delivery->refusals = 0;
    }
    if (delivery->refusals < UINT8_MAX)
        delivery->refusals++;
    bool is_certain =
        delivery->answer == ANSWER_REJECTED ||
        (delivery->answer == ANSWER_UNWANTED &&
         (delivery->is_retry || index_find(&refusals->unwanted, delivery->event.topic)));
    bool is_proven = has_proof(refusals, delivery) && delivery->refusals >= tries_needed(refusals);
    if (is_certain || is_proven) {
        refusals->is_consistent |= is_proven;
        set_aside(refusals, delivery, now);
        return;
    }
    if (queue == refusals->check.queue)
        continue_check(refusals, delivery, now);
    else if (delivery == window_first(queue) && !has_proof(refusals, delivery))
        doubt(refusals, delivery, now);
    else if (!queue->is_held && !refusals->is_consistent)
        window_delay(refusals->window, queue, now + TRY_PAUSE_MS);
    window_take_back(refusals->window, delivery);
}

void refusals_take_empty_batch(struct refusals *refusals, bool is_confirmed, uint64_t now) {
    if (!refusals->check.awaits_empty_batch)
        return;
    refusals->check.awaits_empty_batch = false;
    if (!is_confirmed)
        fail_check(refusals, now, ", even to a batch with no events");
}

/* Passing refused events puts their order at risk if the receiver is mended at that moment. So the
 * first checks go further each time, and later ones seldom go far. */
static size_t check_depth(unsigned failed_passes) {
    unsigned shift = failed_passes < 3 ? 2 * failed_passes + 2
                                       : (unsigned)__builtin_ctz(failed_passes - 2) * 2 + 1;
    return shift < 10 ? 1U << shift : CHECK_DEPTH_LIMIT;
}

/* Prefers a device that has an event to send in place of its refused one. */
static struct device_queue *choose_queue(struct refusals *refusals) {
    struct device_queue *chosen = NULL;
    for (struct list *link = refusals->doubted.next; link != &refusals->doubted;
         link = link->next) {
        struct device_queue *queue = CONTAINER_OF(link, struct device_queue, link);
        const struct delivery *first = window_first(queue);
        if (!queue->in_flight && find_substitute(&first, 1))
            return queue;
        if (!queue->in_flight && !chosen)
            chosen = queue;
    }
    return chosen;
}

bool refusals_next_check(struct refusals *refusals, uint64_t now, struct delivery **delivery) {
    if (now < refusals_next_time(refusals))
        return false;
    if (!refusals->check.queue) {
        if (!(refusals->check.queue = choose_queue(refusals)))
            return false;
        refusals->check.next = window_first(refusals->check.queue);
        refusals->check.passed = 0;
        refusals->check.depth = check_depth(refusals->failed_passes);
        refusals->check.needs_empty_batch = refusals->window->kind->takes_empty_batch;
    } else if (refusals->check.needs_empty_batch) {
        refusals->check.needs_empty_batch = false;
        refusals->check.awaits_empty_batch = true;
        *delivery = NULL;
        return true;
    }
    *delivery = refusals->check.next;
    refusals->check.next = NULL;
    return true;
}

uint64_t refusals_next_time(const struct refusals *refusals) {
    bool awaits_answer =
        refusals->check.queue && (!refusals->check.next || refusals->check.awaits_empty_batch);
    return list_empty(&refusals->doubted) || awaits_answer ? CLOCK_NEVER : refusals->check.next_at;
}

void refusals_notice_events(struct refusals *refusals) {
    uint64_t earliest = MAX(refusals->last_check_at + PASS_PAUSE_MS, refusals->may_pass_at);
    if (!refusals->check.queue)
        refusals->check.next_at = MIN(refusals->check.next_at, earliest);
}
