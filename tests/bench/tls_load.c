/* The load of tls.py: devices with one report in flight each, over TLS. It checks every answer.
 *
 *     tls-load PORT SERVER_PID DEVICES WARM_UP_MS MEASURED_MS GROUP ROOT_PEM [CLIENT_PEM]
 *
 * Once all have been answered it prints "idle" and awaits a line. Then it prints its figures. */
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sim/client.h"
#include "wire/pack.h"

enum { REPORT = 0x0110, PATIENCE_MS = 10000, EVENT_LIMIT = 256 };

struct device {
    struct client client;
    uint32_t sequence, sum;
};

static struct error error;

static void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "tls-load: %s\n", what);
    _Exit(EXIT_FAILURE);
}

static void report(struct device *device) {
    uint32_t humidity = ++device->sequence * 7 % 100, battery = 3000 + device->sequence % 1200;
    struct buffer *body = NULL;
    pack_map(&body, 6);
    pack_text(&body, "id"), pack_text(&body, "dev-00001");
    pack_text(&body, "ts"), pack_uint32(&body, 1700000000 + device->sequence);
    pack_text(&body, "temp"), pack_double(&body, 21.55);
    pack_text(&body, "hum"), pack_uint32(&body, humidity);
    pack_text(&body, "bat"), pack_uint32(&body, battery);
    pack_text(&body, "samples"), pack_array(&body, 0);
    device->sum = humidity + battery;
    client_send(&device->client, (struct native_frame){NATIVE_REQUEST, REPORT, device->sequence,
                                                       buffer_slice(body)});
    client_write(&device->client);
    require(!device->client.output, "a socket is full");
    buffer_release(&body);
}

/* False if the answer has not come yet. */
static bool take_answer(struct device *device) {
    struct native_frame frame;
    client_read(&device->client);
    require(!device->client.ended, "the server closed a connection");
    if (client_take(&device->client, &frame, &error) != CLIENT_FRAME)
        return false;
    uint8_t sum[] = {0xa3, 's', 'u', 'm', 0xcd, (uint8_t)(device->sum >> 8), (uint8_t)device->sum};
    require(frame.flags == NATIVE_RESPONSE && frame.sequence == device->sequence &&
                memmem(frame.body.bytes, frame.body.size, sum, sizeof sum),
            "an answer is wrong");
    return true;
}

/* Returns how many answers came. With `again`, each brings the next report. */
static uint64_t collect(int poller, bool again) {
    struct epoll_event events[EVENT_LIMIT];
    int ready = epoll_wait(poller, events, EVENT_LIMIT, PATIENCE_MS);
    require(ready > 0, "no answer came");
    uint64_t answers = 0;
    for (int i = 0; i < ready; i++) {
        bool answered = take_answer(events[i].data.ptr);
        answers += answered;
        if (answered && again)
            report(events[i].data.ptr);
    }
    return answers;
}

static uint64_t run_for(int poller, uint64_t ms) {
    uint64_t answers = 0;
    for (uint64_t end = clock_ms() + ms; clock_ms() < end;)
        answers += collect(poller, true);
    return answers;
}

static double cpu_us(pid_t pid) {
    clockid_t clock;
    struct timespec used = {0};
    require(!clock_getcpuclockid(pid, &clock) && !clock_gettime(clock, &used), "no such server");
    return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

static void join(struct device *device, const struct address *server, SSL_CTX *tls, int poller) {
    struct client *client = &device->client;
    require(client_connect(client, server, PATIENCE_MS, &error), error.text);
    client->tls = secure_connect(tls, client->fd, PATIENCE_MS, &error);
    require(client->tls, error.text);
    epoll_ctl(poller, EPOLL_CTL_ADD, client->fd, &(struct epoll_event){EPOLLIN, {.ptr = device}});
    report(device);
    while (!collect(poller, false))
        continue;
}

int main(int argc, char **argv) {
    require(argc >= 8, "see the top of tls_load.c for the arguments");
    struct address server = address_of(AF_INET, "\x7f\0\0\1", (uint16_t)strtoul(argv[1], NULL, 10));
    pid_t pid = (pid_t)strtol(argv[2], NULL, 10);
    size_t count = strtoul(argv[3], NULL, 10);
    struct secure_options options = {"127.0.0.1", argv[7], argv[8]};
    SSL_CTX *tls = secure_context(&options, &error);
    require(tls, error.text);
    require(SSL_CTX_set1_groups_list(tls, argv[6]), "no such group");
    struct device *devices = memory_new(count, sizeof *devices);
    int poller = epoll_create1(0);

    double before = cpu_us(pid);
    for (size_t i = 0; i < count; i++)
        join(&devices[i], &server, tls, poller);
    double joining = (cpu_us(pid) - before) / (double)count;
    puts("idle");
    fflush(stdout);
    getchar();

    for (size_t i = 0; i < count; i++)
        report(&devices[i]);
    run_for(poller, strtoul(argv[4], NULL, 10));
    before = cpu_us(pid);
    uint64_t answers = run_for(poller, strtoul(argv[5], NULL, 10));
    printf("{\"request_us\": %.2f, \"connect_us\": %.0f, \"cipher\": \"%s\"}\n",
           (cpu_us(pid) - before) / (double)(answers ? answers : 1), joining,
           SSL_get_cipher_name(devices->client.tls));
    free(devices);
    return EXIT_SUCCESS;
}
