/* Saved values, from a script's side. */
#include "bus/to_store.h"
#include "limits/savers.h"
#include "presence/online_table.h"
#include "script/events.h"
#include "script/saved_ffi.h"

bool script_may_have_values(struct script *script, const char *device, size_t device_size) {
    const struct bus *bus = script->host->bus;
    return bus->remote_devices || savers_may_have(bus->savers, slice_of(device, device_size));
}

void script_load_values(struct script *script, uint32_t ticket, double session, const char *bytes,
                        size_t size, size_t device_size) {
    script_post(
        script, script->host->bus->remote_devices ? BUS_CLUSTER : BUS_STORE,
        MESSAGE(STORE_LOAD_VALUES, {script->host->address, ticket}, (uint64_t)session, device_size),
        slice_of(bytes, size));
}

/* This is the only check that keeps an older connection from changing a newer one's values. */
static void send_if_current(struct script *script, struct slice id, uint64_t session,
                            const struct STORE_SAVE_VALUES *call, struct slice change) {
    struct bus *bus = script->host->bus;
    struct chain batch = {0};
    message_append(&batch, NO_HANDLE, MESSAGE_FROM(STORE_SAVE_VALUES, call), change);
    script->host->flush(script->host, BUS_STORE); /* The device's earlier events go first. */
    if (online_table_send_if_current(bus->online_table, id, session, &bus->channels[BUS_STORE],
                                     &batch))
        return;
    store_quota_release(bus->store_quota, call->is_admitted ? batch.size : 0,
                        call->is_admitted ? 0 : batch.size);
    chain_clear(&batch);
    if (!call->caller.ticket)
        return;
    struct buffer *refusal = NULL;
    outcome_pack_error(&refusal, "replaced", "the device has logged in again");
    caller_answer_now(bus, call->caller, OUTCOME_FAILED, buffer_slice(refusal));
    buffer_release(&refusal);
}

const char *script_save_values(struct script *script, uint32_t ticket, double session,
                               const char *device, size_t device_size, bool limited, bool fenced) {
    struct bus *bus = script->host->bus;
    struct slice change = buffer_slice(script->vm->packed), id = slice_of(device, device_size);
    size_t size = sizeof(struct STORE_SAVE_VALUES) + change.size;
    const char *refusal = limited ? events_admit(script, QUOTA_AWAITED, id, size) : NULL;
    if (refusal)
        return refusal;
    if (!limited)
        store_quota_charge(bus->store_quota, size);
    savers_add(bus->savers, id);
    const struct STORE_SAVE_VALUES call = {{script->host->address, ticket}, limited};
    if (fenced)
        send_if_current(script, id, (uint64_t)session, &call, change);
    else
        script_post(script, BUS_STORE, MESSAGE_FROM(STORE_SAVE_VALUES, &call), change);
    return NULL;
}

const char *script_draft_bytes(struct script *script) {
    return (const char *)buffer_slice(script->draft).bytes;
}

double script_draft_size(struct script *script) {
    return (double)buffer_size(script->draft);
}
