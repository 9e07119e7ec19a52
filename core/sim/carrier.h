/* What takes a dialect's frames over a client's socket, inside TLS if there is any. Each function
 * may be NULL: frames then go straight into the client's output, and come from its input. */
#pragma once

#include "sim/client.h"
#include "sim/plan.h"

struct link {
    struct client client;
    void *state;          /* the carrier's */
    struct buffer *plain; /* what `receive` has unwrapped */
};

enum carrier_result {
    CARRIER_WAIT,
    CARRIER_OPENED,
    CARRIER_MESSAGE, /* one more is in `plain` */
    CARRIER_ENDED,
};

struct carrier {
    bool has_datagrams, keeps_messages;

    /* Begins a handshake, which ends when `receive` gives CARRIER_OPENED. */
    void (*open)(struct link *link, const struct plan *plan, uint64_t device);
    void (*send)(struct link *link, const struct plan *plan, struct slice message);
    /* With CARRIER_ENDED it sets an error code, which lasts until `close`. */
    enum carrier_result (*receive)(struct link *link, const char **code);
    void (*close)(struct link *link);
};

/* The last exists only in a build with MOONGATE_WEBSOCKET. */
extern const struct carrier CARRIER_TCP, CARRIER_UDP, CARRIER_WEBSOCKET;
