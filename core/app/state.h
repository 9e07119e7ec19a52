/* What the files of the main thread share. Start-up, a reload and a drain are each a series of
 * steps: a step gives an order, and the next runs when every thread that got it has reported. */
#pragma once

#include "app/crew.h"
#include "base/list.h"
#include "io/loop.h"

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
    uint64_t not_before;  /* the next step also waits for this time */
    struct error failure; /* the first that was reported, or empty */

    struct chain reloads_asked, reloads_under_way; /* RELOAD messages, which get the outcome */

    bool drain_asked, halted;
    uint64_t drain_deadline;

    struct list files;
};

static inline void app_order(struct app *app, unsigned roles, enum message_kind kind,
                             app_step *then) {
    app->reports_due = crew_order(&app->crew, roles, kind, app->candidate);
    app->next_step = then;
}
