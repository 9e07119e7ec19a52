/* How a sink reaches one kind of receiver. A driver only sends rounds and notes the answers; what
 * to send, and when, is the sink's business. All of these run on the sink's loop. */
#pragma once

#include <ev.h>

#include "config/config.h"
#include "sink/backlog.h"

struct driver;

/* What a driver works with. It outlives the driver. */
struct driver_host {
    struct ev_loop *ev;
    const struct config *config; /* these two stay the same while the driver is open */
    const struct sink_config *settings;
    struct round round;
    /* Every parcel of the round has an answer, or else the round has a failure. */
    void (*finished)(struct driver_host *host);
};

struct driver_kind {
    bool whole_rounds; /* a round has one answer for all of its events */

    /* Connects to nothing yet. */
    struct driver *(*open)(struct driver_host *host);

    /* Never waits. `finished` follows later, within about `timeout`. */
    void (*send)(struct driver *driver);

    /* Gives up a round that is under way. */
    void (*close)(struct driver *driver);
};

extern const struct driver_kind NATS_DRIVER, MQTT_DRIVER, WEBHOOK_DRIVER;
