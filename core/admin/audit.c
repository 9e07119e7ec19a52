#include "admin/audit.h"

#include <sys/param.h>

#include "base/log.h"
#include "bus/record.h"
#include "bus/to_store.h"
#include "config/secret.h"
#include "limits/store_quota.h"
#include "wire/json.h"

enum { PATH_LIMIT = 1024, NAME_LIMIT = 255, ARGUMENTS_LIMIT = 4096 };

/* A token that may change nothing must not be able to fill the store with its refused calls. */
enum { REFUSAL_BURST = 100, REFUSAL_INTERVAL_MS = 10000 };

/* A commit for each event would cost more than the command that it records. */
enum { SEND_INTERVAL_MS = 20 };

/* A disk that hangs holds an answer up for no longer than this. */
enum { SYNC_WAIT_MS = 1000 };

void audit_begin(struct request *request, const char *method, const char *path, bool syncs) {
    request->audit.syncs = syncs;
    request->audit.method = method;
    request->audit.path = path;
}

/* Appends the value as JSON without its secrets, and returns the item after it. */
static const struct tape_item *redact(struct buffer **out, const struct tape_item *value) {
    bool is_map = value->kind == TAPE_MAP;
    if (!is_map && value->kind != TAPE_ARRAY)
        return json_from_item(out, value);
    const struct tape_item *item = value + 1;
    buffer_printf(out, is_map ? "{" : "[");
    for (uint32_t i = 0; i < value->size; i++) {
        bool is_secret = is_map && item->kind == TAPE_STR && secret_is_named(tape_bytes(item));
        buffer_printf(out, "%s", i ? "," : "");
        if (is_map) {
            item = json_from_item(out, item);
            buffer_printf(out, ":%s", is_secret ? "\"[redacted]\"" : "");
        }
        item = is_secret ? tape_after(item) : redact(out, item);
    }
    buffer_printf(out, is_map ? "}" : "]");
    return item;
}

static bool names_secret(const struct tape_item *value) {
    for (const struct tape_item *item = value, *end = tape_after(value); item < end; item++)
        if (item->kind == TAPE_STR && secret_is_named(tape_bytes(item)))
            return true;
    return false;
}

/* Returns false if the arguments are too large, or too deep to go inside an event's data. */
static bool pack_arguments(struct buffer **out, struct slice arguments) {
    if (arguments.size > ARGUMENTS_LIMIT)
        return false;
    struct buffer *nested = NULL, *json = NULL;
    struct tape tape = {0};
    pack_array(&nested, 1);
    buffer_append(&nested, arguments);
    bool fits = !json_fault(&tape, buffer_slice(nested));
    if (fits && names_secret(tape.items + 1)) {
        redact(&json, tape.items + 1);
        fits = json_to_msgpack(out, buffer_slice(json), &(struct error){0});
    } else if (fits) {
        buffer_append(out, arguments);
    }
    tape_release(&tape);
    buffer_release(&nested);
    buffer_release(&json);
    return fits;
}

void audit_command(struct request *request, struct slice name, struct slice arguments) {
    struct buffer **out = &request->audit.command;
    pack_string(pack_key(out, "name"), slice_of(name.bytes, MIN(name.size, NAME_LIMIT)));
    if (!pack_arguments(pack_key(out, "args"), arguments))
        pack_text(out, "[too large]");
}

/* Returns false if this refusal is only counted. `*omitted` is that count since the last event. */
static bool admit_refusal(const struct request *request, uint64_t *omitted) {
    const struct grants *grants = &request->admin->grants;
    const struct grant *grant = grants_find(grants, &request->grant);
    if (!grant)
        return true;
    struct refusal_budget *budget = &grants->budgets[grant - grants->all];
    uint64_t now = request->admin->loop.now;
    uint64_t full_at = MAX(budget->full_at, now) + REFUSAL_INTERVAL_MS;
    if (full_at > now + (uint64_t)REFUSAL_BURST * REFUSAL_INTERVAL_MS) {
        budget->omitted++;
        return false;
    }
    *omitted = budget->omitted;
    *budget = (struct refusal_budget){full_at};
    return true;
}

static void release_answer(struct request *request, const struct message *outcome) {
    (void)request, (void)outcome;
}

bool audit_store(struct admin *admin, struct slice record, bool owns_spool) {
    if (store_quota_admit(admin->bus->store_quota, QUOTA_EMITTED, NO_BYTES,
                          record.size + sizeof(struct STORE_AUDIT)) != QUOTA_OK)
        return false;
    uint64_t number = owns_spool ? audit_spool_add(&admin->audit_spool, record) : 0;
    message_append(&admin->audit_events, NO_HANDLE, MESSAGE(STORE_AUDIT, number), record);
    return true;
}

static bool store(struct request *request, unsigned status, struct slice record) {
    /* A store that is handed over answers nothing. */
    if (status >= MHD_HTTP_BAD_REQUEST || !request->audit.syncs || request->admin->is_saved)
        return audit_store(request->admin, record, !request->admin->is_saved);
    if (store_quota_admit(request->admin->bus->store_quota, QUOTA_AWAITED, NO_BYTES,
                          record.size + sizeof(struct STORE_PUBLISH)) != QUOTA_OK)
        return false;
    audit_flush(request->admin);
    struct caller caller = request_await(request, SYNC_WAIT_MS, release_answer);
    request_send(request, BUS_STORE, MESSAGE(STORE_PUBLISH, caller), record);
    return true;
}

static void name_call(const struct request *request, struct buffer **call) {
    buffer_append(call, slice_text(request->audit.method));
    buffer_append(call, slice_text(" "));
    buffer_append(call, slice_of(request->audit.path, strnlen(request->audit.path, PATH_LIMIT)));
}

static void pack_event(const struct request *request, unsigned status, uint64_t omitted,
                       struct buffer **record) {
    struct buffer *call = NULL, *data = NULL;
    name_call(request, &call);
    pack_map(&data, 3U + (request->audit.command ? 2 : 0) + (omitted > 0));
    pack_text(pack_key(&data, "token"), request->grant.name);
    pack_string(pack_key(&data, "call"), buffer_slice(call));
    pack_uint64(pack_key(&data, "status"), status);
    buffer_append(&data, buffer_slice(request->audit.command));
    if (omitted)
        pack_uint64(pack_key(&data, "omitted"), omitted);
    record_append(record, &(struct event){.tenant = request_tenant(request),
                                          .topic = slice_text("$audit"),
                                          .data = buffer_slice(data)});
    buffer_release(&call);
    buffer_release(&data);
}

void audit_foresee(const struct request *request, unsigned status, struct buffer **record) {
    pack_event(request, status, 0, record);
}

void audit_end(struct request *request, unsigned status) {
    uint64_t omitted = 0;
    struct buffer *record = NULL, *call = NULL;
    if (request->audit.path && (status != MHD_HTTP_FORBIDDEN || admit_refusal(request, &omitted)))
        pack_event(request, status, omitted, &record);
    if (record && !store(request, status, buffer_slice(record))) {
        name_call(request, &call);
        LOG(LOG_WARN, "the store has no room for an audit event",
            log_text("token", request->grant.name), log_slice("call", buffer_slice(call)),
            log_number("status", status));
    }
    request->audit.path = NULL;
    buffer_release(&record);
    buffer_release(&call);
}

void audit_flush(struct admin *admin) {
    struct chain *events = &admin->audit_events;
    for (const struct message *it; (it = message_first(events)); message_drop_first(events)) {
        outbox_send(&admin->outboxes[BUS_STORE], NO_HANDLE,
                    MESSAGE_FROM(STORE_AUDIT, FIELDS(it, STORE_AUDIT)), BYTES(it, STORE_AUDIT));
        admin->audit_due = admin->loop.now + SEND_INTERVAL_MS;
    }
}

uint64_t audit_run(struct admin *admin) {
    if (admin->loop.now >= admin->audit_due || admin->phase != ADMIN_READY)
        audit_flush(admin);
    return admin->audit_events.size ? admin->audit_due : CLOCK_NEVER;
}
