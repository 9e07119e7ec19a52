#include "script/waiting.h"

/* A class may hold as much as is free, halved this many times. Large frames stop before small ones,
 * so that uploads hold up neither reports nor ordinary logins. */
static const unsigned HALVINGS[WORK_CLASSES] = {
    [WORK_SMALL] = 0, [WORK_LARGE] = 1, [WORK_SMALL_STRANGER] = 3, [WORK_LARGE_STRANGER] = 4};

/* This part of `worker_memory` always counts as free, so that a heap which is full of the scripts'
 * own data does not stop all work. */
enum { LEAST_FREE_SHARE = 16 };

/* Strangers may take the first of these parts of `max_waiting`. The second is kept for work that
 * cannot be put off, such as `on_idle`. */
enum { STRANGER_SHARE = 4, RESERVE_SHARE = 8 };

static struct waiters *waiters_of(struct script *script) {
    return script->job.is_stranger ? &script->strangers : &script->devices;
}

void waiting_end(struct script *script) {
    struct waiters *waiters = waiters_of(script);
    waiters->count--;
    waiters->bytes -= script->job.held;
}

void waiting_begin(struct script *script) {
    struct job *job = &script->job;
    if (job->held)
        waiting_end(script);
    uint64_t held = 1 + waiting_growth(script) + job->size;
    job->held = held > job->held ? held : job->held;
    job->is_stranger =
        job->kind < JOB_REPLY &&
        waiting_is_stranger(script, conn_at(script, job->slot), job->kind == JOB_CONNECT);
    struct waiters *waiters = waiters_of(script);
    waiters->count++;
    waiters->bytes += job->held;
}

bool waiting_has_room(const struct script *script, enum work_class work) {
    const struct gateway_config *gateway = &script->config->gateway;
    bool is_stranger = work >= WORK_SMALL_STRANGER;
    const struct waiters *waiters = is_stranger ? &script->strangers : &script->devices;
    uint32_t most = gateway->max_waiting;
    if (script->devices.count + script->strangers.count >= most - most / RESERVE_SHARE ||
        (is_stranger && waiters->count > most / STRANGER_SHARE))
        return false;
    uint64_t limit = gateway->worker_memory, used = script->vm->guard.heap.used;
    uint64_t least = limit / LEAST_FREE_SHARE, unused = used < limit - least ? limit - used : least;
    /* The estimate may count garbage that is long gone, but nobody holds more than the heap. */
    uint64_t held = waiters->bytes < used ? waiters->bytes : used;
    return held <= unused >> HALVINGS[work];
}

bool script_has_room(struct script *script) {
    return waiting_has_room(script, WORK_SMALL);
}

bool script_has_allocated_much(struct script *script) {
    enum { MUCH = 4096 };
    return waiting_growth(script) > MUCH || script->job.held > MUCH;
}

void script_ignore_growth(struct script *script) {
    script->heap_mark = (int64_t)script->vm->guard.heap.used;
}
