#include "app/app.h"

#include <signal.h>
#include <stdlib.h>

#include "app/drain.h"
#include "app/files.h"
#include "app/reload.h"
#include "app/system.h"
#include "base/log.h"
#include "base/thread.h"

static void on_signal(struct ev_loop *ev, ev_signal *watcher, int events) {
    (void)ev, (void)events;
    struct app *app = watcher->data;
    if (watcher->signum == SIGHUP)
        message_push(&app->reloads_asked, &(struct message){.type = BUS_MAIN}, (struct slice){0});
    else if (app->drain_asked)
        drain_exit_now("stopped at once by a second signal", 128 + watcher->signum);
    else
        drain_ask(app, watcher->signum == SIGTERM ? "SIGTERM" : "SIGINT");
}

static void receive(struct app *app, const struct message *message) {
    switch (message->kind) {
    case MESSAGE_RELOAD:
        message_push(&app->reloads_asked, message, (struct slice){0});
        break;
    case MESSAGE_SHUT_DOWN:
        drain_ask(app, "api");
        break;
    case MESSAGE_OPEN_FILE:
        files_open(app, message);
        break;
    case MESSAGE_CLOSE_FILE:
        files_close(app, message);
        break;
    default:
        app->reports_due--;
        if (message->size && !app->failure.text[0])
            error_set(&app->failure, "%.*s", (int)message->size, message->payload);
    }
}

static uint64_t turn(struct loop *loop) {
    struct app *app = CONTAINER_OF(loop, struct app, loop);
    for (const struct message *message; (message = inbox_next(&app->inbox));)
        receive(app, message);

    if (app->next_step && !app->reports_due && loop->now >= app->not_before) {
        app_step *step = app->next_step;
        app->next_step = NULL;
        step(app);
    }
    bool draining = app->drain_asked && !app->candidate;
    if (app->reloads_asked.size && (!app->next_step || draining))
        reload_begin(app);
    if (app->drain_asked && !app->next_step)
        drain_begin(app);
    drain_enforce(app);
    return app->next_step && !app->reports_due ? app->not_before : app->drain_deadline;
}

static void watch_signals(struct app *app) {
    static const int SIGNALS[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        ev_signal_init(&app->signals[i], on_signal, SIGNALS[i]);
        app->signals[i].data = app;
        ev_signal_start(app->loop.ev, &app->signals[i]);
    }
}

static bool serve(struct app *app, const struct config *config) {
    if (!crew_start(&app->crew, config, &app->failure)) {
        config_release(config);
        return false;
    }
    reload_deploy(app, config);
    loop_run(&app->loop);
    crew_finish(&app->crew);
    if (!app->config)
        return false;
    config_release(app->config);
    if (thread_any_astray())
        drain_exit_now("a client library did not stop; exiting without it", EXIT_SUCCESS);
    LOG(LOG_INFO, "stopped", {0});
    return true;
}

bool app_run(const char *path, struct error *error) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is a failed write, like a full disk */
    signal(SIGHUP, SIG_IGN);  /* until there is something to reload */
    struct config *config = app_load(path, error);
    if (!config)
        return false;
    log_configure(config->gateway.log_level, config->gateway.log_format);
    log_start();
    system_prepare(config);

    struct app app = {.path = path, .drain_deadline = CLOCK_NEVER};
    list_init(&app.files);
    bus_init(&app.crew.bus, config->gateway.reactors, config->gateway.workers,
             (unsigned)config->sink_count);
    app.inbox.channel = &app.crew.bus.channels[BUS_MAIN];
    loop_init(&app.loop, app.inbox.channel, turn);
    watch_signals(&app);
    bool served = serve(&app, config);

    for (size_t i = 0; i < COUNT_OF(app.signals); i++)
        ev_signal_stop(app.loop.ev, &app.signals[i]);
    files_clear(&app);
    chain_clear(&app.reloads_asked);
    loop_close(&app.loop);
    bus_close(&app.crew.bus);
    if (!log_stop())
        _Exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
    *error = app.failure;
    return served;
}
