#include "reactor/arrival.h"

#include "io/socket.h"

void arrival_review(struct connection *conn) {
    bool counts = listener_of(conn)->overload != OVERLOAD_PAUSE &&
                  !(conn->pauses & ~(PAUSE_CREDIT | PAUSE_WORKER));
    bool held = busy_of(conn)->held_since;
    if (!held && counts && conn->pauses)
        busy_open(conn)->held_since = arrival_now(conn);
    else if (held && !(counts && (conn->pauses || socket_has_input(conn->io.fd))))
        busy_open(conn)->held_since = 0;
}
