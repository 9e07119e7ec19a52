/* Messages to the acceptor. */
#pragma once

#include "bus/message.h"

enum to_acceptor { ACCEPTOR_RELEASED = KINDS_TO_ACCEPTOR, ACCEPTOR_DIALLED, ACCEPTOR_UDP_RELEASED };

/* A reactor has freed a connection that the acceptor dialled, or one that was refused. */
struct ACCEPTOR_RELEASED {
    uint8_t listener;
    bool was_refused; /* A limit on the number of connections refused it. */
};

/* A reactor is done with one REACTOR_UDP_PORT: another has replaced it, or the last peer of a
 * closed port has gone. */
struct ACCEPTOR_UDP_RELEASED {
    const struct udp_port *port;
};

/* An upgrade has handed over the connection of this listener's dialer. */
struct ACCEPTOR_DIALLED {
    uint8_t listener;
};
