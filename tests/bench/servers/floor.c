/* The least that a server of the benchmarks' frames can do: one epoll loop, with no script, no
 * objects, no limits and no checks. It trusts its load. Prints the port that it got. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "wire/native.h"

enum { REPORT = 0x0110, MIRROR = 0x0112, DOWNLOAD = 0x0115 };
enum { DESCRIPTOR_LIMIT = 1 << 20, READ_LIMIT = 1 << 20 };

/* The start of a frame, kept between two reads. */
static struct connection {
    uint8_t *rest;
    uint32_t rest_size;
    bool is_device;
} connections[DESCRIPTOR_LIMIT];

static uint8_t input[READ_LIMIT], output[2 * READ_LIMIT];
static int last_descriptor;

static uint32_t get32(const uint8_t *at) {
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static uint8_t *put(uint8_t *out, const void *bytes, size_t size) {
    memcpy(out, bytes, size);
    return out + size;
}

/* Passes one value of a report, and adds every unsigned integer in it to `sum`. */
static const uint8_t *add_up(const uint8_t *at, uint32_t *sum) {
    uint32_t total = 0;
    for (size_t left = 1; left; left--) {
        uint8_t tag = *at++;
        if (tag == 0xcd) {
            total += (uint32_t)at[0] << 8 | at[1];
            at += 2;
        } else if (tag < 0x80) {
            total += tag;
        } else if (tag == 0xcc) {
            total += *at++;
        } else if (tag < 0xa0) {
            left += tag & 0x0f;
        } else if (tag < 0xc0) {
            at += tag & 0x1f;
        } else if (tag == 0xdc) {
            left += (size_t)at[0] << 8 | at[1];
            at += 2;
        } else {
            at += tag == 0xcb || tag == 0xcf ? 8 : 4;
        }
    }
    *sum += total;
    return at;
}

static uint8_t *put_sum(uint8_t *out, const uint8_t *report) {
    uint32_t sums[2] = {0};
    for (unsigned pairs = *report++ & 0x0f; pairs; pairs--) {
        bool counts = report[1] == 'h' || report[1] == 'b' || report[1] == 's';
        report = add_up(report + 1 + (*report & 0x1f), &sums[counts]);
    }
    static const char START[] = "\x82\xa2ok\xc3\xa3sum\xce";
    return put(put(out, START, sizeof START - 1), &(uint32_t){htonl(sums[1])}, 4);
}

/* Sends that many bytes in notifications of 4 KiB, with a write for each 64. */
static void download(int fd, uint32_t size) {
    enum { CHUNK = 4096, BATCH = 64 };
    static uint8_t frames[BATCH][NATIVE_HEADER + CHUNK];
    for (int i = 0; i < BATCH; i++)
        put(frames[i], "MG\1\0\2\0\0\0\x10\0", NATIVE_HEADER);
    for (size_t left = size / CHUNK, count; left; left -= count) {
        count = left < BATCH ? left : BATCH;
        send(fd, frames, count * sizeof *frames, MSG_NOSIGNAL);
    }
}

static uint8_t *answer(int fd, uint8_t *out, const uint8_t *frame, size_t size) {
    const uint8_t *body = frame + NATIVE_HEAD_LIMIT;
    uint8_t *end = put(out, frame, NATIVE_HEAD_LIMIT);
    int type = frame[4] << 8 | frame[5];
    if (type == DOWNLOAD)
        download(fd, get32(body + 1));
    if (type == REPORT)
        end = put_sum(end, body);
    else if (type == MIRROR || type == DOWNLOAD)
        end = put(end, body, size - NATIVE_HEAD_LIMIT);
    out[3] = NATIVE_RESPONSE;
    put(out + 6, &(uint32_t){htonl((uint32_t)(end - out - NATIVE_HEADER))}, 4);
    return end;
}

/* Any HTTP call asks for this. */
static void broadcast(int caller) {
    static const char NOTICE[] = "MG\1\0\2\0\0\0\0\x0b\x81\xa8interval\x3c";
    static const char DONE[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";
    connections[caller].is_device = false;
    for (int fd = 0; fd <= last_descriptor; fd++)
        if (connections[fd].is_device)
            send(fd, NOTICE, sizeof NOTICE - 1, MSG_NOSIGNAL);
    send(caller, DONE, sizeof DONE - 1, MSG_NOSIGNAL);
}

/* Sockets block, so a write is whole. The load always reads. */
static void serve(int fd) {
    struct connection *connection = &connections[fd];
    uint8_t *at = input, *end = input, *out = output;
    if (connection->rest) {
        end = put(input, connection->rest, connection->rest_size);
        free(connection->rest);
        connection->rest = NULL;
    }
    ssize_t got = recv(fd, end, (size_t)(input + READ_LIMIT - end), 0);
    if (got <= 0) {
        connection->is_device = false;
        close(fd);
        return;
    }
    if (*input == 'P') {
        broadcast(fd);
        return;
    }
    end += got;
    for (size_t size; end - at >= NATIVE_HEADER; at += size) {
        if ((size = NATIVE_HEADER + (size_t)get32(at + 6)) > (size_t)(end - at))
            break;
        out = answer(fd, out, at, size);
    }
    if (out > output)
        send(fd, output, (size_t)(out - output), MSG_NOSIGNAL);
    connection->rest_size = (uint32_t)(end - at);
    if (at < end && (connection->rest = malloc(connection->rest_size)))
        put(connection->rest, at, connection->rest_size);
}

static void watch(int poller, int fd) {
    if (fd < 0 || fd >= DESCRIPTOR_LIMIT ||
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}))
        err(EXIT_FAILURE, "a new socket");
}

int main(void) {
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 4096) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
        err(EXIT_FAILURE, "listen");
    watch(poller, listener);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);

    for (struct epoll_event events[1024];;) {
        int count = epoll_wait(poller, events, sizeof events / sizeof *events, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd != listener) {
                serve(events[i].data.fd);
                continue;
            }
            int fd = accept(listener, NULL, NULL);
            watch(poller, fd);
            connections[fd].is_device = true;
            last_descriptor = fd > last_descriptor ? fd : last_descriptor;
        }
    }
}
