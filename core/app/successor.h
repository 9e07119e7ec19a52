/* The new process of a binary upgrade, as the old one sees it. */
#pragma once

#include "app/state.h"

/* The new process finds a socket to the old one under the number that this variable has. */
#define SUCCESSOR_VARIABLE "MOONGATE_UPGRADE_FD"

struct successor {
    pid_t child;
    pid_t pid; /* The gateway's own differs if the child is a script that did not exec it. */
    bool is_reaped;
    int link;
    char version[32];
    struct buffer *dropped; /* See `saving_find_dropped`. */
};

/* Call `successor_end` only if this succeeds. */
bool successor_start(struct successor *successor, const struct app *app, struct error *error);

/* Waits for the process to open the link (io/handover.h). */
bool successor_accept(struct successor *successor, struct app *app, struct error *error);

/* Sends a message, and waits for an answer of the kind `expected`. The error says how the process
 * failed while it was `doing` that. It can then never serve, even if it was only slow. */
bool successor_ask(struct successor *successor, struct app *app, const struct handover *message,
                   const char *expected, const char *doing, struct error *error);

/* Closes the link, and kills the process unless it serves. */
void successor_end(struct successor *successor, bool serves);
