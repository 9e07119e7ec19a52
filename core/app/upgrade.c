#include "app/upgrade.h"

#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/drain.h"
#include "app/notify.h"
#include "app/successor.h"
#include "app/upgrade_steps.h"
#include "base/log.h"
#include "base/metrics.h"
#include "bus/to_main.h"
#include "bus/to_reactor.h"
#include "config/device_list.h"
#include "config/tickets.h"
#include "io/relay.h"
#include "reactor/saving.h"
#include "shared/numbers.h"
#include "shared/values.h"

/* Work that was under way gets SETTLE_MS while devices are still served. Handlers that have begun
 * since then get PAUSE_MS more, for which every device waits. */
enum { SETTLE_MS = 2000, PAUSE_MS = 400, REAP_MS = 200 };

/* A handler that waits only for the store gets this many commits after that. */
enum { LAST_COMMITS = 4 };

static void add_connections(void *count, const char *thread, const _Atomic uint64_t *values) {
    (void)thread;
    *(uint64_t *)count += values[METRIC_CONNECTIONS];
}

static bool make_offer(struct app *app) {
    uint64_t connections = 0;
    metrics_visit(add_connections, &connections);
    struct saved record = saved_record(&app->round.saved.records, "offer");
    save_number(record, "version", SAVED_VERSION);
    save_text(record, "binary", app->binary);
    save_number(record, "connections", connections);
    save_number(record, "listed_devices", device_list_count(app->config->devices.list));
    saved_end_record(record);
    saving_offer_scripts(app->config, &app->round.saved.records);
    return upgrade_step(app, THREADS_ACCEPTOR | THREADS_ADMIN | THREADS_STORE | THREADS_CLUSTER,
                        UPGRADE_OFFER);
}

static bool is_reload_awaited(const struct app *app) {
    struct message_walk walk = {app->reloads_asked.head};
    for (const struct message *asked; (asked = message_walk_next(&walk));)
        if (FIELDS(asked, MAIN_RELOAD)->caller.address != BUS_MAIN)
            return true;
    return false;
}

static void close_dropped(struct app *app, struct slice keys) {
    struct bus *bus = &app->threads.bus;
    for (unsigned i = 0; keys.size && i < bus->reactor_count; i++)
        bus_send_now(bus, bus_reactor(i), NO_HANDLE,
                     MESSAGE_WITHOUT_FIELDS(REACTOR_DROPPED_SCRIPTS), keys);
}

static bool settle(struct app *app) {
    unsigned roles =
        THREADS_ADMIN | THREADS_STORE | THREADS_SINKS | THREADS_CLUSTER | THREADS_WORKERS;
    for (uint64_t until = clock_ms() + SETTLE_MS; upgrade_step(app, roles, UPGRADE_SETTLE);
         upgrade_idle(app))
        if (!app->round.is_busy || clock_ms() >= until || is_reload_awaited(app))
            return true;
    return false;
}

/* Replies are still read meanwhile, so that handlers which await them can finish. */
static bool pause_handlers(struct app *app, uint64_t until) {
    if (!upgrade_step(app, THREADS_ADMIN, UPGRADE_PAUSE))
        return false;
    for (; upgrade_step(app, THREADS_ACCEPTOR | THREADS_WORKERS, UPGRADE_PAUSE); upgrade_idle(app))
        if (!app->round.is_busy || clock_ms() >= until)
            return true;
    return false;
}

/* Saves the connections if nothing is under way any more. Otherwise it leaves `is_busy` set. */
static bool try_to_save(struct app *app) {
    handover_clear(&app->round.saved);
    if (!upgrade_step(app, THREADS_REACTORS | THREADS_STORE | THREADS_CLUSTER, UPGRADE_FREEZE) ||
        !upgrade_step(app, THREADS_WORKERS, UPGRADE_FREEZE))
        return false;
    if (!app->round.is_busy && !upgrade_step(app, THREADS_WORKERS, UPGRADE_SAVE))
        return false;
    return app->round.is_busy || upgrade_step(app, THREADS_REACTORS, UPGRADE_SAVE);
}

static bool save_connections(struct app *app, uint64_t cut_at) {
    uint64_t deadline = clock_ms() + app->config->gateway.upgrade_timeout;
    for (unsigned late_rounds = 0; try_to_save(app);) {
        if (!app->round.is_busy)
            return true;
        if (clock_ms() >= deadline)
            return error_set(&app->round.failure,
                             "handlers went on for longer than upgrade_timeout");
        late_rounds += clock_ms() >= cut_at;
        if (late_rounds == LAST_COMMITS && !upgrade_step(app, THREADS_WORKERS, UPGRADE_CUT))
            return false;
        upgrade_idle(app);
    }
    return false;
}

/* The store comes last, since the others still send to it. */
static bool save_all(struct app *app) {
    uint64_t cut_at = clock_ms() + PAUSE_MS;
    if (!pause_handlers(app, cut_at) || !save_connections(app, cut_at) ||
        !upgrade_step(app, THREADS_CLUSTER | THREADS_SINKS | THREADS_ADMIN, UPGRADE_SAVE) ||
        !upgrade_step(app, THREADS_STORE, UPGRADE_SAVE))
        return false;
    struct buffer **out = &app->round.saved.records;
    shared_save(app->threads.bus.shared, out);
    numbers_save(app->threads.bus.numbers, out);
    tickets_save(out);
    return true;
}

static void answer_callers(struct app *app, enum outcome outcome, struct buffer *payload) {
    for (const struct message *asked; (asked = message_first(&app->upgrades_asked));) {
        struct caller caller = FIELDS(asked, MAIN_UPGRADE)->caller;
        if (caller.address != BUS_MAIN)
            caller_answer_now(&app->threads.bus, caller, outcome, buffer_slice(payload));
        message_drop_first(&app->upgrades_asked);
    }
    buffer_release(&payload);
}

static void fail(struct app *app, const char *cause) {
    struct buffer *payload = NULL;
    LOG(LOG_ERROR, "upgrade failed; this process serves on", log_text("error", cause));
    outcome_pack_error(&payload, "upgrade_failed", cause);
    answer_callers(app, OUTCOME_FAILED, payload);
}

static void succeed(struct app *app, const struct successor *successor, uint64_t pause_ms) {
    app->successor = successor->child;
    notify_successor(successor->pid);
    upgrade_step(app, THREADS_REACTORS | THREADS_CLUSTER | THREADS_ADMIN, UPGRADE_LEAVE);
    LOG(LOG_INFO, "upgraded", log_number("pid", (uint64_t)successor->pid),
        log_text("version", successor->version), log_number("pause_ms", pause_ms));
    struct buffer *payload = NULL;
    pack_map(&payload, 3);
    pack_true(pack_key(&payload, "ok"));
    pack_uint64(pack_key(&payload, "pid"), (uint64_t)successor->pid);
    pack_text(pack_key(&payload, "version"), successor->version);
    answer_callers(app, OUTCOME_OK, payload);

    /* Signals that came meanwhile were meant for whoever serves. */
    if (app->reloads_asked.size)
        kill(successor->pid, SIGHUP);
    if (app->drain_asked)
        kill(successor->pid, SIGTERM);
    chain_clear(&app->reloads_asked);
    app->drain_asked = app->drain_begun = true;
    app->drain_deadline = CLOCK_NEVER;
    app_order(app, THREADS_ADMIN, MESSAGE_WITHOUT_FIELDS(ORDER_DRAIN), drain_stop_threads);
}

enum result { UPGRADED, FAILED, POSTPONED };

static enum result fail_step(const struct app *app, struct error *error) {
    *error = app->round.failure;
    return FAILED;
}

static enum result hand_over(struct app *app, struct successor *successor, struct error *error) {
    struct handover *saved = &app->round.saved;
    if (!successor_accept(successor, app, error))
        return FAILED;
    if (!make_offer(app))
        return fail_step(app, error);
    if (!successor_ask(successor, app, saved, "loaded", "loading the config", error))
        return FAILED;
    close_dropped(app, buffer_slice(successor->dropped));
    if (!settle(app))
        return fail_step(app, error);
    if (is_reload_awaited(app))
        return POSTPONED;
    uint64_t paused_at = clock_ms();
    if (!save_all(app))
        return fail_step(app, error);
    if (!successor_ask(successor, app, saved, "serving", "taking over", error))
        return FAILED;
    succeed(app, successor, clock_ms() - paused_at);
    return UPGRADED;
}

/* A reload that a caller awaits goes first, and the upgrade then begins again. The API stays on
 * hold meanwhile, so that no further reload can put it off. */
void upgrade_run(struct app *app) {
    struct successor successor;
    struct error error;
    enum result result = FAILED;
    if (app->drain_asked) {
        fail(app, "the gateway is draining");
        return;
    }
    if (app->ends_container) {
        error_set(&error, "the gateway is a container's first process, so the container would end "
                          "with it; replace containers by a rolling drain instead");
    } else if (successor_start(&successor, app, &error)) {
        LOG(LOG_INFO, "upgrading", log_text("binary", app->binary),
            log_number("pid", (uint64_t)successor.child));
        result = hand_over(app, &successor, &error);
        successor_end(&successor, result == UPGRADED);
    }
    handover_clear(&app->round.saved);
    if (result != UPGRADED)
        upgrade_step(app, result == POSTPONED ? THREADS_ALL & ~THREADS_ADMIN : THREADS_ALL,
                     UPGRADE_RESUME);
    if (result == FAILED)
        fail(app, error.text);
}

/* A child that has crashed is left for systemd to find, so that it starts the gateway again. */
static void reap_successor(const struct app *app) {
    siginfo_t end = {0};
    if (!waitid(P_PID, (id_t)app->successor, &end, WEXITED | WNOHANG | WNOWAIT) && end.si_pid &&
        end.si_code == CLD_EXITED && !end.si_status)
        waitpid(app->successor, NULL, 0);
}

void upgrade_finish(struct app *app) {
    if (!app->successor)
        return;
    notify_await_receipt();
    if (app->round.relays) {
        malloc_trim(0);
        LOG(LOG_INFO, "the old process stays to relay its TLS connections",
            log_number("pid", (uint64_t)getpid()));
    }
    for (struct slice rest = buffer_slice(app->round.relays); rest.size;) {
        struct relay *relay;
        memcpy((void *)&relay, slice_take(&rest, sizeof(void *)).bytes, sizeof(void *));
        while (!relay_join_within(relay, REAP_MS))
            reap_successor(app);
    }
    buffer_release(&app->round.relays);
}
