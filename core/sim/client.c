#include "sim/client.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "wire/deflate.h"
#include "wire/tape.h"

enum { READ_SIZE = 16 << 10, FRAME_LIMIT = TAPE_INPUT_LIMIT, OUTPUT_LIMIT = 4 * FRAME_LIMIT };

/* Returns 0 or an errno. */
static int connect_within(int fd, const struct address *address, uint64_t timeout_ms) {
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(address, &to);
    if (connect(fd, (struct sockaddr *)&to, size) && errno != EINPROGRESS)
        return errno;
    int ready =
        poll(&(struct pollfd){fd, POLLOUT, 0}, 1, timeout_ms < INT_MAX ? (int)timeout_ms : INT_MAX);
    if (ready <= 0)
        return ready ? errno : ETIMEDOUT;
    int failure = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure;
}

bool client_connect(struct client *client, const struct address *address, uint64_t timeout_ms,
                    struct error *error) {
    struct sockaddr_storage to;
    address_to_socket(address, &to);
    int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_set(error, "cannot open a socket: %s", strerror(errno));
    int failure = connect_within(fd, address, timeout_ms);
    if (failure) {
        close(fd);
        return error_set(error, "cannot connect to %s: %s", address_format(address).text,
                         strerror(failure));
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *client = (struct client){.fd = fd};
    return true;
}

void client_close(struct client *client) {
    close(client->fd);
    buffer_release(&client->input);
    buffer_release(&client->output);
    buffer_release(&client->inflated);
}

void client_send(struct client *client, struct native_frame frame) {
    if (client->half_closed || client->failure)
        return;
    struct buffer *deflated = NULL;
    if (client->deflate && frame.body.size) {
        deflate_write(&deflated, frame.body);
        frame.body = buffer_slice(deflated);
        frame.flags |= NATIVE_DEFLATE;
    }
    uint8_t head[NATIVE_HEAD_LIMIT];
    native_put_head(head, &frame);
    buffer_append(&client->output, slice_of(head, native_head_size(frame.flags)));
    buffer_append(&client->output, frame.body);
    buffer_release(&deflated);
}

void client_half_close(struct client *client) {
    client->half_closed = true;
    if (shutdown(client->fd, SHUT_WR) && !client->failure)
        client->failure = errno;
}

/* A peer that sends requests and reads no responses must not fill our memory. */
static bool may_read(const struct client *client) {
    return !client->ended && buffer_size(client->output) < OUTPUT_LIMIT;
}

short client_events(const struct client *client) {
    return (short)((may_read(client) ? POLLIN : 0) | (client->output ? POLLOUT : 0));
}

/* Reading goes on after a failure here: the gateway may have said why it closed. */
static void write_some(struct client *client) {
    struct slice bytes = buffer_slice(client->output);
    ssize_t written = send(client->fd, bytes.bytes, bytes.size, MSG_NOSIGNAL);
    if (written >= 0)
        client->output->start += (size_t)written;
    else if (errno != EAGAIN)
        client->failure = errno;
    if (client->failure || !buffer_size(client->output))
        buffer_release(&client->output);
}

static void read_some(struct client *client) {
    if (!buffer_size(client->input))
        buffer_clear(client->input);
    uint8_t *room = buffer_reserve(&client->input, READ_SIZE);
    ssize_t size = recv(client->fd, room, buffer_room(client->input), 0);
    if (size > 0) {
        client->input->end += (size_t)size;
    } else if (size == 0) {
        client->ended = true;
    } else if (errno != EAGAIN) {
        client->ended = true;
        client->failure = errno;
    }
}

void client_transfer(struct client *client) {
    if (client->output)
        write_some(client);
    if (may_read(client))
        read_some(client);
}

static const char *describe(enum native_result result) {
    switch (result) {
    case NATIVE_BAD_MAGIC:
        return "it does not start with \"MG\"; is this a native listener?";
    case NATIVE_BAD_VERSION:
        return "its version is not 1";
    case NATIVE_BAD_FLAGS:
        return "its flags are not valid";
    case NATIVE_TOO_SHORT:
        return "it is too short for its sequence";
    case NATIVE_TOO_LARGE:
        return "it is larger than 128 MiB";
    default:
        return NULL;
    }
}

enum client_result client_take(struct client *client, struct native_frame *frame,
                               struct error *error) {
    struct slice rest = buffer_slice(client->input);
    enum native_result result = native_take(&rest, FRAME_LIMIT, frame);
    if (result == NATIVE_PARTIAL)
        return CLIENT_NO_FRAME;
    const char *fault = describe(result);
    client->input->start = client->input->end - rest.size;
    if (!fault && frame->flags & NATIVE_DEFLATE) {
        buffer_clear(client->inflated);
        fault = deflate_read(&client->inflated, frame->body, FRAME_LIMIT);
        frame->body = buffer_slice(client->inflated);
        frame->flags ^= NATIVE_DEFLATE;
    }
    if (!fault)
        return CLIENT_FRAME;
    error_set(error, "a bad frame arrived: %s", fault);
    return CLIENT_BAD_FRAME;
}
