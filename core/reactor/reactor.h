/* A thread that owns sockets: it reads and frames, writes, and keeps the timeouts. It runs no user
 * code and never blocks. */
#pragma once

#include "bus/bus.h"
#include "config/config.h"

struct reactor;

struct reactor *reactor_start(struct bus *bus, const struct config *config, unsigned id);

/* One with no thread, whose owner steps its loop. */
struct reactor *reactor_new(struct bus *bus, const struct config *config, unsigned id);
struct loop *reactor_loop(struct reactor *reactor);

/* Waits for the thread, which must have been sent STOP. */
void reactor_join(struct reactor *reactor);
void reactor_free(struct reactor *reactor);
