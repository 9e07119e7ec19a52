/* The table of routes. A new route is a row in routes.c, a handler, a path in openapi/, and a verb
 * of `moongate ctl`. */
#pragma once

#include "admin/handlers.h"

enum { ROUTE_QUERY_LIMIT = 12 };

/* How a route treats a token that has a tenant. Except for the first, the handler must pass
 * `request_tenant` to whoever finds the data, so that nothing changes between check and use. */
enum tenant_access {
    TENANTS_REFUSED,   /* The token gets 403. A row that says nothing gets this. */
    TENANTS_BY_DEVICE, /* The path's first argument is a device. Another tenant's is unknown. */
    TENANTS_FILTERED,  /* The handler leaves out whatever is not the tenant's. */
};

struct route {
    const char *method;
    const char *path; /* A {name} matches one segment, which becomes an argument of the request. */
    enum role role;   /* This is the least role that may call it. */
    route_handler *handle;
    const char *query[ROUTE_QUERY_LIMIT]; /* The names of its query parameters end in NULL. */
    enum tenant_access tenants;
    bool uploads; /* The body is a file, which `max_body` does not limit; see upload.h. */
};

/* Sets the request's arguments and returns its route, or returns NULL if none matches. */
const struct route *routes_find(struct request *request, const char *method, const char *path);

/* Answers 404 or 405 to a request that has no route. */
void routes_refuse(struct request *request, const char *path);

/* `route` may be NULL. */
bool routes_is_reload_or_upgrade(const struct route *route);
