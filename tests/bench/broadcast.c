/* Times a broadcast from the devices' side, and is the bare server to compare with.
 *
 *   broadcast serve PORT N          answers N joins, and on a trigger loops over send()
 *   broadcast time PORT N ROUNDS    plays N devices; prints each round's microseconds
 */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "wire/native.h"

enum { JOIN = 0x0100, TRIGGER = 0x0101, NOTICE = 0x0200 };

static const char NOTICE_BODY[] = "\x82\xa8interval\x3c\xa4mode\xa3"
                                  "eco";

static int must(int result, const char *what) {
    if (result >= 0)
        return result;
    fprintf(stderr, "broadcast: %s: %s\n", what, strerror(errno));
    exit(EXIT_FAILURE);
}

static struct sockaddr_in loopback(uint32_t host, int port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK + host)}};
}

static void send_frame(int fd, uint8_t flags, uint16_t type) {
    uint8_t head[NATIVE_HEAD_LIMIT];
    native_put_head(head, &(struct native_frame){flags, type});
    must((int)send(fd, head, native_head_size(flags), 0), "send");
}

static void receive(int fd, size_t size) {
    uint8_t bytes[64];
    if (recv(fd, bytes, size, MSG_WAITALL) != (ssize_t)size)
        must(-1, "a frame is missing");
}

static struct buffer *notice(void) {
    struct buffer *frame = NULL;
    native_append(&frame, &(struct native_frame){.type = NOTICE, .body = slice_text(NOTICE_BODY)});
    return frame;
}

/* The first connection is the one that triggers. */
static void serve(int port, int count) {
    int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct sockaddr_in address = loopback(0, port);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    must(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
    must(listen(listener, 4096), "listen");
    puts("ready");
    fflush(stdout);

    int trigger = must(accept(listener, NULL, NULL), "accept");
    int *devices = memory_new((size_t)count, sizeof *devices);
    for (int i = 0; i < count; i++) {
        devices[i] = must(accept(listener, NULL, NULL), "accept");
        receive(devices[i], NATIVE_HEAD_LIMIT);
        send_frame(devices[i], NATIVE_RESPONSE, JOIN);
    }
    struct buffer *frame = notice();
    for (uint8_t head[NATIVE_HEADER]; recv(trigger, head, sizeof head, MSG_WAITALL) > 0;)
        for (int i = 0; i < count; i++)
            send(devices[i], frame->bytes, buffer_size(frame), 0);
    buffer_release(&frame);
    free(devices);
}

static int connect_from(uint32_t host, int port) {
    int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct sockaddr_in from = loopback(host, 0), to = loopback(0, port);
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    must(bind(fd, (struct sockaddr *)&from, sizeof from), "bind");
    must(connect(fd, (struct sockaddr *)&to, sizeof to), "connect");
    return fd;
}

static void time_rounds(int port, int count, int rounds) {
    int trigger = connect_from(0, port), poller = must(epoll_create1(0), "epoll");
    for (int i = 0; i < count; i++) {
        int fd = connect_from(256 + (uint32_t)i % 250, port);
        send_frame(fd, NATIVE_REQUEST, JOIN);
        receive(fd, NATIVE_HEAD_LIMIT);
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
    }
    while (rounds--) {
        uint64_t start = clock_us();
        send_frame(trigger, 0, TRIGGER);
        for (int left = count; left > 0;) {
            struct epoll_event events[256];
            int ready = epoll_wait(poller, events, COUNT_OF(events), 10000);
            must(ready - 1, "a device got nothing");
            for (int i = 0; i < ready; i++, left--)
                receive(events[i].data.fd, NATIVE_HEADER + strlen(NOTICE_BODY));
        }
        printf("%llu\n", (unsigned long long)(clock_us() - start));
    }
}

int main(int argc, char **argv) {
    int numbers[3] = {0};
    for (int i = 2; i < argc && i < 5; i++)
        numbers[i - 2] = (int)strtol(argv[i], NULL, 10);
    if (argc == 4 && !strcmp(argv[1], "serve"))
        serve(numbers[0], numbers[1]);
    else if (argc == 5 && !strcmp(argv[1], "time"))
        time_rounds(numbers[0], numbers[1], numbers[2]);
    else
        return 2;
    return EXIT_SUCCESS;
}
