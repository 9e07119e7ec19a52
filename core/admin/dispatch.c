#include "admin/dispatch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "admin/audit.h"
#include "admin/query.h"
#include "admin/routes.h"
#include "admin/upload.h"
#include "base/log.h"

enum { HEADER_LIMIT = 16 << 10 };

static void refuse_size(struct request *request) {
    request_fail(request, MHD_HTTP_CONTENT_TOO_LARGE, "too_large",
                 "the body is larger than max_body, %" PRIu64 " bytes",
                 request->admin->config->admin.max_body);
}

void request_refuse_token(struct request *request) {
    request->last = true; /* Only a client with the token keeps its connection. */
    request_fail(request, MHD_HTTP_UNAUTHORIZED, "unauthorized",
                 "send a token as \"Authorization: Bearer TOKEN\"");
    MHD_add_response_header(request->response, "WWW-Authenticate", "Bearer");
}

/* Gives the connection one of the `max_connections`, if it has none yet. */
static bool count_as_authenticated(struct request *request) {
    struct admin *admin = request->admin;
    if (request->authenticated)
        return true;
    if (admin->authenticated_count >= admin->config->admin.max_connections || !request->has_place)
        return false;
    admin->authenticated_count++;
    request->authenticated = true;
    capacity_settle(admin->bus->capacity, &request->place, true);
    return true;
}

/* Strangers get no audit events, so that they cannot write to the store. */
static void log_stranger(const struct request *request) {
    if (request_header(request, "Authorization"))
        LOG_SAMPLED("admin token", LOG_WARN, "a caller of the API presented an unknown token",
                    log_text("peer", address_format(&request->peer).text));
}

/* Checks the token. If this returns false, the request has its answer. */
static bool admit(struct request *request) {
    const struct admin *admin = request->admin;
    const struct grant *grant =
        grants_admit(&admin->grants, request_header(request, "Authorization"));
    if (admin->phase == ADMIN_STARTING) {
        request_unavailable(request, "starting", "the gateway is starting");
    } else if (!grant || (grant->only_reloads && !routes_is_reload_or_upgrade(request->route))) {
        log_stranger(request);
        request_refuse_token(request);
    } else if (!count_as_authenticated(request)) {
        request->last = true;
        request_unavailable(request, "busy", "the admin server has max_connections open");
    } else {
        request->grant = *grant;
        request->authorized = true;
        request->last = false;
    }
    return !request->response;
}

static bool check_grant(struct request *request) {
    if (request_tenant(request).size && request->route->tenants == TENANTS_REFUSED)
        return request_forbidden(request, "this call concerns all tenants, and the token has one");
    return request->route->role == ROLE_PUBLIC || request_require(request, request->route->role);
}

/* Behind a balancer, a caller names the node that it means. The refusal ends the connection, so
 * that the next try is balanced anew. */
static bool is_for_this_node(struct request *request) {
    const char *meant = request_header(request, "Moongate-Node");
    const char *own = request->admin->config->cluster.node;
    if (!meant || !strcmp(meant, own))
        return true;
    request->last = true;
    return request_fail(request, MHD_HTTP_MISDIRECTED_REQUEST, "other_node",
                        "the call is meant for another node, and reached \"%s\"", own);
}

/* A proxy on this host names the caller in one of these headers. */
static bool is_from_this_host(const struct request *request) {
    return address_is_loopback(&request->peer) && !request_header(request, "Forwarded") &&
           !request_header(request, "X-Forwarded-For") && !request_header(request, "X-Real-IP");
}

/* The metrics count all tenants' devices, so they are not public once a tenant calls the API. */
static bool is_public(const struct request *request) {
    if (request->route->handle == get_metrics && grants_have_tenant(&request->admin->grants))
        return is_from_this_host(request) && !request_header(request, "Authorization");
    return request->route->role == ROLE_PUBLIC;
}

static void check_headers(struct request *request, const char *path, const char *method) {
    size_t header_size =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size;
    if (header_size > HEADER_LIMIT) {
        request_fail(request, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "too_large",
                     "the address and headers are larger than %d bytes", HEADER_LIMIT);
        return;
    }
    const struct route *route = request->route = routes_find(request, method, path);
    /* Without the token, nobody learns which paths of the API exist. */
    bool needs_token = route ? !is_public(request) : !strncmp(path, "/v1/", strlen("/v1/"));
    if (needs_token && !(admit(request) && is_for_this_node(request)))
        return;
    if (!route) {
        routes_refuse(request, path);
        return;
    }
    /* A command would take many times as long if it waited for the disk. */
    if (strcmp(route->method, "GET") != 0)
        audit_begin(request, route->method, path, route->handle != give_command);
    if (needs_token && check_grant(request))
        query_check(request, route->query);
}

/* Returns whether to read the body. A refused one is read and dropped if it is within the limit,
 * since closing a socket with unread input may lose the answer. */
static bool begin(struct request *request, const char *path, const char *method) {
    const struct admin_config *config = &request->admin->config->admin;
    request->stage = REQUEST_READING;
    request->authorized = false;
    if (request->has_place && !request->authenticated) /* Other strangers are displaced first. */
        capacity_set_state(request->admin->bus->capacity, &request->place, STRANGER_SILENT,
                           request->admin->loop.now);
    request_allow(request, config->request_timeout);
    check_headers(request, path, method);
    const char *length = request_header(request, "Content-Length");
    if (!length || strtoull(length, NULL, 10) <= config->max_body ||
        (!request->response && request->route->uploads))
        return true;
    if (!request->response)
        refuse_size(request);
    return false;
}

static void add_to_body(struct request *request, struct slice part) {
    if (request->response || !strcmp(request->route->method, "GET"))
        return;
    if (request->route->uploads)
        upload_append(request, part);
    else if (buffer_size(request->body) + part.size > request->admin->config->admin.max_body)
        refuse_size(request);
    else
        buffer_append(&request->body, part);
}

enum MHD_Result dispatch_request(void *context, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *part,
                                 size_t *part_size, void **own) {
    (void)context, (void)version;
    struct request *request = *own;
    if (!request) {
        request = *own =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        if (begin(request, path, method))
            return MHD_YES;
    } else if (*part_size) {
        add_to_body(request, slice_of(part, *part_size));
        *part_size = 0;
        return MHD_YES;
    } else if (!request->response) {
        request->route->handle(request);
    }
    if (request->stage != REQUEST_WAITING)
        return request_transmit(request);
    request_suspend(request, true);
    return MHD_YES;
}
