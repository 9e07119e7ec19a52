/* Reads a change from JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "config/secret.h"
#include "credentials/change.h"
#include "vm/ffi.h"

#include "wire/json.h"

/* A change, and the memory that it points to. */
struct draft {
    struct entry_change change;
    char *id, *secret, *psk, *tenant;
    struct buffer *attributes;
};

bool change_ignores(struct slice name) {
    static const char *const NAMES[] = {
        "source",       "online",         "listener",     "peer",          "node",   "last_heard",
        "last_offline", "offline_reason", "last_refused", "refused_cause", "latest", "rotation"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (slice_is(name, NAMES[i]))
            return true;
    return false;
}

bool change_check_id(struct slice id, struct error *error) {
    return (id.size && id.size <= DEVICE_ID_LIMIT && vm_is_name(id.bytes, id.size)) ||
           error_set(error, "an id is UTF-8 text of 1 to %d bytes, with no control characters",
                     DEVICE_ID_LIMIT);
}

static const char *keep(char **owner, struct slice text) {
    free(*owner);
    return *owner = memory_copy(text.bytes, text.size);
}

/* An integer stands for its digits. */
static bool take_id(struct draft *draft, const struct tape_item *value, struct error *error) {
    char digits[24] = "";
    double number = tape_is(value, TAPE_NUMBER) ? value->number : -1;
    if (number >= 0 && number <= (double)TAPE_EXACT_LIMIT && number == floor(number))
        snprintf(digits, sizeof digits, "%.0f", number);
    else if (value->kind == TAPE_UINT)
        snprintf(digits, sizeof digits, "%" PRIu64, value->u64);
    struct slice id = value->kind == TAPE_STR ? tape_bytes(value) : slice_text(digits);
    const char **known = &draft->change.values.id;
    if (*known)
        return slice_is(id, *known) || error_set(error, "\"id\" names another device");
    *known = keep(&draft->id, id);
    return change_check_id(id, error);
}

/* An empty string is refused, since it is more often a variable that was not set than a wish. */
static bool take_text(const struct tape_item *value, const char *name, char **owner,
                      const char **text, struct error *error) {
    if (value->kind == TAPE_NIL) {
        *text = "";
        return true;
    }
    if (value->kind != TAPE_STR || !value->size || memchr(value->bytes, 0, value->size))
        return error_set(error, "\"%s\" must be a string that is not empty, or null to remove it",
                         name);
    *text = keep(owner, tape_bytes(value));
    return true;
}

static bool take_attributes(struct draft *draft, const struct tape_item *value,
                            struct error *error) {
    if (value->kind != TAPE_MAP && value->kind != TAPE_NIL)
        return error_set(error, "\"attributes\" must be an object, or null to remove them");
    struct buffer *json = NULL;
    buffer_clear(draft->attributes);
    json_from_item(&json, value);
    bool sound =
        value->kind == TAPE_NIL || json_to_msgpack(&draft->attributes, buffer_slice(json), error);
    buffer_release(&json);
    draft->change.values.attributes = buffer_slice(draft->attributes);
    return sound;
}

static bool take_overlap(struct draft *draft, const struct tape_item *value, struct error *error) {
    if (value->kind != TAPE_NUMBER || value->number < 0 || value->number > OVERLAP_LIMIT_SECONDS)
        return error_set(error, "\"overlap\" must be a number of seconds, up to a year");
    draft->change.values.overlap_until = (uint64_t)(value->number * 1000);
    return true;
}

static bool take_member(struct draft *draft, struct slice name, const struct tape_item *value,
                        struct error *error) {
    static const char *const FIELDS[] = {"secret",     "psk",     "tenant",
                                         "attributes", "enabled", "overlap"};
    struct device_entry *values = &draft->change.values;
    unsigned field = 0;
    for (unsigned i = 0; i < COUNT_OF(FIELDS); i++)
        field |= slice_is(name, FIELDS[i]) ? 1U << i : 0;
    draft->change.given |= field;
    switch (field) {
    case CHANGE_SECRET:
        return take_text(value, "secret", &draft->secret, &values->secret, error) &&
               secret_check(values->secret, error);
    case CHANGE_PSK:
        return take_text(value, "psk", &draft->psk, &values->psk, error) &&
               device_cell_check_key(values->psk, error);
    case CHANGE_TENANT:
        return take_text(value, "tenant", &draft->tenant, &values->tenant, error);
    case CHANGE_ATTRIBUTES:
        return take_attributes(draft, value, error);
    case CHANGE_ENABLED:
        values->enabled = value->kind == TAPE_BOOL && value->truth;
        return value->kind == TAPE_BOOL || error_set(error, "\"enabled\" must be true or false");
    case CHANGE_OVERLAP:
        return take_overlap(draft, value, error);
    }
    if (slice_is(name, "id"))
        return take_id(draft, value, error);
    draft->change.given |= CHANGE_EXPORTED;
    return change_ignores(name) ||
           error_set(error,
                     "\"%.*s\" is not one of secret, psk, tenant, attributes, enabled and overlap",
                     (int)(name.size < 64 ? name.size : 0), name.bytes);
}

static bool take_object(struct draft *draft, const struct tape_item *root, struct error *error) {
    if (!tape_is(root, TAPE_MAP)) /* The parser's own message could quote a secret. */
        return error_set(error, "this is not a JSON object");
    const struct tape_item *key = root + 1;
    for (uint32_t i = 0; i < root->size; i++, key = tape_after(key + 1))
        if (!take_member(draft, tape_bytes(key), key + 1, error))
            return false;
    return draft->change.values.id || error_set(error, "\"id\" is missing");
}

bool change_from_json(struct buffer **out, struct slice json, const char *id, struct error *error) {
    struct draft draft = {{0, entry_blank(id)}};
    struct json_document document = json_open(json);
    bool sound =
        take_object(&draft, document.root, error) && change_append(out, &draft.change, error);
    json_close(&document);
    free(draft.id);
    free(draft.secret);
    free(draft.psk);
    free(draft.tenant);
    buffer_release(&draft.attributes);
    return sound;
}
