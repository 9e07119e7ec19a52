#include "credentials/access.h"

#include "config/device_list.h"

/* The proof of a secret is its fingerprint, with one of the two high bits set. */
enum { PROOF_UNCHECKED = 1, PROOF_ID, PROOF_KEY };
#define PROOF_OF_LIST 0x40000000U
#define PROOF_OF_ENTRY 0x80000000U

static uint32_t proof_of_secret(const char *secret, uint32_t origin) {
    return secret_fingerprint(secret) % PROOF_OF_LIST | origin;
}

/* Whatever the entry leaves out is as the `devices` block has it. */
static struct login_rule rule_of(const struct devices_config *devices, const char *row,
                                 const struct device_entry *entry, const char *secret) {
    if (*secret)
        return (struct login_rule){LOGIN_SECRET, proof_of_secret(secret, PROOF_OF_ENTRY), secret};
    const char *listed = row ? device_row_next(row) : "";
    if (*listed)
        return (struct login_rule){LOGIN_SECRET, proof_of_secret(listed, PROOF_OF_LIST), listed};
    if (*entry->psk || *device_list_cell(devices->list, row, "psk"))
        return (struct login_rule){LOGIN_KEY, PROOF_KEY, ""};
    if (devices->allow_any)
        return (struct login_rule){LOGIN_ANY, PROOF_UNCHECKED, ""};
    if (row || entry->admits)
        return (struct login_rule){LOGIN_ID, PROOF_ID, ""};
    return (struct login_rule){devices->url ? LOGIN_SERVICE : LOGIN_UNKNOWN, PROOF_UNCHECKED, ""};
}

struct device_access access_of(const struct devices_config *devices, struct slice id,
                               const struct device_entry *entry, uint64_t now) {
    struct device_entry blank = entry_blank("");
    entry = entry ? entry : &blank;
    struct device_access access = {.current = {LOGIN_DISABLED, PROOF_UNCHECKED, ""},
                                   .previous = {LOGIN_UNKNOWN, PROOF_UNCHECKED, ""},
                                   .row = device_list_find(devices->list, id),
                                   .tenant = entry->tenant,
                                   .attributes = entry->attributes.bytes,
                                   .attributes_size = entry->attributes.size,
                                   .revoked_before = entry->revoked_before};
    if (entry->enabled)
        access.current = rule_of(devices, access.row, entry, entry->secret);
    if (entry->enabled && now < entry->overlap_until) {
        access.previous = rule_of(devices, access.row, entry, entry->old_secret);
        access.overlap_until = entry->overlap_until;
    }
    return access;
}

static bool rule_upholds(const struct login_rule *rule, const char *row, uint32_t proof) {
    switch (rule->method) {
    case LOGIN_ANY:
    case LOGIN_SERVICE:
        return !(proof & PROOF_OF_ENTRY);
    case LOGIN_ID:
        return proof <= PROOF_KEY;
    case LOGIN_KEY: /* Only the connection knows which key it proved. */
        return proof == PROOF_KEY;
    case LOGIN_SECRET: /* Importing the list gives its secrets salts, and must end no session. */
        return proof == rule->proof ||
               (row && proof == proof_of_secret(device_row_next(row), PROOF_OF_LIST) &&
                secret_is_same(device_row_next(row), rule->secret));
    default:
        return false;
    }
}

uint32_t access_uphold(const struct device_access *access, uint32_t proof) {
    if (access->current.method == LOGIN_UNREADABLE)
        return proof;
    if (rule_upholds(&access->current, access->row, proof))
        return access->current.proof;
    if (rule_upholds(&access->previous, access->row, proof))
        return access->previous.proof;
    /* A script may let in an id that nobody knows, since it need not ask. */
    return access->current.method == LOGIN_UNKNOWN && proof == PROOF_UNCHECKED ? proof : 0;
}
