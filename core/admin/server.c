#include "admin/server.h"

#include <errno.h>
#include <unistd.h>

#include "admin/certificate.h"
#include "admin/dispatch.h"
#include "admin/routes.h"
#include "admin/stream.h"
#include "base/log.h"
#include "io/inherited.h"
#include "io/socket.h"

enum {
    BACKLOG = 1024,
    /* This is small, so that a real client is read before a flood of connections displaces it. */
    ACCEPT_BUDGET = 8,
    ACCEPT_PAUSE_MS = 100,
    /* These go beyond `max_connections`, to answer probes and to tell other clients why not. */
    SPARE_CONNECTIONS = 64,
};

static void on_connections(struct ev_loop *ev, ev_io *io, int events) {
    (void)events;
    struct admin *admin = CONTAINER_OF(io, struct admin, listener);
    for (int i = 0; i < ACCEPT_BUDGET; i++) {
        struct address peer;
        int fd = socket_accept(io->fd, &peer);
        if (fd < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED) {
                LOG_SAMPLED("admin accept", LOG_ERROR, "admin cannot accept",
                            log_text("error", strerror(errno)));
                admin->accept_again_at = admin->loop.now + ACCEPT_PAUSE_MS;
                ev_io_stop(ev, io);
            }
            return;
        }
        struct sockaddr_storage name;
        socklen_t size = address_to_socket(&peer, &name);
        /* On failure it closes the socket. */
        MHD_add_connection(admin->daemon, fd, (struct sockaddr *)&name, size);
    }
}

/* Waking the loop is enough: each iteration runs the daemon. */
static void on_activity(struct ev_loop *ev, ev_io *io, int events) {
    (void)ev, (void)io, (void)events;
}

/* A real client sends its request at once, so a silent one may be displaced at any time. */
static void take_place(struct request *request, struct table_key key) {
    struct admin *admin = request->admin;
    request->peer = address_from_socket(
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr);
    request->place = (struct capacity_place){
        .handle = handle_new(0, 0, key), .owner = BUS_ADMIN, .port = CAPACITY_ADMIN_PORT};
    struct newcomer newcomer = {
        .peer = &request->peer,
        .now = admin->loop.now,
        .overdue_at = admin->loop.now,
        .max_connections = admin->config->admin.max_connections + SPARE_CONNECTIONS,
        .has_descriptor = true,
    };
    request->has_place = !capacity_enter(admin->bus->capacity, &request->place, &newcomer);
    if (!request->has_place)
        request_hang_up(request);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **own,
                          enum MHD_ConnectionNotificationCode event) {
    struct admin *admin = context;
    struct capacity *capacity = admin->bus->capacity;
    struct request *request = *own;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (request->has_place)
            capacity_leave(capacity, CAPACITY_ADMIN_PORT,
                           request->authenticated ? NULL : &request->place);
        capacity_count_socket(capacity, -1);
        admin->authenticated_count -= request->authenticated;
        wheel_remove(&request->deadline);
        certificate_release(request->certificate);
        table_remove(&admin->requests, request->index);
        return;
    }
    struct table_key key;
    request = *own = table_add(&admin->requests, &key);
    *request = (struct request){
        .admin = admin,
        .connection = connection,
        .index = key.index,
        .fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
    };
    if (admin->certificate)
        request->certificate = certificate_lend(admin->certificate, connection);
    capacity_count_socket(capacity, +1);
    take_place(request, key);
    request_allow(request, admin->config->admin.request_timeout);
}

void server_displace(struct admin *admin, struct handle handle) {
    struct request *request =
        admin->daemon ? table_find(&admin->requests, handle_key(handle)) : NULL;
    if (request && !request->authenticated && !request->is_set_aside)
        request_hang_up(request);
}

static void revoke_wait(struct request *request) {
    request_continue(request, NULL);
    /* A command keeps that answer, since it tells whether the device was reached. */
    if (strcmp(request->route->method, "GET") != 0)
        return;
    MHD_destroy_response(request->response);
    request->response = NULL;
    request_refuse_token(request);
}

static void revoke_call(struct request *request) {
    if (request->stage == REQUEST_STREAMING)
        stream_end(request);
    else if (request->stage == REQUEST_READING && !request->response)
        request_refuse_token(request);
    else if (request->stage == REQUEST_WRITING && request->route &&
             request->route->handle == get_backup)
        request_hang_up(request);
    /* Whoever asked for the reload that changed the token must learn its result. */
    else if (request->stage == REQUEST_WAITING && !routes_is_reload_or_upgrade(request->route))
        revoke_wait(request);
}

void server_revoke(struct admin *admin) {
    for (uint32_t i = 0; i < admin->requests.end; i++) {
        struct request *request = table_at(&admin->requests, i);
        if (!request || !request->authenticated || grants_find(&admin->grants, &request->grant))
            continue;
        request->last = true; /* Presenting a current token undoes this. */
        if (request->authorized)
            revoke_call(request);
        request->authorized = false;
    }
}

static void on_completed(void *context, struct MHD_Connection *connection, void **own,
                         enum MHD_RequestTerminationCode cause) {
    (void)context, (void)connection, (void)cause;
    if (!*own)
        return;
    stream_free(*own);
    request_reset(*own);
}

/* Escapes stay until the path has been split, so that an id may hold a slash. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strlen(text);
}

static struct listener_config socket_options(const struct config *config) {
    return (struct listener_config){
        .listen = config->admin.listen, .backlog = BACKLOG, .no_delay = true};
}

/* An upgrade hands over the old process's socket. If the address has changed, that may overlap. */
static int open_socket(struct admin *admin, struct error *error) {
    const struct listener_config options = socket_options(admin->config);
    const struct address *wanted = &options.listen;
    struct tape tape = {0};
    const struct tape_item *record = saved_find(&tape, inherited_offer(), "admin");
    struct address asked = saved_address(record, "asked"), bound = saved_address(record, "bound");
    int fd = inherited_peek(record, "socket");
    if (fd >= 0 &&
        (!memcmp(wanted, &asked, sizeof asked) || !memcmp(wanted, &bound, sizeof bound))) {
        admin->address = bound;
        inherited_take(record, "socket");
    } else {
        fd = socket_listen_beside(&options, &fd, fd >= 0 && address_overlaps(wanted, &bound),
                                  &admin->address, error);
    }
    tape_release(&tape);
    return fd;
}

bool server_open(struct admin *admin, struct error *error) {
    int fd = open_socket(admin, error);
    if (fd < 0)
        return false;
    // clang-format off
    admin->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
            (admin->certificate ? MHD_USE_TLS : 0),
        0, NULL, NULL, dispatch_request, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, admin,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT32_MAX,
        admin->certificate ? MHD_OPTION_ARRAY : MHD_OPTION_END, CERTIFICATE_OPTIONS,
        MHD_OPTION_END);
    // clang-format on
    if (!admin->daemon) {
        error_set(error, "cannot start the HTTP server: %s", strerror(errno));
        close(fd);
        return false;
    }
    table_init(&admin->requests, sizeof(struct request));
    wheel_init(&admin->deadlines, admin->loop.now);
    admin->accept_again_at = admin->last_deadline = CLOCK_NEVER;
    int epoll = MHD_get_daemon_info(admin->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_io_init(&admin->activity, on_activity, epoll, EV_READ);
    ev_io_start(admin->loop.ev, &admin->activity);
    ev_io_init(&admin->listener, on_connections, fd, EV_READ);
    if (!admin->bus->is_successor)
        ev_io_start(admin->loop.ev, &admin->listener);
    return true;
}

bool server_prepare(struct admin *admin, const struct config *config, struct error *error) {
    const struct listener_config options = socket_options(config);
    const struct address *wanted = &options.listen;
    if (!memcmp(wanted, &admin->config->admin.listen, sizeof *wanted) ||
        !memcmp(wanted, &admin->address, sizeof *wanted))
        return true;
    admin->next_listener = socket_listen_beside(&options, &admin->listener.fd,
                                                address_overlaps(wanted, &admin->address),
                                                &admin->next_address, error);
    return admin->next_listener >= 0;
}

void server_discard(struct admin *admin) {
    if (admin->next_listener >= 0)
        close(admin->next_listener);
    admin->next_listener = -1;
}

bool server_commit(struct admin *admin) {
    if (admin->next_listener < 0)
        return false;
    on_connections(admin->loop.ev, &admin->listener, EV_READ); /* Closing would reset these. */
    ev_io_stop(admin->loop.ev, &admin->listener);
    close(admin->listener.fd);
    ev_io_set(&admin->listener, admin->next_listener, EV_READ);
    if (!admin->is_upgrading)
        ev_io_start(admin->loop.ev, &admin->listener);
    admin->address = admin->next_address;
    admin->next_listener = -1;
    return true;
}

uint64_t server_run(struct admin *admin) {
    if (!admin->daemon)
        return CLOCK_NEVER;
    uint64_t now = admin->loop.now;
    if (now >= admin->accept_again_at) {
        admin->accept_again_at = CLOCK_NEVER;
        ev_io_start(admin->loop.ev, &admin->listener);
    }
    calls_advance(&admin->calls, now);
    for (struct request_call *call; (call = calls_take_overdue(&admin->calls));)
        request_continue(call->request, NULL);
    wheel_advance(&admin->deadlines, now);
    for (struct wheel_entry *due; (due = wheel_take(&admin->deadlines));) {
        struct request *request = CONTAINER_OF(due, struct request, deadline);
        if (request->stage == REQUEST_STREAMING)
            stream_keep_alive(request);
        else
            request_hang_up(request);
    }

    MHD_run(admin->daemon);
    MHD_UNSIGNED_LONG_LONG unused; /* A timeout can only mean that the daemon has work left. */
    if (MHD_get_timeout(admin->daemon, &unused) == MHD_YES)
        return LOOP_AGAIN;
    uint64_t next =
        clock_earlier(wheel_next(&admin->deadlines), calls_next_deadline(&admin->calls));
    return clock_earlier(next, admin->accept_again_at);
}

void server_drain(struct admin *admin, uint64_t deadline) {
    if (admin->daemon && admin->phase != ADMIN_CLOSING) {
        ev_io_stop(admin->loop.ev, &admin->listener);
        close(admin->listener.fd);
    }
    admin->phase = ADMIN_CLOSING;
    admin->accept_again_at = CLOCK_NEVER;
    admin->last_deadline = deadline;
    for (uint32_t i = 0; i < admin->requests.end; i++) {
        struct request *request = table_at(&admin->requests, i);
        if (!request)
            continue;
        if (request->stage == REQUEST_STREAMING)
            stream_end(request);
        else if (request->stage == REQUEST_NONE)
            request_hang_up(request);
        else if (request->stage == REQUEST_WAITING)
            calls_shorten(&admin->calls, &request->call->waiting, deadline);
        else if (request->deadline.deadline > deadline)
            wheel_add(&admin->deadlines, &request->deadline, deadline);
    }
}

void server_close(struct admin *admin) {
    if (!admin->daemon)
        return;
    /* The daemon cannot stop while a connection is suspended. */
    server_drain(admin, admin->loop.now);
    EACH_CALL(&admin->calls, struct request_call, call) {
        request_continue(call->request, NULL);
    }
    ev_io_stop(admin->loop.ev, &admin->activity);
    MHD_stop_daemon(admin->daemon);
    admin->daemon = NULL;
    table_free(&admin->requests);
}
