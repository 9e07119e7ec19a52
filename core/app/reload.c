#include "app/reload.h"

#include <malloc.h>

#include "app/drain.h"
#include "app/notify.h"
#include "app/revoke.h"
#include "app/system.h"
#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_admin.h"
#include "bus/to_main.h"
#include "config/succession.h"

static const char DRAINING[] = "the gateway is draining";

static void conclude(struct app *app, const char *failure) {
    struct buffer *payload = NULL;
    metric_add(METRIC_RELOADS + (failure != NULL), 1);
    /* This comes first, since whoever sees the log or systemd's notice may ask for the status. */
    if (app->threads.admin)
        bus_send_now(&app->threads.bus, BUS_ADMIN, NO_HANDLE,
                     MESSAGE_WITHOUT_FIELDS(ADMIN_RELOADED), slice_text(failure ? failure : ""));
    if (failure) {
        LOG(LOG_ERROR, "reload failed; nothing was changed", log_text("error", failure));
        outcome_pack_error(&payload, "reload_failed", failure);
    } else {
        LOG(LOG_INFO, "reloaded", log_text("config", app->path));
    }
    if (!app->drain_asked)
        notify_ready(failure);
    for (const struct message *asked; (asked = message_first(&app->reloads_under_way));) {
        struct caller caller = FIELDS(asked, MAIN_RELOAD)->caller;
        if (caller.address != BUS_MAIN)
            caller_answer_now(&app->threads.bus, caller, failure ? OUTCOME_FAILED : OUTCOME_OK,
                              buffer_slice(payload));
        message_drop_first(&app->reloads_under_way);
    }
    buffer_release(&payload);
}

static void after_discard(struct app *app) {
    threads_free_stopped_sinks(&app->threads);
    config_release(app->candidate);
    app->candidate = NULL;
    if (!app->config) {
        drain_stop_threads(app);
        return;
    }
    conclude(app, app->failure.text);
    app->failure.text[0] = '\0';
}

void reload_announce_ready(const struct app *app, const struct gateway_config *gateway) {
    LOG(LOG_INFO, "ready", log_text("version", MOONGATE_VERSION),
        log_number("reactors", gateway->reactors), log_number("workers", gateway->workers));
    if (!app->drain_asked)
        notify_ready(NULL);
}

static void after_commit(struct app *app) {
    const struct gateway_config *gateway = &app->candidate->gateway;
    log_configure(gateway->log_level, gateway->log_format);
    app->signals.stop_limit_ms = drain_limit_ms(app->candidate);
    if (app->config) {
        revoke_reloaded(app, app->config, app->candidate);
        conclude(app, NULL);
    } else if (app->predecessor < 0) {
        malloc_trim(0); /* Checking the scripts and probing the compiler have freed megabytes. */
        reload_announce_ready(app, gateway);
    }
    config_release(app->config);
    app->config = app->candidate;
    app->is_committed = false;
    app->candidate = NULL;
}

static void finish_commit(struct app *app) {
    threads_free_stopped_sinks(&app->threads);
    after_commit(app);
}

/* By now the acceptor has given the reactors the last connection of each removed listener. */
static void drain_removed_listeners(struct app *app) {
    struct listener_set removed = {0};
    for (size_t i = 0; i < app->candidate->listener_count; i++) {
        if (!config_has_listener(app->config, i) || config_has_listener(app->candidate, i))
            continue;
        removed.has[i] = true;
        app->reactors_draining[i] = app->threads.bus.reactor_count;
        LOG(LOG_INFO, "draining a removed listener",
            log_text("listener", app->config->listeners[i].block.name));
    }
    threads_stop_removed_sinks(&app->threads);
    app_order(app, THREADS_REACTORS, MESSAGE(ORDER_DRAIN_LISTENERS, removed), finish_commit);
    app->awaited |= THREADS_STOPPED_SINKS;
}

/* A thread commits only after those to which it may then name a new script, listener or sink. */
static void commit_acceptor_and_sinks(struct app *app) {
    app_order(app, THREADS_ACCEPTOR | THREADS_SINKS, MESSAGE(ORDER_COMMIT, app->candidate),
              drain_removed_listeners);
}

static void commit_reactors_and_admin(struct app *app) {
    app_order(app, THREADS_REACTORS | THREADS_ADMIN, MESSAGE(ORDER_COMMIT, app->candidate),
              commit_acceptor_and_sinks);
}

static void commit_store_and_cluster(struct app *app) {
    app_order(app, THREADS_STORE | THREADS_CLUSTER, MESSAGE(ORDER_COMMIT, app->candidate),
              commit_reactors_and_admin);
}

static void drain_removed_sinks(struct app *app) {
    app->is_committed = app->config != NULL;
    threads_mark_removed_sinks(&app->threads, app->candidate);
    app_order(app, THREADS_REMOVED_SINKS, MESSAGE_WITHOUT_FIELDS(ORDER_DRAIN),
              commit_store_and_cluster);
}

static void discard(struct app *app) {
    if (app->config)
        threads_mark_removed_sinks(&app->threads, app->config);
    threads_stop_removed_sinks(&app->threads);
    app_order(app, THREADS_WORKERS | THREADS_ADMIN, MESSAGE_WITHOUT_FIELDS(ORDER_DISCARD),
              after_discard);
    app->awaited |= THREADS_STOPPED_SINKS;
}

static void commit_or_discard(struct app *app) {
    if (app->failure.text[0])
        discard(app);
    else
        app_order(app, THREADS_WORKERS, MESSAGE(ORDER_COMMIT, app->candidate), drain_removed_sinks);
}

/* Ports are opened last, so that no device reaches one that a failure then closes again. At
 * start-up they are open already. */
static void after_prepare(struct app *app) {
    if (!app->config) /* All threads have started, and no device has connected yet. */
        metric_set(METRIC_DESCRIPTORS, system_count_descriptors());
    if (app->config && !app->failure.text[0] &&
        threads_add_sinks(&app->threads, app->candidate, &app->failure))
        app_order(app, THREADS_ACCEPTOR, MESSAGE(ORDER_PREPARE, app->candidate), commit_or_discard);
    else
        commit_or_discard(app);
}

void reload_deploy(struct app *app, const struct config *config) {
    app->candidate = config;
    app_order(app, THREADS_WORKERS | THREADS_ADMIN, MESSAGE(ORDER_PREPARE, app->candidate),
              after_prepare);
}

/* One reload serves all callers, so one of them is enough to force it. */
static bool is_forced(const struct app *app) {
    struct message_walk walk = {app->reloads_under_way.head};
    for (const struct message *asked; (asked = message_walk_next(&walk));)
        if (FIELDS(asked, MAIN_RELOAD)->force)
            return true;
    return false;
}

void reload_begin(struct app *app) {
    chain_splice(&app->reloads_under_way, &app->reloads_asked);
    if (app->drain_asked) {
        conclude(app, DRAINING);
        return;
    }
    notify_reloading();
    loader_ask(&app->loader, message_first(&app->reloads_under_way));
}

void reload_continue(struct app *app, struct slice failure) {
    if (!app->reloads_under_way.size) /* A drain has cut it short. */
        return;
    struct error error;
    error_set(&error, "%.*s", (int)failure.size, failure.bytes);
    struct config *config = atomic_exchange(&app->loader.loaded, NULL);
    struct listener_set drained;
    for (size_t i = 0; i < CONFIG_BLOCK_LIMIT; i++)
        drained.has[i] = !app->reactors_draining[i];
    if (config && config_succeed(config, app->config, &drained, &error) &&
        system_has_room_for_sinks(app->config, config, &error) &&
        (is_forced(app) || revoke_is_plausible(app->config, config, &error))) {
        reload_deploy(app, config);
        return;
    }
    config_release(config);
    conclude(app, error.text);
}

void reload_note_drained(struct app *app, const struct listener_set *listeners) {
    for (size_t i = 0; i < CONFIG_BLOCK_LIMIT; i++)
        if (listeners->has[i] && !--app->reactors_draining[i])
            LOG(LOG_INFO, "a removed listener is drained",
                log_text("listener", app->config->listeners[i].block.name));
}

bool reload_cut_short(struct app *app) {
    if (app->is_committed)
        after_commit(app);
    else if (app->reloads_under_way.size)
        conclude(app, DRAINING); /* The candidate stays, since workers may still be reading it. */
    return app->config != NULL;
}
