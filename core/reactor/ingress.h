/* Input: from the socket, through the framer, to the worker. */
#pragma once

#include "reactor/state.h"

/* Reads once, so that one device cannot keep the reactor from the others. */
void ingress_read(struct connection *conn);

/* Whether the connection may take input now. If not, it is paused until it may. */
bool ingress_admits(struct connection *conn);

/* `ingress_read` for a connection that was admitted. */
void ingress_read_now(struct connection *conn);

/* Some input is no frame. That ends a stream, but costs a datagram only its rest. `cause` is for
 * the log, and may be NULL. */
void ingress_refuse(struct connection *conn, enum reason reason, const char *cause);

/* Frames what came out of the connection's layers, or its socket if it has none. */
void ingress_take(struct connection *conn, struct slice bytes);
