#include "sim/client.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

#include "wire/deflate.h"
#include "wire/tape.h"

enum { READ_SIZE = 16 << 10, DATAGRAM_LIMIT = 64 << 10 };
enum { FRAME_LIMIT = TAPE_INPUT_LIMIT, OUTPUT_LIMIT = 4 * FRAME_LIMIT };

static bool bind_source(int fd, const struct address *source) {
    struct sockaddr_storage from;
    socklen_t size = address_to_socket(source, &from);
    /* The port is then chosen by `connect`, which knows the target and so has far more to pick. */
    return !setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) &&
           !bind(fd, (struct sockaddr *)&from, size);
}

int client_begin(struct client *client, struct client_route route) {
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(route.to, &to);
    int type = route.has_datagrams ? SOCK_DGRAM : SOCK_STREAM;
    int fd = socket(to.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *client = (struct client){.fd = fd, .has_datagrams = route.has_datagrams};
    if (fd < 0)
        return errno;
    if (!route.has_datagrams)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (route.receive_buffer)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &route.receive_buffer, sizeof(int));
    if ((!route.from || bind_source(fd, route.from)) &&
        (!connect(fd, (struct sockaddr *)&to, size) || errno == EINPROGRESS))
        return 0;
    int failure = errno;
    close(fd);
    return failure;
}

int client_connect_result(const struct client *client) {
    int failure = 0;
    getsockopt(client->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure;
}

bool client_connect(struct client *client, const struct address *address, uint64_t timeout_ms,
                    struct error *error) {
    int failure = client_begin(client, (struct client_route){address});
    if (!failure) {
        int ready = poll(&(struct pollfd){client->fd, POLLOUT, 0}, 1,
                         timeout_ms < INT_MAX ? (int)timeout_ms : INT_MAX);
        failure = ready > 0 ? client_connect_result(client) : ready ? errno : ETIMEDOUT;
        if (failure)
            client_close(client);
    }
    return !failure || error_set(error, "cannot connect to %s: %s", address_format(address).text,
                                 strerror(failure));
}

void client_close(struct client *client) {
    SSL_free(client->tls);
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
    if (client->tls)
        SSL_shutdown(client->tls);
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

static size_t within(size_t size, uint32_t limit) {
    return limit && limit < size ? limit : size;
}

/* Reading goes on after a failure here: the gateway may have said why it closed. */
void client_write(struct client *client) {
    if (!client->output)
        return;
    struct slice bytes = buffer_slice(client->output);
    bytes.size = within(bytes.size, client->write_limit);
    ssize_t written = client->tls ? secure_write(client->tls, bytes, &client->fault)
                                  : send(client->fd, bytes.bytes, bytes.size, MSG_NOSIGNAL);
    if (written >= 0)
        client->output->start += (size_t)written;
    else if (errno != EAGAIN)
        client->failure = errno;
    if (client->failure || !buffer_size(client->output))
        buffer_release(&client->output);
}

void client_read(struct client *client) {
    if (!may_read(client))
        return;
    if (!buffer_size(client->input))
        buffer_clear(client->input);
    uint8_t *room =
        buffer_reserve(&client->input, client->has_datagrams ? DATAGRAM_LIMIT : READ_SIZE);
    /* Without a limit, at least a whole record, so that none waits inside TLS. */
    size_t most = within(buffer_room(client->input), client->read_limit);
    ssize_t size = client->tls ? secure_read(client->tls, room, most, &client->fault)
                               : recv(client->fd, room, most, 0);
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
    client_write(client);
    client_read(client);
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
    if (result == NATIVE_PARTIAL) {
        if (!rest.size) /* a quiet device owns no buffer */
            buffer_release(&client->input);
        buffer_release(&client->inflated);
        return CLIENT_NO_FRAME;
    }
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
