/* The thread that accepts or dials connections, and deals them out to the reactors. */
#pragma once

#include "bus/bus.h"
#include "config/config.h"

struct acceptor;

/* Binds every listener, or none and returns NULL. Accepting starts with the first COMMIT. */
struct acceptor *acceptor_start(struct bus *bus, const struct config *config, struct error *error);

/* Waits for the thread, which must have been sent STOP. */
void acceptor_join(struct acceptor *acceptor);
void acceptor_free(struct acceptor *acceptor);
