#include "app/takeover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "app/reload.h"
#include "app/revoke.h"
#include "app/successor.h"
#include "app/system.h"
#include "app/upgrade_steps.h"
#include "base/log.h"
#include "base/memory.h"
#include "config/device_list.h"
#include "config/tickets.h"
#include "io/inherited.h"
#include "reactor/saving.h"
#include "shared/numbers.h"
#include "shared/values.h"
#include "store/store.h"

enum { SPARE_DESCRIPTORS = 1024 };

static bool answer(int link, const char *kind, const char *field, struct slice value) {
    struct handover message = {0};
    struct saved record = saved_record(&message.records, kind);
    save_number(record, "pid", (uint64_t)getpid());
    save_text(record, "version", MOONGATE_VERSION);
    save_bytes(record, field, value);
    saved_end_record(record);
    bool is_sent = handover_send(link, &message, CLOCK_NEVER);
    handover_clear(&message);
    return is_sent;
}

void takeover_fail(int link, const char *cause) {
    answer(link, "failed", "error", slice_text(cause));
    _Exit(EXIT_FAILURE);
}

static struct buffer *receive(int link) {
    struct buffer *records = NULL;
    struct error error;
    if (handover_receive(link, &records, CLOCK_NEVER))
        return records;
    error_set(&error, "it cannot receive the state: %s", strerror(errno));
    takeover_fail(link, error.text);
}

void takeover_begin(struct app *app) {
    const char *variable = getenv(SUCCESSOR_VARIABLE);
    if (!variable) {
        app->predecessor = -1;
        app->binary = system_own_path();
        app->ends_container = system_ends_container();
        return;
    }
    app->predecessor = handover_connect((int)strtol(variable, NULL, 10));
    if (app->predecessor < 0)
        error_exit("cannot reach the old process of the upgrade: %s", strerror(errno));
    unsetenv(SUCCESSOR_VARIABLE);
    inherited_set_offer(receive(app->predecessor));
    struct tape tape = {0};
    const struct tape_item *offer = saved_find(&tape, inherited_offer(), "offer");
    uint64_t version = saved_number(offer, "version");
    struct slice binary = saved_bytes(offer, "binary");
    app->binary = memory_copy(binary.bytes, binary.size);
    tape_release(&tape);
    if (version && version <= SAVED_VERSION)
        return;
    error_set(&app->failure,
              "it cannot read the handed-over state, which has version %" PRIu64
              " where it knows up to %d",
              version, SAVED_VERSION);
    takeover_fail(app->predecessor, app->failure.text);
}

static uint64_t offered_number(const char *name) {
    struct tape tape = {0};
    uint64_t number = saved_number(saved_find(&tape, inherited_offer(), "offer"), name);
    tape_release(&tape);
    return number;
}

bool takeover_check_config(const struct config *config, struct error *error) {
    struct tape tape = {0};
    const struct tape_item *node = saved_find(&tape, inherited_offer(), "node");
    const struct cluster_config *cluster = &config->cluster;
    bool is_same_node = !node || (cluster->block.line && saved_is(node, "cluster", cluster->name) &&
                                  saved_is(node, "node", cluster->node));
    tape_release(&tape);
    if (!is_same_node)
        return error_set(error,
                         "leaving a cluster, or changing its name or the node's, needs a restart");
    uint64_t before = offered_number("listed_devices");
    size_t count = device_list_count(config->devices.list);
    return 2 * count >= before || !revoke_keeps_unlisted_out(config) ||
           error_set(error,
                     "the device list has gone from %" PRIu64
                     " rows to %zu; if that is meant, use `moongate ctl reload --force` first",
                     before, count);
}

void takeover_reserve_descriptors(int link) {
    uint64_t wanted = offered_number("connections") + SPARE_DESCRIPTORS;
    int highest =
        fcntl(link, F_DUPFD_CLOEXEC, (int)MIN(wanted, (uint64_t)sysconf(_SC_OPEN_MAX) - 1));
    if (highest >= 0)
        close(highest);
}

static void order_restore(struct app *app, unsigned address, struct slice record) {
    if (app->threads.at[address].role)
        bus_send_now(&app->threads.bus, address, NO_HANDLE, MESSAGE(ORDER_RESTORE, .script = 0),
                     record);
}

/* These wait until the connections, and the devices behind them, have been restored. */
struct later {
    struct chain cluster, admin;
};

static bool restore_record(struct app *app, const struct tape_item *record, struct slice bytes,
                           size_t place, struct later *later) {
    struct bus *bus = &app->threads.bus;
    if (saved_is(record, "kind", "connection")) {
        size_t spread =
            saved_is(record, "transport", "udp") ? saved_number(record, "socket_index") : place;
        order_restore(app, bus_reactor((unsigned)(spread % bus->reactor_count)), bytes);
    } else if (saved_is(record, "kind", "slot") || saved_is(record, "kind", "run")) {
        message_append(&later->cluster, NO_HANDLE, (struct outgoing){0}, bytes);
    } else if (saved_is(record, "kind", "api")) {
        message_append(&later->admin, NO_HANDLE, (struct outgoing){0}, bytes);
    } else if (saved_is(record, "kind", "shared")) {
        shared_restore(bus->shared, record, app->loop.now);
    } else if (saved_is(record, "kind", "numbers")) {
        numbers_restore(bus->numbers, record);
    } else if (saved_is(record, "kind", "tickets")) {
        tickets_restore(record);
    } else {
        return false;
    }
    return true;
}

static void restore_later(struct app *app, unsigned address, struct chain *records) {
    for (const struct message *it; (it = message_first(records)); message_drop_first(records))
        order_restore(app, address, message_payload(it));
}

static bool restore(struct app *app, struct later *later, struct error *error) {
    struct buffer *records = receive(app->predecessor);
    struct slice rest = buffer_slice(records), bytes;
    struct tape tape = {0};
    bool is_sound = true;
    for (size_t place = 0; is_sound && rest.size; place++)
        is_sound = saved_take(&rest, &bytes) &&
                   restore_record(app, saved_read(&tape, bytes), bytes, place, later);
    tape_release(&tape);
    buffer_release(&records);
    if (is_sound && upgrade_step(app, THREADS_REACTORS, UPGRADE_FREEZE) &&
        upgrade_step(app, THREADS_WORKERS, UPGRADE_PAUSE))
        return true;
    return error_set(error, "it cannot read the handed-over state: %s",
                     is_sound ? app->round.failure.text
                              : "a record is damaged or of an unknown kind");
}

/* The API goes on last, so that its first answers know all of the cluster. */
static void serve(struct app *app, struct later *later) {
    threads_start_store(&app->threads, app->config);
    restore_later(app, BUS_CLUSTER, &later->cluster);
    upgrade_step(app, THREADS_STORE | THREADS_CLUSTER, UPGRADE_RESUME);
    upgrade_step(app, THREADS_WORKERS | THREADS_REACTORS | THREADS_ACCEPTOR, UPGRADE_RESUME);
    while (upgrade_step(app, THREADS_CLUSTER, UPGRADE_RESUME) && app->round.is_busy)
        upgrade_idle(app);
    restore_later(app, BUS_ADMIN, &later->admin);
    /* No thread may still take a descriptor when the rest are closed. */
    while (!upgrade_step(app, THREADS_ADMIN, UPGRADE_RESUME))
        continue;
    inherited_clear();
}

void takeover_run(struct app *app) {
    int link = app->predecessor;
    struct later later = {0};
    struct error error;
    struct buffer *dropped = NULL;
    saving_find_dropped(app->config, inherited_offer(), &dropped);
    if (!answer(link, "loaded", "dropped", buffer_slice(dropped)))
        _Exit(EXIT_FAILURE);
    buffer_release(&dropped);
    /* The store comes last, since the old process cannot go on after a migration. */
    if (!restore(app, &later, &error) || !store_load(app->threads.store, &error))
        takeover_fail(link, error.text);
    if (app->drain_asked)
        takeover_fail(link, "it was told to stop");
    if (!answer(link, "serving", "error", NO_BYTES))
        _Exit(EXIT_FAILURE);
    close(link);
    app->predecessor = -1;
    serve(app, &later);
    reload_announce_ready(app, &app->config->gateway);
    revoke_all(app);
    malloc_trim(0);
}
