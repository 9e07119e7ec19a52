#include "reactor/arrival.h"

#include "io/socket.h"

void arrival_review(struct connection *conn) {
    bool counts = listener_of(conn)->overload != OVERLOAD_PAUSE &&
                  !(conn->pauses & ~(PAUSE_CREDIT | PAUSE_WORKER));
    if (counts && conn->pauses)
        conn->held_since = conn->held_since ? conn->held_since : arrival_now(conn);
    else if (conn->held_since && !(counts && socket_has_input(conn->io.fd)))
        conn->held_since = 0;
}
