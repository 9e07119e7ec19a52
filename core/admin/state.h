/* The state of the admin server. Only its own thread may touch it while that runs. */
#pragma once

#include "admin/grants.h"
#include "bus/bus.h"
#include "bus/calls.h"
#include "io/audit_spool.h"
#include "io/loop.h"
#include "shared/traces.h"

enum admin_phase {
    ADMIN_STARTING,
    ADMIN_READY,
    ADMIN_DRAINING, /* Devices are being sent away, and the API still serves. */
    ADMIN_CLOSING,  /* Only the answers in flight are left. */
};

struct admin {
    struct loop loop;
    struct bus *bus;
    const struct config *config;
    struct inbox inbox;
    struct outbox *outboxes;
    enum admin_phase phase;
    bool drain_unreported;
    bool backing_up;
    bool is_upgrading; /* No request is begun; see upgrade.h. */
    bool is_saved;     /* The idle connections have been saved, so no other is set aside. */
    /* A reload prepares the second of each. There is no certificate without TLS. */
    struct grants grants, next_grants;
    struct certificate *certificate, *next_certificate;

    struct address address, next_address;
    int next_listener; /* A reload has opened this socket for a new address, unless it is -1. */
    ev_io listener, activity;
    uint64_t accept_again_at; /* Accepting pauses when descriptors run out. */
    struct MHD_Daemon *daemon;
    struct table requests; /* There is one for each connection. */
    uint32_t authenticated_count;
    struct wheel deadlines;
    uint64_t last_deadline; /* No call waits past this. */
    struct calls calls;

    struct chain audit_events; /* These wait for `audit_due`. */
    uint64_t audit_due;
    struct audit_spool audit_spool;

    struct request *tracers[TRACE_LIMIT];
    struct polled_trace *polled_traces[TRACE_LIMIT]; /* A number is of one kind at a time. */
    unsigned next_trace;

    uint64_t started_ms;
    struct overview *overview;
    struct {
        double time; /* This is Unix time, or 0 before the first reload. */
        struct error failure;
    } last_reload;

    struct buffer *description;   /* The first request for /openapi.json fills this. */
    struct buffer *packed, *json; /* All requests build their answers in these. */
};
