/* Who may log in, from a script's side. */
#include <stdio.h>

#include "base/metrics.h"
#include "bus/to_store.h"
#include "config/device_list.h"
#include "config/secret.h"
#include "credentials/review.h"
#include "health/symptoms.h"
#include "limits/login_failures.h"
#include "limits/refusals.h"
#include "limits/store_quota.h"
#include "presence/online_table.h"
#include "script/devices_ffi.h"
#include "script/state.h"
#include "shared/labels.h"
#include "wire/item.h"
#include "wire/pack.h"

bool script_has_devices(struct script *script) {
    return script->config->devices.file || script->host->bus->entries->exist;
}

void script_device_service(struct script *script, struct device_service *service) {
    const struct devices_config *devices = &script->config->devices;
    const struct gateway_config *gateway = &script->config->gateway;
    /* A storm of logins leaves room for the requests of the devices that are in already. */
    uint32_t room = gateway->http_concurrency * 3 / 4;
    uint32_t share = devices->max_calls / gateway->workers;
    share = share < room ? share : room;
    *service = (struct device_service){devices->url, devices->token, devices->timeout,
                                       devices->queue_timeout, share ? share : 1};
}

const struct device_access *script_device_access(struct script *script, const char *id,
                                                 size_t size) {
    struct script_host *host = script->host;
    script->access = entries_access(host->bus, host->address, script->config, slice_of(id, size),
                                    host->unix_now(host));
    return &script->access;
}

double script_entries_version(struct script *script) {
    return (double)script->host->bus->entries->version;
}

double script_try_secret(struct script *script, uint32_t slot, const char *id, size_t id_size,
                         const char *secret, size_t secret_size) {
    const struct login_rule *rule = &script_device_access(script, id, id_size)->current;
    return rule->method == LOGIN_SECRET && !script_login_barred(script, slot, id, id_size) &&
                   secret_matches(rule->secret, slice_of(secret, secret_size))
               ? rule->proof
               : 0;
}

double script_device_proof(struct script *script, const char *id, size_t size) {
    const struct login_rule *rule = &script_device_access(script, id, size)->current;
    return rule->method == LOGIN_DISABLED || rule->method == LOGIN_UNREADABLE ? 0 : rule->proof;
}

static const char *known_tenant(const struct script *script) {
    const struct device_access *access = &script->access;
    return *access->tenant ? access->tenant
                           : device_list_cell(script->config->devices.list, access->row, "tenant");
}

const char *script_device_tenant(struct script *script, bool given) {
    const char *tenant = given && !*script->access.tenant ? NULL : known_tenant(script);
    return tenant && strlen(tenant) > TENANT_LIMIT ? "" : tenant;
}

/* Returns how many there are. With no `out`, it only counts them. */
static uint32_t pack_columns(const struct script *script, struct buffer **out) {
    uint32_t count = 0;
    const char *cell = script->access.row ? device_row_next(script->access.row) : NULL;
    const char *name = device_list_columns(script->config->devices.list);
    for (; cell && *name; name = device_row_next(name)) {
        cell = device_row_next(cell);
        if (!*cell || !strcmp(name, "psk") || !strcmp(name, "tenant"))
            continue;
        count++;
        if (out)
            pack_text(pack_key(out, name), cell);
    }
    return count;
}

/* Of two equal keys the later counts, so no attribute can move a device to another tenant. */
const char *script_unpack_device(struct script *script) {
    const struct device_access *access = &script->access;
    struct buffer **out = script_scratch(script);
    struct tape_item attributes = {0};
    struct input members = {access->attributes, access->attributes};
    if (access->attributes_size) {
        members.end += access->attributes_size;
        item_read(&members, &attributes);
    }
    pack_map(out, pack_columns(script, NULL) + attributes.size + 1);
    pack_columns(script, out);
    buffer_append(out, slice_of(members.at, (size_t)(members.end - members.at)));
    if (*known_tenant(script))
        pack_text(pack_key(out, "tenant"), known_tenant(script));
    else
        pack_false(pack_key(out, "tenant"));
    return vm_unpack_within(script->vm, buffer_slice(*out).bytes, buffer_size(*out),
                            TAPE_EXACT_LIMIT);
}

bool script_secret_matches(const char *stored, const char *secret, size_t size) {
    return secret_matches(stored, slice_of(secret, size));
}

bool script_secret_is_hash(const char *stored) {
    return secret_is_password_hash(stored);
}

bool script_check_password(struct script *script, uint32_t ticket, uint32_t slot, const char *hash,
                           const char *password, size_t size) {
    /* libcrypt would stop at a NUL, and so accept anything after it. */
    if (size >= PASSWORD_LIMIT || memchr(password, 0, size))
        return false;
    struct script_host *host = script->host;
    struct password_check check = {host->now(host) + script->config->devices.queue_timeout,
                                   conn_at(script, slot)->peer};
    snprintf(check.hash, sizeof check.hash, "%s", hash);
    memcpy(check.password, password, size);
    host->call(host, &(struct service_call){SERVICE_PASSWORD, ticket, .check = &check});
    return true;
}

bool script_confirm_login(struct script *script, const char *id, size_t size, const char *tenant,
                          size_t tenant_size, double session, uint32_t proof) {
    struct script_host *host = script->host;
    struct reviewed_session it = {slice_of(id, size), slice_of(tenant, tenant_size),
                                  (uint64_t)session, proof};
    online_table_set_proof(host->bus->online_table, it.id, it.session, 0, proof);
    const struct device_access *access =
        host->bus->entries->exist ? script_device_access(script, id, size) : NULL;
    if (access && access->overlap_until && proof == access->current.proof) {
        store_quota_charge(host->bus->store_quota, sizeof(struct STORE_SWITCHED) + size);
        script_post(script, BUS_STORE, MESSAGE(STORE_SWITCHED, proof), it.id);
    }
    return review_session(
        &(struct review){host->bus, host->address, script->config, host->unix_now(host)}, &it);
}

/* Failures count against the id, and against the address under the empty id. */
static struct failure_limit limit_for(const struct script *script, bool is_per_id) {
    const struct devices_config *devices = &script->config->devices;
    return (struct failure_limit){is_per_id ? devices->max_failures : devices->max_failures_per_ip,
                                  devices->failure_window};
}

bool script_login_barred(struct script *script, uint32_t slot, const char *id, size_t size) {
    const struct address *peer = &conn_at(script, slot)->peer;
    struct failures *failures = script->host->bus->failures;
    uint64_t now = script->host->now(script->host);
    return failures_exhausted(failures, peer, slice_of(id, size), limit_for(script, true), now) ||
           failures_exhausted(failures, peer, slice_text(""), limit_for(script, false), now);
}

void script_login_failed(struct script *script, uint32_t slot, const char *id, size_t size) {
    const struct address *peer = &conn_at(script, slot)->peer;
    struct failures *failures = script->host->bus->failures;
    uint64_t now = script->host->now(script->host);
    failures_add(failures, peer, slice_of(id, size), limit_for(script, true), now);
    failures_add(failures, peer, slice_text(""), limit_for(script, false), now);
}

void script_count_authentication(const char *result) {
    metric_add(METRIC_AUTHENTICATIONS + label_index(AUTHENTICATION_NAMES, result), 1);
}

void script_note_refusal(struct script *script, uint32_t slot, const char *id, const char *cause,
                         const char *detail) {
    const struct worker_conn *conn = conn_at(script, slot);
    refusals_note(script->host->bus->refusals,
                  &(struct refusal){slice_text(id), slice_text(cause), slice_text(detail),
                                    slice_text(conn_listener(script, conn)->block.name),
                                    conn->peer});
    symptoms_note_refusal(script->host->bus->symptoms, conn->listener, slice_text(cause),
                          slice_text(id), &conn->peer);
}
