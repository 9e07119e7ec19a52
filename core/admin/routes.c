#include "admin/routes.h"

#include <stdio.h>

/* `./dev docs` makes the table in docs/api.md from these rows and their headings. */
// clang-format off
static const struct route ROUTES[] = {
    /* Commands: docs/api.md#commands */
    {"POST",   "/v1/devices/{id}/commands/{name}", ROLE_COMMAND, give_command,
        {"timeout", "ttl"}, TENANTS_BY_DEVICE},
    {"GET",    "/v1/commands",               ROLE_READ,    list_commands,
        {"device", "state", "job", "order", "after", "limit"}, TENANTS_FILTERED},
    {"GET",    "/v1/commands/{id}",          ROLE_READ,    get_command,
        .tenants = TENANTS_FILTERED},
    {"DELETE", "/v1/commands/{id}",          ROLE_COMMAND, cancel_command,
        .tenants = TENANTS_FILTERED},

    /* Jobs: docs/jobs.md */
    {"POST",   "/v1/jobs",                   ROLE_COMMAND, create_fleet_job,
        .tenants = TENANTS_FILTERED},
    {"GET",    "/v1/jobs",                   ROLE_READ,    list_fleet_jobs,
        {"order", "after", "limit"}, TENANTS_FILTERED},
    {"GET",    "/v1/jobs/{id}",              ROLE_READ,    get_fleet_job,
        .tenants = TENANTS_FILTERED},
    {"DELETE", "/v1/jobs/{id}",              ROLE_COMMAND, cancel_fleet_job,
        .tenants = TENANTS_FILTERED},

    /* Devices that are online: docs/api.md#devices */
    {"GET",    "/v1/devices",                ROLE_READ,    list_devices,
        {"after", "limit", "prefix"}, TENANTS_FILTERED},
    {"GET",    "/v1/devices/{id}",           ROLE_READ,    get_device,
        .tenants = TENANTS_BY_DEVICE},
    {"DELETE", "/v1/devices/{id}",           ROLE_COMMAND, kick_device,
        .tenants = TENANTS_BY_DEVICE},

    /* Traces: docs/monitoring.md#traces */
    {"GET",    "/v1/devices/{id}/trace",     ROLE_ADMIN,   trace_device,
        {"after"}, TENANTS_BY_DEVICE},
    {"GET",    "/v1/peers/{address}/trace",  ROLE_ADMIN,   trace_peer, {"after"}},

    /* Retained MQTT messages: docs/mqtt.md */
    {"GET",    "/v1/devices/{id}/retained",  ROLE_READ,    list_retained,
        {"topic", "after", "limit"}, TENANTS_BY_DEVICE},
    {"PUT",    "/v1/devices/{id}/retained",  ROLE_COMMAND, put_retained,
        {"topic"}, TENANTS_BY_DEVICE},
    {"DELETE", "/v1/devices/{id}/retained",  ROLE_COMMAND, delete_retained,
        {"topic"}, TENANTS_BY_DEVICE},

    /* Devices' records: docs/registry.md */
    {"GET",    "/v1/registry",               ROLE_READ,    list_registry,
        {"after", "limit", "search", "online", "enabled", "listener", "tenant", "silent_for"},
        TENANTS_FILTERED},
    {"GET",    "/v1/registry/{id}",          ROLE_READ,    get_record,
        .tenants = TENANTS_BY_DEVICE},
    {"GET",    "/v1/counts",                 ROLE_READ,    get_counts,
        {"search", "online", "enabled", "listener", "tenant", "silent_for", "cached"}, TENANTS_FILTERED},
    {"GET",    "/v1/refused",                ROLE_READ,    list_refused,
        {"after", "limit", "search"}, TENANTS_FILTERED},

    /* Adding and changing devices: docs/devices.md */
    {"PUT",    "/v1/registry/{id}",          ROLE_ADMIN,   put_entry,
        .tenants = TENANTS_BY_DEVICE},
    {"DELETE", "/v1/registry/{id}",          ROLE_ADMIN,   delete_entry,
        .tenants = TENANTS_BY_DEVICE},
    {"POST",   "/v1/registry",               ROLE_ADMIN,   import_entries,
        {"overlap", "encoding"}, TENANTS_FILTERED, .uploads = true},

    /* Events: docs/events.md */
    {"GET",    "/v1/devices/{id}/events",    ROLE_READ,    list_device_events,
        {"from", "after", "limit", "topic"}, TENANTS_BY_DEVICE},
    {"GET",    "/v1/events",                 ROLE_READ,    list_events,
        {"after", "limit", "wait", "sink", "device", "topic", "last", "tenant", "since", "until"},
        TENANTS_FILTERED},

    /* Kept frames: docs/kept-frames.md */
    {"GET",    "/v1/frames",                 ROLE_ADMIN,   list_frames,
        {"after", "limit", "device", "listener", "script", "tenant", "since", "until"},
        TENANTS_FILTERED},

    /* Damaged events: docs/store.md */
    {"GET",    "/v1/gaps",                   ROLE_READ,    list_gaps},
    {"POST",   "/v1/gaps/{id}/skip",         ROLE_ADMIN,   skip_gap},

    /* Backups: docs/backups.md */
    {"GET",    "/v1/backup",                 ROLE_ADMIN,   get_backup},

    /* Sinks: docs/sinks.md */
    {"GET",    "/v1/sinks",                  ROLE_READ,    list_sinks},
    {"POST",   "/v1/sinks/{name}/rewind",    ROLE_ADMIN,   rewind_sink, {"dry_run"}},
    {"POST",   "/v1/sinks/{name}/set-aside/retry", ROLE_ADMIN, retry_set_aside},
    {"DELETE", "/v1/sinks/{name}/set-aside", ROLE_ADMIN,   delete_set_aside},
    {"GET",    "/v1/sinks/{name}/set-aside", ROLE_READ,    list_set_aside, {"after", "limit"}},

    /* Health: docs/health.md */
    {"GET",    "/v1/health",                 ROLE_READ,    get_health, {"node"}, TENANTS_FILTERED},
    {"GET",    "/v1/history",                ROLE_READ,    get_history, {"node", "after"}},

    /* The gateway: docs/operations.md */
    {"GET",    "/v1/nodes",                  ROLE_READ,    list_nodes},
    {"GET",    "/v1/scripts",                ROLE_READ,    get_scripts,
        .tenants = TENANTS_FILTERED},
    {"GET",    "/v1/status",                 ROLE_READ,    get_status,
        .tenants = TENANTS_FILTERED},
    {"GET",    "/v1/token",                  ROLE_READ,    get_token,
        .tenants = TENANTS_FILTERED},
    {"POST",   "/v1/reload",                 ROLE_ADMIN,   begin_reload, {"force"}},
    {"POST",   "/v1/upgrade",                ROLE_ADMIN,   begin_upgrade},
    {"POST",   "/v1/drain",                  ROLE_ADMIN,   begin_drain},
    {"GET",    "/live",                      ROLE_PUBLIC,  get_live},
    {"GET",    "/ready",                     ROLE_PUBLIC,  get_ready},
    {"GET",    "/metrics",                   ROLE_PUBLIC,  get_metrics},
    {"GET",    "/openapi.json",              ROLE_PUBLIC,  get_description},
    {"GET",    "/",                          ROLE_PUBLIC,  get_console_page},
    {"GET",    "/console/{file}",            ROLE_PUBLIC,  get_console_file},
};
// clang-format on

/* Fills `arguments` with the segments that stand for {names}, still escaped. */
static bool fits(const char *pattern, const char *path, struct slice *arguments) {
    while (*pattern && *path) {
        if (*pattern == '{') {
            *arguments = slice_of(path, strcspn(path, "/"));
            if (!arguments->size)
                return false;
            path += arguments++->size;
            pattern += strcspn(pattern, "/");
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*pattern && !*path;
}

const struct route *routes_find(struct request *request, const char *method, const char *path) {
    if (!strcmp(method, "HEAD")) /* The daemon leaves the body out. */
        method = "GET";
    for (const struct route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++) {
        struct slice found[REQUEST_ARGUMENT_LIMIT] = {0};
        if (strcmp(route->method, method) != 0 || !fits(route->path, path, found))
            continue;
        for (size_t i = 0; i < COUNT_OF(found) && found[i].size; i++)
            request->arguments[i] = request_decode(request, found[i]);
        return route;
    }
    return NULL;
}

void routes_refuse(struct request *request, const char *path) {
    char allowed[64] = "";
    for (const struct route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++) {
        size_t used = strlen(allowed);
        if (fits(route->path, path, (struct slice[REQUEST_ARGUMENT_LIMIT]){0}))
            snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "",
                     route->method);
    }
    if (!allowed[0]) {
        request_not_found(request, "there is no such path; /openapi.json lists them");
        return;
    }
    request_fail(request, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed", "this path takes %s",
                 allowed);
    MHD_add_response_header(request->response, "Allow", allowed);
}

bool routes_is_reload_or_upgrade(const struct route *route) {
    return route && (route->handle == begin_reload || route->handle == begin_upgrade);
}
