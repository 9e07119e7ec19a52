/* Events, from a script's side. */
#include "script/events.h"

#include "base/metrics.h"
#include "bus/record.h"
#include "bus/to_store.h"
#include "protocol/protocol.h"
#include "script/events_ffi.h"
#include "script/pace.h"
#include "wire/json.h"

/* A connection that emits is slowed down once 1/SLOW_DOWN_SHARE of the limit for `emit` is queued.
 * It then waits a millisecond for every BYTES_PER_MS, and longer as the queue grows. */
enum { SLOW_DOWN_SHARE = 32, BYTES_PER_MS = 4096 };

const char *script_draft_event(struct script *script, bool first, unsigned listener,
                               const char *tenant, size_t tenant_size, const char *device,
                               size_t device_size, const char *topic, size_t topic_size) {
    struct slice data = buffer_slice(script->vm->packed);
    /* Backends read JSON, so nothing is acknowledged that they could not be given. */
    const char *fault = json_fault(&script->vm->tape, data);
    if (fault)
        return fault;
    if (first)
        buffer_clear(script->draft);
    struct event event = {.device = slice_of(device, device_size),
                          .listener = slice_text(script->config->listeners[listener].block.name),
                          .tenant = slice_of(tenant, tenant_size),
                          .topic = slice_of(topic, topic_size),
                          .data = data};
    record_append(&script->draft, &event);
    bool fits = message_span(buffer_size(script->draft)) <= script->config->store.max_queue;
    return fits ? NULL : store_quota_explain(QUOTA_TOO_LARGE);
}

void script_set_draft(struct script *script, const char *records, size_t size) {
    buffer_clear(script->draft);
    buffer_append(&script->draft, slice_of(records, size));
}

void script_use_reserve(struct script *script) {
    script->uses_reserve = true;
}

bool script_was_too_large(struct script *script) {
    return script->was_too_large;
}

const char *events_admit(struct script *script, enum quota_use use, struct slice device,
                         size_t size) {
    enum quota_verdict verdict = store_quota_admit(
        script->host->bus->store_quota, script->uses_reserve ? QUOTA_LAST_TRY : use, device, size);
    script->uses_reserve = false;
    if (verdict == QUOTA_OK)
        return NULL;
    /* The reserve and the empty tables may take up to half of a small store. */
    script->was_too_large = verdict == QUOTA_TOO_LARGE || size > script->config->store.max_size / 2;
    metric_add(METRIC_STORE_REFUSALS, 1);
    return store_quota_explain(verdict);
}

static const char *send_draft(struct script *script, struct outgoing message) {
    struct event first = {0};
    struct slice records = buffer_slice(script->draft);
    record_take(&records, &first);
    enum quota_use use = message.kind == STORE_PUBLISH ? QUOTA_AWAITED : QUOTA_EMITTED;
    const char *refusal =
        events_admit(script, use, first.device, message.fields.size + buffer_size(script->draft));
    if (!refusal)
        script_post(script, BUS_STORE, message, buffer_slice(script->draft));
    return refusal;
}

const char *script_publish(struct script *script, uint32_t ticket) {
    script->host->published++;
    return send_draft(script, MESSAGE(STORE_PUBLISH, {script->host->address, ticket}));
}

/* Whoever completes a millisecond's worth of bytes waits for it. Connections therefore wait in
 * proportion to what they emit, and none needs a counter of its own. */
static void slow_down_emitter(struct script *script) {
    const struct store_quota *quota = script->host->bus->store_quota;
    uint64_t severity = quota->unawaited / (quota->emit_limit / SLOW_DOWN_SHARE);
    script->emit_debt += severity * message_span(buffer_size(script->draft));
    if (script->emit_debt < BYTES_PER_MS)
        return;
    pace_delay(script, conn_at(script, script->job.slot), script->emit_debt / BYTES_PER_MS);
    script->emit_debt %= BYTES_PER_MS;
}

const char *script_emit(struct script *script, bool is_error) {
    const char *refusal =
        send_draft(script, MESSAGE_WITHOUT_FIELDS(is_error ? STORE_EMIT_ERROR : STORE_EMIT));
    if (!refusal)
        slow_down_emitter(script);
    return refusal;
}

bool script_emit_should_wait(struct script *script) {
    const struct store_quota *quota = script->host->bus->store_quota;
    return quota->unawaited + message_span(buffer_size(script->draft)) > quota->emit_limit;
}

int script_store_state(struct script *script, const char *device, size_t device_size) {
    struct store_quota *quota = script->host->bus->store_quota;
    if (store_quota_refuses(quota, slice_of(device, device_size)))
        return STORE_STATE_REFUSING;
    return quota->failing ? STORE_STATE_RETRYING : STORE_STATE_READY;
}

bool script_store_is_jammed(struct script *script) {
    return store_quota_is_jammed(script->host->bus->store_quota);
}

const char *script_frame_bytes(struct script *script, size_t *size) {
    const struct buffer *kept = script->job.kept;
    const struct message *message =
        kept ? (const struct message *)buffer_slice(kept).bytes : script->message;
    const struct listener_config *listener = job_listener(script);
    listener->protocol->restore(message, listener, script_scratch(script));
    *size = buffer_size(script->scratch);
    return (const char *)buffer_slice(script->scratch).bytes;
}
