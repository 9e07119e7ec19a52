/* Whether a new connection may stay: the limits per address and before login, which hold over all
 * reactors, and `max_lag`. One that may not is dropped before any script hears of it. */
#pragma once

#include "reactor/state.h"

/* For a connection that was just added. False if it was dropped. */
bool admission_enter(struct connection *conn);

/* Its peer's real address is known, which behind a balancer is later. False if it was dropped. */
bool admission_locate(struct connection *conn);

/* It has neither a handshake nor a login still to come. */
void admission_settle(struct connection *conn);

void admission_leave(struct connection *conn);
