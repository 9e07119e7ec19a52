#include "reactor/admission.h"

#include "io/proxy.h"
#include "reactor/connection.h"
#include "reactor/lane.h"

struct address_key {
    uint8_t listener, ip[16];
};

static struct census *census_of(const struct connection *conn) {
    return reactor_of(conn)->bus->peers;
}

static struct address_key address_key(const struct connection *conn) {
    struct address_key key = {conn->listener};
    struct address subscriber = address_subscriber(&conn->peer);
    memcpy(key.ip, subscriber.ip, sizeof key.ip);
    return key;
}

static struct slice before_login_key(const struct connection *conn) {
    return slice_of(&conn->listener, sizeof conn->listener);
}

static bool refuse(struct connection *conn, enum reason reason) {
    connection_drop(conn, reason);
    return false;
}

bool admission_enter(struct connection *conn) {
    const struct listener_config *listener = listener_of(conn);
    if (lane_lags(lane_of(conn)))
        return refuse(conn, REASON_LAGGING);
    if (!proxy_is_trusted(listener, &conn->peer) && !admission_locate(conn))
        return false;
    if (!listener->needs_login && !conn->stack)
        return true;
    conn->counts_before_login = census_enter(census_of(conn), before_login_key(conn),
                                             listener->max_connections_before_login);
    return conn->counts_before_login || refuse(conn, REASON_LOGIN_LIMIT);
}

bool admission_locate(struct connection *conn) {
    struct address_key key = address_key(conn);
    conn->counts_for_address = census_enter(census_of(conn), slice_of(&key, sizeof key),
                                            listener_of(conn)->max_connections_per_ip);
    return conn->counts_for_address || refuse(conn, REASON_ADDRESS_LIMIT);
}

void admission_settle(struct connection *conn) {
    if (conn->counts_before_login)
        census_leave(census_of(conn), before_login_key(conn));
    conn->counts_before_login = false;
}

void admission_leave(struct connection *conn) {
    admission_settle(conn);
    struct address_key key = address_key(conn);
    if (conn->counts_for_address)
        census_leave(census_of(conn), slice_of(&key, sizeof key));
    conn->counts_for_address = false;
}
