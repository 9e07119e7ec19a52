#include "sink/courier.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"

enum { CLOSE_SLICES = 6 };

struct courier {
    struct driver_host *host;
    const struct config *config;
    const struct client_kind *kind;
    struct errand errand;
    pthread_t thread;
    sem_t wake;
    atomic_bool closing, delivered;
    ev_async returned;
    ev_timer deadline;
};

static atomic_bool any_astray;

static void on_interrupt(int number) {
    (void)number;
}

static void *run(void *argument) {
    struct courier *courier = argument;
    void *client = memory_new(1, courier->kind->size);
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    while (!courier->closing) {
        if (sem_wait(&courier->wake) || courier->closing)
            continue;
        if (!courier->kind->deliver(client, &courier->errand)) {
            errand_is_over(&courier->errand); /* the true cause of an interrupted call */
            courier->kind->hang_up(client);
        }
        courier->delivered = true;
        ev_async_send(courier->host->ev, &courier->returned);
    }
    courier->kind->hang_up(client);
    free(client);
    return NULL;
}

/* libmosquitto's connect and the TLS handshake of nats.c have no time limit, but a signal ends the
 * system call that they wait in. */
static void interrupt(struct courier *courier) {
    courier->errand.over = true;
    pthread_kill(courier->thread, SIGURG);
}

static void on_deadline(struct ev_loop *ev, ev_timer *timer, int events) {
    (void)ev, (void)events;
    interrupt(CONTAINER_OF(timer, struct courier, deadline));
}

static void on_returned(struct ev_loop *ev, ev_async *async, int events) {
    (void)events;
    struct courier *courier = CONTAINER_OF(async, struct courier, returned);
    if (!atomic_exchange(&courier->delivered, false))
        return;
    ev_timer_stop(ev, &courier->deadline);
    courier->host->finished(courier->host);
}

struct driver *courier_open(struct driver_host *host, const struct client_kind *kind) {
    struct courier *courier = memory_new(1, sizeof *courier);
    courier->host = host;
    courier->config = config_hold(host->config);
    courier->kind = kind;
    courier->errand.settings = host->settings;
    courier->errand.round = &host->round;
    sem_init(&courier->wake, 0, 0);
    ev_init(&courier->deadline, on_deadline);
    ev_async_init(&courier->returned, on_returned);
    ev_async_start(host->ev, &courier->returned);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    courier->thread = thread_start("courier", run, courier);
    return (struct driver *)courier;
}

void courier_send(struct driver *driver) {
    struct courier *courier = (struct courier *)driver;
    courier->errand.over = false;
    ev_timer_set(&courier->deadline, courier->errand.settings->timeout / 1e3,
                 ERRAND_SLICE_MS / 1e3);
    ev_timer_start(courier->host->ev, &courier->deadline);
    sem_post(&courier->wake);
}

static bool ends_soon(struct courier *courier) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    long nanoseconds = limit.tv_nsec + ERRAND_SLICE_MS * 1000000L;
    limit = (struct timespec){limit.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return !pthread_timedjoin_np(courier->thread, NULL, &limit);
}

void courier_close(struct driver *driver) {
    struct courier *courier = (struct courier *)driver;
    ev_timer_stop(courier->host->ev, &courier->deadline);
    ev_async_stop(courier->host->ev, &courier->returned);
    courier->closing = true;
    sem_post(&courier->wake);
    for (int slice = 0; !ends_soon(courier); slice++) {
        if (slice == CLOSE_SLICES) {
            any_astray = true;
            pthread_detach(courier->thread);
            return;
        }
        interrupt(courier);
    }
    sem_destroy(&courier->wake);
    config_release(courier->config);
    free(courier);
}

bool errand_is_over(struct errand *errand) {
    if (!errand->over)
        return false;
    error_set(&errand->round->failure, "no answer within %g s", errand->settings->timeout / 1e3);
    return true;
}

bool courier_any_astray(void) {
    return any_astray;
}
