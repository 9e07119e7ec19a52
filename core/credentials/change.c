#include "credentials/change.h"

#include <strings.h>

#include "bus/event.h"
#include "config/device_list.h"

bool change_append(struct buffer **out, const struct entry_change *change, struct error *error) {
    if (strlen(change->values.tenant) > TENANT_LIMIT)
        return error_set(error, "the tenant is longer than %d bytes", TENANT_LIMIT);
    if (strlen(change->values.secret) > SECRET_LIMIT)
        return error_set(error, "the secret is longer than %d bytes", SECRET_LIMIT);
    if (change->values.attributes.size > ATTRIBUTES_LIMIT)
        return error_set(error, "the attributes are larger than %d bytes", ATTRIBUTES_LIMIT);
    buffer_append(out, slice_of(&(uint8_t){(uint8_t)change->given}, 1));
    entry_append(out, &change->values);
    return true;
}

struct entry_change change_read(struct slice packed) {
    struct entry_change change = {slice_take(&packed, 1).bytes[0], entry_blank("")};
    entry_take(&packed, &change.values);
    return change;
}

bool change_is_note(const struct entry_change *change) {
    unsigned allowed = CHANGE_ATTRIBUTES | (change->values.enabled ? 0 : CHANGE_ENABLED);
    return change->given && !(change->given & ~allowed);
}

/* Whether the entry lets the id in by itself. A device that had a secret must never come to need
 * its id alone, unless somebody asks for just that. `row` is the list's, or NULL. */
static bool admits(const struct entry_change *change, const struct change_context *context,
                   const char *row, const struct device_entry *old,
                   const struct device_entry *entry) {
    const struct devices_config *devices = context->devices;
    bool sets_nothing = !(change->given & ~(unsigned)CHANGE_OVERLAP) && !(old && change->given);
    if (!row && sets_nothing && !(context->is_import && devices->url))
        return true;
    if (old)
        return old->admits && (*entry->secret || !*old->secret) && (*entry->psk || !*old->psk);
    if (context->is_note || change->given & CHANGE_EXPORTED)
        return false;
    if (!row)
        return !devices->url;
    return context->is_import && !*device_row_next(row) &&
           !*device_list_cell(devices->list, row, "psk");
}

/* `was_known` says whether the device had any way to log in. */
static void change_secret(const struct entry_change *change, struct change_context *context,
                          bool was_known, struct device_entry *entry) {
    const struct device_entry *values = &change->values;
    uint64_t until = values->overlap_until ? context->now + values->overlap_until : 0;
    if (change->given & CHANGE_SECRET && !secret_is_same(values->secret, entry->secret)) {
        entry->old_secret = entry->secret;
        entry->overlap_until = was_known ? until : 0;
        if (*values->secret)
            secret_salt(values->secret, context->salted);
        entry->secret = *values->secret ? context->salted : "";
    } else if (change->given & CHANGE_OVERLAP && context->now < entry->overlap_until) {
        entry->overlap_until = until;
    }
    if (context->now >= entry->overlap_until) {
        entry->overlap_until = 0;
        entry->old_secret = "";
    }
}

static enum change_verdict check_scope(const struct entry_change *change, const char *owner,
                                       const char *scope, struct error *error) {
    if (*scope && change->given & CHANGE_TENANT && strcmp(change->values.tenant, scope) != 0) {
        error_set(error, "this token can only give a device its own tenant");
        return CHANGE_FORBIDDEN;
    }
    if (*scope && owner && strcmp(owner, scope) != 0) {
        error_set(error, "there is no such device");
        return CHANGE_FOREIGN;
    }
    return CHANGE_MADE;
}

static void copy_given(const struct entry_change *change, struct device_entry *entry) {
    const struct device_entry *values = &change->values;
    if (change->given & CHANGE_PSK && strcasecmp(values->psk, entry->psk) != 0)
        entry->psk = values->psk;
    if (change->given & CHANGE_TENANT)
        entry->tenant = values->tenant;
    if (change->given & CHANGE_ATTRIBUTES)
        entry->attributes = values->attributes;
    if (change->given & CHANGE_ENABLED)
        entry->enabled = values->enabled;
}

enum change_verdict change_apply(const struct entry_change *change, const struct device_entry *old,
                                 struct change_context *context, struct device_entry *entry,
                                 struct error *error) {
    const struct devices_config *devices = context->devices;
    const struct device_entry *values = &change->values;
    const char *row = device_list_find(devices->list, slice_text(values->id));
    *entry = old ? *old : entry_blank(values->id);
    const char *owner =
        *entry->tenant ? entry->tenant : device_list_cell(devices->list, row, "tenant");
    /* An entry without a tenant may still be of a device that logged in with one. */
    enum change_verdict verdict = check_scope(change, *owner ? owner : NULL, context->scope, error);
    if (verdict != CHANGE_MADE)
        return verdict;
    /* A mistyped id would otherwise be added, and without a secret. */
    if (change->given == CHANGE_OVERLAP && !old && !row && !context->is_import) {
        error_set(error, "no device was added under this id, so it has no overlap to change");
        return CHANGE_BAD;
    }
    const char *key = *entry->psk ? entry->psk : device_list_cell(devices->list, row, "psk");
    if (values->overlap_until && change->given & CHANGE_PSK && *key &&
        strcasecmp(key, values->psk) != 0) {
        error_set(error, "a psk cannot be changed with an overlap, since TLS tries only one key");
        return CHANGE_BAD;
    }

    entry->changed = context->clock;
    change_secret(change, context, old || row || devices->url || devices->allow_any, entry);
    copy_given(change, entry);
    entry->admits = admits(change, context, row, old, entry);
    if (*context->scope)
        entry->tenant = context->scope;
    if (old && *old->tenant && !*entry->tenant)
        entry->revoked_before = context->clock + 1;
    return old && entry_is_same(old, entry) ? CHANGE_NEEDLESS : CHANGE_MADE;
}
