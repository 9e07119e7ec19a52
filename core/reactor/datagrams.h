/* UDP on a reactor. Each path is a peer: a connection like any other, carried by a layer that takes
 * and sends whole datagrams. Nothing can make a peer wait, so what does not fit is dropped. */
#pragma once

#include "bus/labels.h"
#include "reactor/state.h"

/* Takes a MESSAGE_UDP_PORT, and begins to read this reactor's socket of it. */
void datagrams_serve(struct reactor *reactor, const struct message *message);

/* Sends what this turn staged. */
void datagrams_flush(struct reactor *reactor);

/* Counts and logs a datagram, or the rest of one, that went nowhere. `detail` may be NULL. */
void datagrams_drop(const struct listener_config *listener, const struct address *peer,
                    enum drop cause, const char *detail);

void datagrams_free(struct reactor *reactor);
