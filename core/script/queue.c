#include "script/queue.h"

#include "base/memory.h"
#include "base/metrics.h"
#include "script/chunks.h"
#include "script/observe.h"
#include "script/pace.h"

/* Handlers of one connection that `order_by` lets wait at the same time. */
enum { SHARED_HOLD_LIMIT = 256 };

/* While buffers are tight, queues get this part of `input_watermark`. */
enum { TIGHT_SHARE = 64 };

static bool is_open_to(const struct script *script, const struct session *session,
                       const struct message *message) {
    if (!session->holds)
        return !session->congested;
    return !session->congested && !session->exclusive && session->holds < SHARED_HOLD_LIMIT &&
           session->held_bytes <= session_listener(script, session)->input_watermark &&
           (!message || message->kind == MESSAGE_FRAME);
}

static bool has_work(const struct script *script, const struct session *session) {
    return (session->parked.size || session->reloaded) && !session->waits_for_rate &&
           is_open_to(script, session, session->reloaded ? NULL : message_first(&session->parked));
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
    size_t queued = session->parked.size + chunks_held(session);
    /* A reply can only arrive if we read on past the frames before it. */
    if (session->requests)
        return queued > listener->max_input ? HOLD_BACK_QUEUE : HOLD_BACK_NONE;
    if (session->paced && !listener_has_datagrams(listener)) /* a pause would lose those */
        return HOLD_BACK_RATE;
    size_t limit = listener->input_watermark / (buffer_pressure() ? TIGHT_SHARE : 1);
    return queued > (session->paused ? limit / 2 : limit) ? HOLD_BACK_QUEUE : HOLD_BACK_NONE;
}

void queue_weigh(struct script *script, struct session *session) {
    uint8_t weight = weight_of(session->parked.size + chunks_footprint(session));
    if (weight != session->weight)
        session_post(script, session, (struct message){.kind = MESSAGE_HOLDING, .flags = weight});
    session->weight = weight;
}

void queue_review(struct script *script, struct session *session) {
    if (session->holding)
        chunks_review(script, session);
    session->paced = session->paced && session->parked.size;
    uint8_t paused = (uint8_t)hold_back_for(script, session);
    if (paused != session->paused)
        session_post(script, session, (struct message){.kind = MESSAGE_PAUSE, .flags = paused});
    session->paused = paused & 3U;
    queue_weigh(script, session);

    if (!list_linked(&session->ready) && has_work(script, session))
        list_append(&script->ready, &session->ready);
}

static void park(struct script *script, struct session *session, const struct message *head,
                 struct slice payload) {
    message_push(&session->parked, head, payload);
    metric_add(METRIC_PARKED_FRAMES, 1);
    metric_add(METRIC_PARKED_BYTES, payload.size);
    queue_review(script, session);
}

void queue_drop_first(struct session *session) {
    metric_subtract(METRIC_PARKED_FRAMES, 1);
    metric_subtract(METRIC_PARKED_BYTES, message_first(&session->parked)->size);
    message_drop_first(&session->parked);
}

void queue_evict(struct script *script, struct session *session) {
    session->muted = session->dropping = true;
    chunks_drop(session);
    struct chain kept = {0};
    for (const struct message *first; (first = message_first(&session->parked));) {
        if (first->kind == MESSAGE_FRAME) {
            queue_drop_first(session);
        } else {
            message_push(&kept, first, message_payload(first));
            message_drop_first(&session->parked);
        }
    }
    session->parked = kept;
    pace_lift(script, session);
    queue_review(script, session);
}

bool queue_offer(struct script *script, struct session *session, const struct message *message) {
    if (message->kind == MESSAGE_FRAME && !session->parked.size && !list_linked(&session->ready) &&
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
        struct session *session = CONTAINER_OF(script->ready.next, struct session, ready);
        if (!has_work(script, session)) {
            list_remove(&session->ready);
        } else if (session->reloaded) {
            session->reloaded = false;
            return job_start(script, session, JOB_RELOAD, NULL);
        } else if (!is_due(script, session, message_first(&session->parked))) {
            queue_review(script, session);
        } else if (start(script, session, message_first(&session->parked))) {
            script->lender = session;
            return true;
        } else {
            queue_drop_first(session);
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
        queue_drop_first(script->lender);
        queue_review(script, script->lender);
        script->lender = NULL;
    }
    if (job->kind == JOB_FRAME && job->read)
        observe_end(script);
    if (job->kind == JOB_NONE || !(job->hold || job->is_login))
        return;
    struct session *session = session_at(script, job->slot);
    if (job->is_login) {
        session_post(script, session, (struct message){.kind = MESSAGE_LOGIN_OVER});
        session->logins -= session->logins > 0;
    }
    if (job->hold) {
        release_kept(&job->kept);
        session->holds--;
        session->held_bytes -= job->size;
        session->exclusive = session->exclusive && job->hold != HOLD_EXCLUSIVE;
    }
    queue_review(script, session);
}

void queue_yield(struct script *script, struct session *session) {
    script->yielded = session;
    list_remove(&session->ready);
    if (session->open)
        list_append(&script->ready, &session->ready);
}

void script_hold(struct script *script, bool shared) {
    struct job *job = &script->job;
    if (job->hold || job->kind >= JOB_REPLY)
        return;
    struct session *session = session_at(script, job->slot);
    job->hold = shared ? HOLD_SHARED : HOLD_EXCLUSIVE;
    session->holds++;
    session->held_bytes += job->size;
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
