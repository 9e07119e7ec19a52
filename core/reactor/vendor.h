/* Input by a vendor protocol's frame rules. A reactor runs no script, so from the first frame whose
 * size only a script can tell, it passes a connection's bytes on for the worker to frame. */
#pragma once

#include "reactor/state.h"

void vendor_read(struct connection *conn, struct slice bytes);

/* The same for a whole message: no frame goes on past its end. */
void vendor_read_message(struct connection *conn, struct slice bytes);

/* The worker is ready for what follows a login frame. */
void vendor_resume(struct connection *conn);

/* `partial_timeout` has run out. */
void vendor_stall(struct connection *conn);

/* The stream cannot be framed. */
void vendor_give_up(struct connection *conn, enum reason reason);

/* Reading is over. Bytes that may still hold frames go to the worker. */
void vendor_end(struct connection *conn);

/* Frames a broadcast by the connection's own rule of that name. */
void vendor_write(struct connection *conn, uint32_t rule, struct slice content);

void vendor_free(struct connection *conn);
