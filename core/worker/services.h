/* Serves the calls that a worker's script sends to its own address, on that worker's loop. */
#pragma once

#include "bus/bus.h"
#include "config/config.h"

struct services;

/* Outcomes go to `address`. */
struct services *services_new(struct ev_loop *ev, struct bus *bus, unsigned address,
                              const struct gateway_config *config);
void services_configure(struct services *services, const struct gateway_config *config);

/* Cancels what is under way. */
void services_free(struct services *services);

/* Takes a MESSAGE_HTTP, MESSAGE_REDIS or MESSAGE_CANCEL. False for any other. */
bool services_take(struct services *services, const struct message *head, struct slice payload);
