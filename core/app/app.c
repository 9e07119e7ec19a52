/* Start-up, a reload and the shutdown are each a series of steps. A step gives an order, and the
 * next one runs when every thread that got it has reported. */
#include "app/app.h"

#include <signal.h>
#include <stdlib.h>

#include "app/crew.h"
#include "app/system.h"
#include "base/log.h"
#include "io/loop.h"
#include "script/script.h"

struct app;
typedef void app_step(struct app *app);

struct app {
    struct loop loop;
    struct inbox inbox;
    struct crew crew;
    ev_signal signals[3];

    const char *path;
    const struct config *config;    /* NULL until start-up has ended */
    const struct config *candidate; /* being loaded by the threads */

    app_step *next_step; /* NULL while nothing is under way */
    unsigned reports_due;
    struct error failure; /* the first that was reported, or empty */
    bool reload_wanted, stop_wanted;
    uint64_t stop_deadline;
};

struct config *app_load(const char *path, struct error *error) {
    struct config *config = config_load(path, error);
    if (!config || script_survey(config, error))
        return config;
    config_release(config);
    return NULL;
}

static void order(struct app *app, unsigned roles, enum message_kind kind, app_step *then) {
    app->reports_due = crew_order(&app->crew, roles, kind, app->candidate);
    app->next_step = then;
}

static void leave_loop(struct app *app) {
    loop_stop(&app->loop);
    app->reports_due = 1; /* no step follows */
}

static void stop_threads(struct app *app) {
    order(app, CREW_ALL, MESSAGE_STOP, leave_loop);
}

static void drain_workers(struct app *app) {
    order(app, CREW_WORKERS, MESSAGE_DRAIN, stop_threads);
}

static void drain_reactors(struct app *app) {
    order(app, CREW_REACTORS, MESSAGE_DRAIN, drain_workers);
}

static void log_failed_reload(const struct error *error) {
    LOG(LOG_ERROR, "reload failed; nothing was changed", log_text("error", error->text));
}

static void after_discard(struct app *app) {
    config_release(app->candidate);
    app->candidate = NULL;
    if (!app->config) {
        stop_threads(app);
        return;
    }
    log_failed_reload(&app->failure);
    app->failure.text[0] = '\0';
}

static void after_commit(struct app *app) {
    const struct gateway_config *gateway = &app->candidate->gateway;
    log_configure(gateway->log_level, gateway->log_format);
    if (app->config)
        LOG(LOG_INFO, "reloaded", log_text("config", app->path));
    else
        LOG(LOG_INFO, "ready", log_text("version", MOONGATE_VERSION),
            log_number("reactors", gateway->reactors), log_number("workers", gateway->workers));
    config_release(app->config);
    app->config = app->candidate;
    app->candidate = NULL;
}

static void after_prepare(struct app *app) {
    if (app->failure.text[0])
        order(app, CREW_WORKERS, MESSAGE_DISCARD, after_discard);
    else
        order(app, CREW_ALL, MESSAGE_COMMIT, after_commit);
}

static void deploy(struct app *app, const struct config *config) {
    app->candidate = config;
    order(app, CREW_WORKERS, MESSAGE_PREPARE, after_prepare);
}

static void reload(struct app *app) {
    struct error error;
    app->reload_wanted = false;
    struct config *config = app_load(app->path, &error);
    if (config && config_succeed(config, app->config, &error)) {
        deploy(app, config);
        return;
    }
    config_release(config);
    log_failed_reload(&error);
}

static _Noreturn void exit_now(const char *message, int status) {
    LOG(LOG_WARN, message, {0});
    log_stop();
    _Exit(status);
}

static void on_signal(struct ev_loop *ev, ev_signal *watcher, int events) {
    (void)ev, (void)events;
    struct app *app = watcher->data;
    if (watcher->signum == SIGHUP) {
        app->reload_wanted = true;
        return;
    }
    if (app->stop_wanted)
        exit_now("stopped at once by a second signal", 128 + watcher->signum);
    const struct config *config = app->config ? app->config : app->candidate;
    app->stop_wanted = true;
    app->stop_deadline = app->loop.now + (config ? config->gateway.drain_timeout : 0);
    LOG(LOG_INFO, "draining", log_text("signal", sigabbrev_np(watcher->signum)));
}

static uint64_t turn(struct loop *loop) {
    struct app *app = CONTAINER_OF(loop, struct app, loop);
    for (const struct message *report; (report = inbox_next(&app->inbox)); app->reports_due--)
        if (report->size && !app->failure.text[0])
            error_set(&app->failure, "%.*s", (int)report->size, report->payload);

    if (!app->reports_due && app->next_step) {
        app_step *step = app->next_step;
        app->next_step = NULL;
        step(app);
    }
    if (!app->reports_due && app->stop_wanted)
        order(app, CREW_ACCEPTOR, MESSAGE_DRAIN, drain_reactors);
    else if (!app->reports_due && app->reload_wanted)
        reload(app);
    if (loop->now >= app->stop_deadline)
        exit_now("drain_timeout has passed; what was still open is cut off", EXIT_SUCCESS);
    return app->stop_deadline;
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
    deploy(app, config);
    loop_run(&app->loop);
    crew_finish(&app->crew);
    if (!app->config)
        return false;
    config_release(app->config);
    LOG(LOG_INFO, "stopped", {0});
    return true;
}

bool app_run(const char *path, struct error *error) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN); /* until there is something to reload */
    struct config *config = app_load(path, error);
    if (!config)
        return false;
    log_configure(config->gateway.log_level, config->gateway.log_format);
    log_start();
    system_prepare(config);

    struct app app = {.path = path, .stop_deadline = CLOCK_NEVER};
    bus_init(&app.crew.bus, config->gateway.reactors, config->gateway.workers);
    app.inbox.channel = &app.crew.bus.main;
    loop_init(&app.loop, app.inbox.channel, turn);
    watch_signals(&app);
    bool served = serve(&app, config);

    for (size_t i = 0; i < COUNT_OF(app.signals); i++)
        ev_signal_stop(app.loop.ev, &app.signals[i]);
    loop_close(&app.loop);
    bus_close(&app.crew.bus);
    log_stop();
    *error = app.failure;
    return served;
}
