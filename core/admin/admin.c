#include "admin/admin.h"

#include <stdlib.h>

#include "admin/address_file.h"
#include "admin/audit.h"
#include "admin/certificate.h"
#include "admin/handlers.h"
#include "admin/overview.h"
#include "admin/server.h"
#include "admin/upgrade.h"
#include "base/log.h"
#include "config/block.h"
#include "limits/store_quota.h"

enum { MESSAGE_BUDGET = 1024, CLOSING_GRACE_MS = 1000 };

static bool locate_error(const struct config *config, const char *key, struct error *error) {
    struct config_block values = config->admin.block;
    return block_blame((struct block){&ADMIN_OPTIONS, &values, &config->source}, key, error);
}

static bool load_certificate(struct certificate **into, const struct config *config,
                             struct error *error) {
    if (!config->admin.tls.block.line)
        return true;
    certificate_release(*into);
    *into = certificate_load(&config->admin.tls, error);
    return *into || locate_error(config, "tls", error);
}

static void prepare(struct admin *admin, const struct config *config) {
    struct error error;
    bool ready =
        !admin->daemon ||
        ((grants_load(&admin->next_grants, config, &error) || locate_error(config, NULL, &error)) &&
         load_certificate(&admin->next_certificate, config, &error) &&
         (server_prepare(admin, config, &error) || locate_error(config, "listen", &error)));
    bus_report(admin->bus, ready ? NULL : error.text);
}

static void log_address(const struct admin *admin) {
    LOG(LOG_INFO, "admin listening", log_text("address", address_format(&admin->address).text));
}

static void commit(struct admin *admin, const struct config *config) {
    clear_reused_metrics(admin->config, config);
    if (server_commit(admin))
        log_address(admin);
    if (admin->daemon)
        address_file_write(config, &admin->address);
    config_release(admin->config);
    admin->config = config_hold(config);
    grants_free(&admin->grants);
    admin->grants = admin->next_grants;
    admin->next_grants = (struct grants){0};
    server_revoke(admin);
    certificate_release(admin->certificate);
    admin->certificate = admin->next_certificate;
    admin->next_certificate = NULL;
    if (admin->phase == ADMIN_STARTING)
        admin->phase = ADMIN_READY;
    bus_report(admin->bus, NULL);
}

static void receive(struct admin *admin, const struct message *message) {
    if (message->kind >= KINDS_OF_ANSWERS) {
        if (answer_ticket(message) == OVERVIEW_TICKET)
            overview_take_sinks(admin->overview, message);
        else
            request_deliver(admin, message);
        return;
    }
    switch (message->kind) {
    case ADMIN_DISPLACE:
        server_displace(admin, message->handle);
        break;
    case ADMIN_TRACE_RECORD:
        traces_show_record(admin, message);
        break;
    case ADMIN_NODE_REPORT:
        node_reports_take(admin, message_payload(message));
        break;
    case ADMIN_RELOADED:
        admin->last_reload.time = ev_time();
        error_set(&admin->last_reload.failure, "%.*s", (int)message->size, message->payload);
        break;
    case ORDER_PREPARE:
        prepare(admin, FIELDS(message, ORDER_PREPARE)->config);
        break;
    case ORDER_DISCARD:
        server_discard(admin);
        bus_report(admin->bus, NULL);
        break;
    case ORDER_COMMIT:
        commit(admin, FIELDS(message, ORDER_COMMIT)->config);
        break;
    case ORDER_UNREADY:
        admin->phase = ADMIN_DRAINING;
        bus_report(admin->bus, NULL);
        break;
    case ORDER_DRAIN:
        server_drain(admin, admin->loop.now + CLOSING_GRACE_MS);
        admin->drain_unreported = true;
        break;
    case ORDER_UPGRADE:
        upgrade_admin(admin, FIELDS(message, ORDER_UPGRADE));
        break;
    case ORDER_RESTORE:
        upgrade_restore_admin(admin, BYTES(message, ORDER_RESTORE));
        break;
    case ORDER_STOP:
        server_close(admin);
        loop_stop(&admin->loop);
        bus_report(admin->bus, NULL);
        break;
    }
}

static uint64_t run_once(struct loop *loop) {
    struct admin *admin = CONTAINER_OF(loop, struct admin, loop);
    unsigned budget = MESSAGE_BUDGET;
    for (const struct message *message; budget && (message = inbox_next(&admin->inbox)); budget--)
        receive(admin, message);
    uint64_t next = server_run(admin);
    if (admin->is_upgrading && admin->daemon)
        upgrade_set_idle_aside(admin);
    next = clock_earlier(next, audit_run(admin));
    next = clock_earlier(next, overview_run(admin));
    traces_expire(admin, loop->now);
    bus_flush(admin->bus, admin->outboxes);
    buffer_release(&admin->packed);
    buffer_release(&admin->json);
    if (admin->drain_unreported && !admin->requests.count) {
        admin->drain_unreported = false;
        bus_report(admin->bus, NULL);
    }
    return budget ? next : LOOP_AGAIN;
}

struct admin *admin_new(struct bus *bus, const struct config *config, struct error *error) {
    struct admin *admin = memory_new(1, sizeof *admin);
    admin->bus = bus;
    admin->next_listener = -1;
    admin->config = config_hold(config);
    admin->inbox.channel = &bus->channels[BUS_ADMIN];
    admin->outboxes = bus_outboxes(bus);
    loop_init(&admin->loop, admin->inbox.channel, run_once);
    calls_init(&admin->calls, sizeof(struct request_call), admin->loop.now);
    admin->started_ms = admin->loop.now;
    admin->overview = overview_new(config);
    if (config->admin.block.line)
        audit_spool_open(&admin->audit_spool, config->gateway.data_dir);
    if (!config->admin.block.line ||
        (load_certificate(&admin->certificate, config, error) &&
         (server_open(admin, error) || locate_error(config, "listen", error))))
        return admin;
    admin_free(admin);
    return NULL;
}

void admin_start(struct admin *admin) {
    if (admin->daemon)
        log_address(admin);
    loop_start(&admin->loop, "admin");
}

void admin_join(struct admin *admin) {
    loop_join(&admin->loop);
}

void admin_free(struct admin *admin) {
    server_discard(admin);
    server_close(admin);
    grants_free(&admin->grants);
    grants_free(&admin->next_grants);
    certificate_release(admin->certificate);
    certificate_release(admin->next_certificate);
    calls_free(&admin->calls);
    admin->phase = ADMIN_CLOSING;
    traces_expire(admin, CLOCK_NEVER);
    overview_free(admin->overview);
    loop_close(&admin->loop);
    audit_spool_close(&admin->audit_spool, !admin->is_saved && !admin->bus->store_quota->queued);
    chain_clear(&admin->audit_events);
    chain_clear(&admin->inbox.backlog);
    buffer_release(&admin->packed);
    buffer_release(&admin->json);
    buffer_release(&admin->description);
    config_release(admin->config);
    free(admin->outboxes);
    free(admin);
}
