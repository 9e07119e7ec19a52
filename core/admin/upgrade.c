#include "admin/upgrade.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/address_file.h"
#include "admin/audit.h"
#include "admin/handlers.h"
#include "admin/routes.h"
#include "admin/stream.h"
#include "io/inherited.h"

// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot have them.
#define EACH_REQUEST(admin, request)                                                               \
    for (uint32_t index_ = 0; index_ < (admin)->requests.end; index_++)                            \
        for (struct request *request = table_at(&(admin)->requests, index_); request;              \
             (request) = NULL)
// NOLINTEND(bugprone-macro-parentheses)

static bool asks_for_upgrade(const struct request *request) {
    return request->stage == REQUEST_WAITING && request->route->handle == begin_upgrade;
}

/* TLS cannot be handed over. Its idle connections are closed early, as after `idle_timeout`, so
 * that their next requests come on new ones and wait. */
void upgrade_set_idle_aside(struct admin *admin) {
    EACH_REQUEST (admin, request) {
        if (request->stage == REQUEST_STREAMING)
            stream_end(request);
        if (request->stage != REQUEST_NONE || request->is_set_aside)
            continue;
        if (admin->is_saved || request->last || (request->certificate && request->authenticated)) {
            request_hang_up(request);
        } else if (!request->certificate) {
            request->is_set_aside = true;
            wheel_remove(&request->deadline);
            request_suspend(request, true);
        }
    }
}

/* Returns whether a request is under way. */
static bool settle(struct admin *admin) {
    admin->is_upgrading = true;
    admin->accept_again_at = CLOCK_NEVER;
    ev_io_stop(admin->loop.ev, &admin->listener);
    bool is_busy = false;
    EACH_REQUEST (admin, request)
        is_busy |= !request->is_set_aside && !asks_for_upgrade(request);
    return is_busy;
}

/* What is still under way will be answered by this process, which then closes the connection. */
static void pause_requests(struct admin *admin, struct error *failure) {
    EACH_REQUEST (admin, request) {
        request->last |= request->stage != REQUEST_NONE && !asks_for_upgrade(request);
        if (request->stage != REQUEST_NONE && request->route && request->route->uploads)
            error_set(failure, "an import is under way; try again when it has ended");
    }
    if (admin->backing_up)
        error_set(failure, "a backup is under way; try again when it has ended");
}

static void offer(const struct admin *admin, struct handover *out) {
    struct saved record = saved_record(&out->records, "admin");
    save_descriptor(out, record, "socket", admin->listener.fd);
    save_address(record, "asked", &admin->config->admin.listen);
    save_address(record, "bound", &admin->address);
    saved_end_record(record);
}

static void save(struct admin *admin, struct handover *out) {
    admin->is_saved = true;
    audit_flush(admin);
    EACH_REQUEST (admin, request) {
        if (!request->is_set_aside && !asks_for_upgrade(request))
            continue;
        struct saved record = saved_record(&out->records, "api");
        struct buffer *event = NULL;
        if (request->is_set_aside)
            save_descriptor(out, record, "socket", request->fd);
        else
            audit_foresee(request, MHD_HTTP_OK, &event);
        save_address(record, "peer", &request->peer);
        save_bytes(record, "event", buffer_slice(event));
        saved_end_record(record);
        buffer_release(&event);
    }
}

void upgrade_restore_admin(struct admin *admin, struct slice bytes) {
    struct tape tape = {0};
    const struct tape_item *record = saved_read(&tape, bytes);
    struct address peer = saved_address(record, "peer");
    struct sockaddr_storage name;
    socklen_t size = address_to_socket(&peer, &name);
    int fd = admin->certificate || !admin->daemon ? -1 : inherited_take(record, "socket");
    if (fd >= 0)
        MHD_add_connection(admin->daemon, fd, (struct sockaddr *)&name, size);
    if (saved_bytes(record, "event").size)
        audit_store(admin, saved_bytes(record, "event"), false);
    tape_release(&tape);
}

static void release(struct request *request) {
    request->is_set_aside = false;
    request_allow_idle(request);
    request_suspend(request, false);
}

/* The daemon shuts down each socket that it closes, so it gets a dead one in place of each that is
 * now the new process's. */
static void leave(struct admin *admin) {
    int ends[2] = {-1, -1};
    if (!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        close(ends[1]);
    EACH_REQUEST (admin, request) {
        request->last = true;
        if (request->is_set_aside) {
            dup3(ends[0], request->fd, O_CLOEXEC);
            release(request);
        }
    }
    if (ends[0] >= 0)
        close(ends[0]);
}

static void resume(struct admin *admin) {
    admin->is_upgrading = admin->is_saved = false;
    if (admin->daemon) {
        /* A failed process may have moved the address. */
        address_file_write(admin->config, &admin->address);
        ev_io_start(admin->loop.ev, &admin->listener);
    }
    EACH_REQUEST (admin, request)
        if (request->is_set_aside)
            release(request);
}

void upgrade_admin(struct admin *admin, const struct ORDER_UPGRADE *order) {
    struct upgrade_report report = {0};
    if (order->step == UPGRADE_OFFER && admin->daemon)
        offer(admin, &report.saved);
    else if (order->step == UPGRADE_SETTLE)
        report.is_busy = settle(admin);
    else if (order->step == UPGRADE_PAUSE)
        pause_requests(admin, &report.failure);
    else if (order->step == UPGRADE_SAVE)
        save(admin, &report.saved);
    else if (order->step == UPGRADE_RESUME)
        resume(admin);
    else if (order->step == UPGRADE_LEAVE)
        leave(admin);
    bus_flush(admin->bus, admin->outboxes);
    upgrade_send_report(admin->bus, order, &report);
}
