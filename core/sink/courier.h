/* Makes a driver of a client library that blocks, by giving it a thread of its own. */
#pragma once

#include "sink/driver.h"

/* How long a library may wait before it looks at `errand_is_over` again. */
enum { ERRAND_SLICE_MS = 50 };

struct errand {
    const struct sink_config *settings;
    struct round *round;
    atomic_bool over;
};

/* These run on the courier's thread. `client` is `size` bytes, zeroed at first. */
struct client_kind {
    size_t size;
    /* Connects if need be, and sends the round from its `first` on. On false the round has a
     * failure, and `hang_up` follows. */
    bool (*deliver)(void *client, struct errand *errand);
    void (*hang_up)(void *client);
};

struct driver *courier_open(struct driver_host *host, const struct client_kind *kind);
void courier_send(struct driver *driver);
void courier_close(struct driver *driver);

/* Whether the time is up, or the sink is closing. If so, that is the round's failure. */
bool errand_is_over(struct errand *errand);
