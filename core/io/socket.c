#include "io/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"

enum { KEEPALIVE_PROBES = 3 };

bool socket_set(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

bool socket_set_buffers(int fd, const struct listener_config *it) {
    return (!it->receive_buffer ||
            socket_set(fd, SOL_SOCKET, SO_RCVBUF, (int)it->receive_buffer)) &&
           (!it->send_buffer || socket_set(fd, SOL_SOCKET, SO_SNDBUF, (int)it->send_buffer));
}

static bool set_keepalive(int fd, uint32_t silence_ms) {
    int silence = (int)(silence_ms + 999) / 1000;
    return socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
           socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, silence) &&
           socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL,
                      (silence + KEEPALIVE_PROBES - 1) / KEEPALIVE_PROBES) &&
           socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

static bool set_stream_options(int fd, const struct listener_config *it) {
    return socket_set(fd, SOL_SOCKET, SO_REUSEPORT, it->reuse_port) &&
           socket_set(fd, IPPROTO_TCP, TCP_NODELAY, it->no_delay) &&
           (it->keepalive ? set_keepalive(fd, it->keepalive)
                          : socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 0));
}

static bool set_options(int fd, int family, const struct listener_config *it) {
    return socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
           (family != AF_INET6 || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
           set_stream_options(fd, it) && socket_set_buffers(fd, it);
}

static int get_option(int fd, int name) {
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* No call unsets a buffer's size. So it gets that of a new socket, which the kernel reports
 * doubled, and is then unlocked for the kernel to tune. */
static void reset_buffers(int fd) {
    int sample = socket(get_option(fd, SO_DOMAIN), get_option(fd, SO_TYPE) | SOCK_CLOEXEC, 0);
    if (sample < 0)
        return;
    socket_set(fd, SOL_SOCKET, SO_RCVBUF, get_option(sample, SO_RCVBUF) / 2);
    socket_set(fd, SOL_SOCKET, SO_SNDBUF, get_option(sample, SO_SNDBUF) / 2);
    socket_set(fd, SOL_SOCKET, SO_BUF_LOCK, 0);
    close(sample);
}

void socket_reconfigure(int fd, const struct listener_config *it) {
    if (get_option(fd, SO_BUF_LOCK) && !(it->receive_buffer && it->send_buffer))
        reset_buffers(fd);
    socket_set_buffers(fd, it);
    if (!listener_has_datagrams(it) && set_stream_options(fd, it))
        listen(fd, (int)it->backlog);
}

static const char *listen_advice(int failure) {
    switch (failure) {
    case EADDRINUSE:
        return ". Choose another port, or stop the program that has it, which `ss -lntup` shows";
    case EADDRNOTAVAIL:
        return ". This machine has no such address; 0.0.0.0 stands for all that it has";
    case EACCES:
        return ". A port below 1024 needs root or CAP_NET_BIND_SERVICE";
    default:
        return "";
    }
}

void socket_cannot_listen(const struct listener_config *listener, struct error *error) {
    int failure = errno;
    error_set(error, "cannot listen on %s: %s%s", address_format(&listener->listen).text,
              strerror(failure), listen_advice(failure));
}

int socket_listen(const struct listener_config *listener, struct address *bound,
                  struct error *error) {
    struct sockaddr_storage storage;
    struct sockaddr *name = (struct sockaddr *)&storage;
    socklen_t size = address_to_socket(&listener->listen, &storage);
    int fd = socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && set_options(fd, storage.ss_family, listener) && !bind(fd, name, size) &&
        !listen(fd, (int)listener->backlog) && !getsockname(fd, name, &size)) {
        *bound = address_from_socket(name);
        return fd;
    }
    socket_cannot_listen(listener, error);
    if (fd >= 0)
        close(fd);
    return -1;
}

int socket_listen_beside(const struct listener_config *listener, const int *others, size_t count,
                         struct address *bound, struct error *error) {
    struct listener_config sharing = *listener;
    sharing.reuse_port |= count > 0;
    bool *were_shared = memory_new(count + 1, sizeof *were_shared);
    for (size_t i = 0; i < count; i++) {
        were_shared[i] = get_option(others[i], SO_REUSEPORT);
        socket_set(others[i], SOL_SOCKET, SO_REUSEPORT, 1);
    }
    int fd = socket_listen(&sharing, bound, error);
    for (size_t i = 0; i < count; i++)
        socket_set(others[i], SOL_SOCKET, SO_REUSEPORT, were_shared[i]);
    if (fd >= 0)
        socket_set(fd, SOL_SOCKET, SO_REUSEPORT, listener->reuse_port);
    free(were_shared);
    return fd;
}

int socket_accept(int listener, struct address *peer) {
    struct sockaddr_storage storage;
    struct sockaddr *name = (struct sockaddr *)&storage;
    int fd = accept4(listener, name, &(socklen_t){sizeof storage}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        *peer = address_from_socket(name);
    return fd;
}

int socket_dial(const struct listener_config *listener, const struct address *peer) {
    struct sockaddr_storage storage;
    socklen_t size = address_to_socket(peer, &storage);
    int fd = socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (set_options(fd, storage.ss_family, listener) &&
                   (!connect(fd, (struct sockaddr *)&storage, size) || errno == EINPROGRESS)))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int socket_dial_result(int fd, const struct address *peer) {
    struct sockaddr_storage storage = {0};
    struct sockaddr *name = (struct sockaddr *)&storage;
    int cause = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) ||
        getsockname(fd, name, &(socklen_t){sizeof storage}))
        return errno;
    /* A socket that dials a free local port can be given that same port, and connect to itself. */
    struct address own = address_from_socket(name);
    return cause || memcmp(&own, peer, sizeof own) != 0 ? cause : ECONNREFUSED;
}

static bool is_passing(int cause) {
    return cause == EAGAIN || cause == EINTR;
}

ssize_t socket_read(int fd, uint8_t *into, size_t size) {
    ssize_t count = recv(fd, into, size, 0);
    return count >= 0 ? count : is_passing(errno) ? SOCKET_AGAIN : SOCKET_BROKEN;
}

bool socket_has_input(int fd) {
    int count = 0;
    return !ioctl(fd, FIONREAD, &count) && count > 0;
}

ssize_t socket_write(int fd, struct iovec *parts, size_t count) {
    ssize_t sent = count == 1 ? send(fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                              : sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                                        MSG_NOSIGNAL);
    return sent >= 0 ? sent : is_passing(errno) ? 0 : SOCKET_BROKEN;
}

void socket_abort(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(fd);
}
