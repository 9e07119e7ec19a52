/* The inbox of every thread. It is made before them and outlives them. */
#pragma once

#include "bus/mailbox.h"

struct bus {
    struct channel main, acceptor;
    struct channel *reactors, *workers;
    unsigned reactor_count, worker_count;
};

void bus_init(struct bus *bus, unsigned reactors, unsigned workers);
void bus_close(struct bus *bus);

/* An outbox for each of `count` channels, to `free` when they are empty. */
struct outbox *bus_outboxes(struct channel *channels, unsigned count);

/* Answers the main thread's last message. `failure` is NULL if all went well. */
void bus_report(struct bus *bus, const char *failure);
