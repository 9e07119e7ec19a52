#include "script/queue.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "script/chunks.h"
#include "script/observe.h"
#include "script/pace.h"

/* Handlers of one connection that `order_by` lets wait at the same time. */
enum { SHARED_HOLD_LIMIT = 256 };

/* While buffers are tight, queues get this part of `input_watermark`. */
enum { TIGHT_SHARE = 64 };

struct queue *queue_open(struct session *session) {
    if (!session->queue) {
        session->queue = memory_resize(NULL, sizeof *session->queue);
        *session->queue = (struct queue){.session = session};
    }
    return session->queue;
}

static void drop_first(struct chain *parked) {
    metric_subtract(METRIC_PARKED_FRAMES, 1);
    metric_subtract(METRIC_PARKED_BYTES, message_first(parked)->size);
    message_drop_first(parked);
}

void queue_close(struct session *session) {
    struct queue *queue = session->queue;
    if (!queue)
        return;
    while (queue->parked.size)
        drop_first(&queue->parked);
    list_remove(&queue->ready);
    free(queue);
    session->queue = NULL;
}

static void close_if_empty(struct session *session) {
    const struct queue *queue = queue_of(session);
    if (!queue->parked.size && !list_linked(&queue->ready) && !queue->stream && !queue->logins &&
        !queue->holds && !queue->requests && !session->waits_for_rate)
        queue_close(session);
}

static bool is_open_to(const struct script *script, const struct session *session,
                       const struct message *message) {
    const struct queue *queue = queue_of(session);
    if (!queue->holds)
        return !session->congested;
    return !session->congested && !session->exclusive && queue->holds < SHARED_HOLD_LIMIT &&
           queue->held_bytes <= session_listener(script, session)->input_watermark &&
           (!message || message->kind == MESSAGE_FRAME);
}

static bool has_work(const struct script *script, const struct session *session) {
    const struct chain *parked = &queue_of(session)->parked;
    return (parked->size || session->reloaded) && !session->waits_for_rate &&
           is_open_to(script, session, session->reloaded ? NULL : message_first(parked));
}

static bool is_due(struct script *script, struct session *session, const struct message *message) {
    return message->kind != MESSAGE_FRAME || session->dropping || pace_admits(script, session);
}

static bool start(struct script *script, struct session *session, const struct message *message) {
    if (message->kind == MESSAGE_END)
        return job_start(script, session, JOB_CLOSE, message);
    if (message->kind == MESSAGE_RETIRE)
        return job_start(script, session, JOB_RETIRE, NULL);
    if (session->dropping)
        return false;
    if (message->flags & MESSAGE_UNMATCHED)
        return job_start(script, session, JOB_UNMATCHED, message);
    job_start(script, session, JOB_FRAME, message);
    script->unsampled++;
    uint32_t stamp = (uint32_t)(message->number >> 32);
    if (!stamp)
        return true;
    /* The wait for a rate is no sign of a full worker. */
    if (session_listener(script, session)->overload != OVERLOAD_PAUSE && !session->paced)
        script->job.arrived = stamp;
    if (stamp & 1) {
        script->job.read = stamp;
        observe_start(script);
    }
    return true;
}

static enum hold_back hold_back_for(const struct script *script, const struct session *session) {
    const struct listener_config *listener = session_listener(script, session);
    size_t queued = queue_of(session)->parked.size + chunks_held(session);
    /* A reply can only arrive if we read on past the frames before it. */
    if (queue_of(session)->requests)
        return queued > listener->max_input ? HOLD_BACK_QUEUE : HOLD_BACK_NONE;
    if (session->paced && !listener_has_datagrams(listener)) /* a pause would lose those */
        return HOLD_BACK_RATE;
    size_t limit = listener->input_watermark / (buffer_pressure() ? TIGHT_SHARE : 1);
    return queued > (session->paused ? limit / 2 : limit) ? HOLD_BACK_QUEUE : HOLD_BACK_NONE;
}

void queue_weigh(struct script *script, struct session *session) {
    uint8_t weight = weight_of(queue_of(session)->parked.size + chunks_footprint(session));
    if (weight != session->weight)
        session_post(script, session, (struct message){.kind = MESSAGE_HOLDING, .flags = weight});
    session->weight = weight;
}

void queue_review(struct script *script, struct session *session) {
    if (session->holding)
        chunks_review(script, session);
    session->paced = session->paced && queue_of(session)->parked.size;
    uint8_t paused = (uint8_t)hold_back_for(script, session);
    if (paused != session->paused)
        session_post(script, session, (struct message){.kind = MESSAGE_PAUSE, .flags = paused});
    session->paused = paused & 3U;
    queue_weigh(script, session);

    if (!list_linked(&queue_of(session)->ready) && has_work(script, session))
        list_append(&script->ready, &queue_open(session)->ready);
    close_if_empty(session);
}

static void park(struct script *script, struct session *session, const struct message *head,
                 struct slice payload) {
    message_push(&queue_open(session)->parked, head, payload);
    metric_add(METRIC_PARKED_FRAMES, 1);
    metric_add(METRIC_PARKED_BYTES, payload.size);
    queue_review(script, session);
}

void queue_evict(struct script *script, struct session *session) {
    session->muted = session->dropping = true;
    chunks_drop(session);
    struct chain *parked = &queue_open(session)->parked, kept = {0};
    for (const struct message *first; (first = message_first(parked));) {
        if (first->kind == MESSAGE_FRAME) {
            drop_first(parked);
        } else {
            message_push(&kept, first, message_payload(first));
            message_drop_first(parked);
        }
    }
    *parked = kept;
    pace_lift(script, session);
    queue_review(script, session);
}

bool queue_offer(struct script *script, struct session *session, const struct message *message) {
    const struct queue *queue = queue_of(session);
    if (message->kind == MESSAGE_FRAME && !queue->parked.size && !list_linked(&queue->ready) &&
        session != script->yielded && is_open_to(script, session, message) &&
        is_due(script, session, message))
        return start(script, session, message);
    if (session == script->yielded)
        script->yielded = NULL;
    park(script, session, message, message_payload(message));
    return false;
}

bool queue_take_ready(struct script *script) {
    while (!list_empty(&script->ready)) {
        struct queue *queue = CONTAINER_OF(script->ready.next, struct queue, ready);
        struct session *session = queue->session;
        if (!has_work(script, session)) {
            list_remove(&queue->ready);
            close_if_empty(session);
        } else if (session->reloaded) {
            session->reloaded = false;
            return job_start(script, session, JOB_RELOAD, NULL);
        } else if (!is_due(script, session, message_first(&queue->parked))) {
            queue_review(script, session);
        } else if (start(script, session, message_first(&queue->parked))) {
            script->lender = session;
            return true;
        } else {
            drop_first(&queue->parked);
        }
    }
    return false;
}

/* Only Lua's copy of a waiting job points to its frame, and a reset loses that. So the buffer has a
 * link before its content. */
static struct buffer *keep(struct script *script, const struct message *message) {
    struct slice whole = slice_of(message, sizeof *message + message->size);
    struct buffer *kept = buffer_acquire(sizeof(struct list) + whole.size);
    kept->start = kept->end = sizeof(struct list);
    list_append(&script->kept, (struct list *)kept->bytes);
    buffer_append(&kept, whole);
    return kept;
}

static void release_kept(struct buffer **kept) {
    if (*kept)
        list_remove((struct list *)(*kept)->bytes);
    buffer_release(kept);
}

void queue_release_kept(struct script *script) {
    while (!list_empty(&script->kept))
        release_kept(&(struct buffer *){CONTAINER_OF(script->kept.next, struct buffer, bytes)});
}

void queue_finish(struct script *script) {
    struct job *job = &script->job;
    if (script->lender) {
        drop_first(&script->lender->queue->parked);
        queue_review(script, script->lender);
        script->lender = NULL;
    }
    if (job->kind == JOB_FRAME && job->read)
        observe_end(script);
    if (job->kind == JOB_NONE || !(job->hold || job->is_login))
        return;
    struct session *session = session_at(script, job->slot);
    struct queue *queue = queue_open(session);
    if (job->is_login) {
        session_post(script, session, (struct message){.kind = MESSAGE_LOGIN_OVER});
        queue->logins -= queue->logins > 0;
    }
    if (job->hold) {
        release_kept(&job->kept);
        queue->holds--;
        queue->held_bytes -= job->size;
        session->exclusive = session->exclusive && job->hold != HOLD_EXCLUSIVE;
    }
    queue_review(script, session);
}

void queue_yield(struct script *script, struct session *session) {
    script->yielded = session;
    if (!session->open)
        return;
    struct queue *queue = queue_open(session);
    list_remove(&queue->ready);
    list_append(&script->ready, &queue->ready);
}

void script_hold(struct script *script, bool shared) {
    struct job *job = &script->job;
    if (job->hold || job->kind >= JOB_REPLY)
        return;
    struct session *session = session_at(script, job->slot);
    job->hold = shared ? HOLD_SHARED : HOLD_EXCLUSIVE;
    struct queue *queue = queue_open(session);
    queue->holds++;
    queue->held_bytes += job->size;
    session->exclusive = !shared;
    /* The message is gone after the wait, and a handler that fails then still leaves its frame. */
    if (job->kind == JOB_FRAME)
        job->kept = keep(script, script->message);
}

void script_requeue(struct script *script) {
    struct message head = *script->message;
    head.flags |= MESSAGE_UNMATCHED;
    park(script, session_at(script, script->job.slot), &head, message_payload(script->message));
}

void script_announce_reload(struct script *script, int listener) {
    for (uint32_t slot = 0; slot < script->sessions.capacity; slot++) {
        struct session *session = session_at(script, slot);
        if (session->open && session->listener == listener) {
            session->reloaded = true;
            queue_review(script, session);
        }
    }
}
