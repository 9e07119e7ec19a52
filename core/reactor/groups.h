/* The broadcast groups of one reactor's connections. */
#pragma once

#include "reactor/state.h"

void groups_join(struct connection *conn, struct slice name);
void groups_leave(struct connection *conn, struct slice name);
void groups_leave_all(struct connection *conn);

/* Starts writing a MESSAGE_BROADCAST to its group. The message must last until it is done. */
void groups_broadcast(struct reactor *reactor, const struct message *message);

/* Goes on with that for one turn's worth of members. True once there is no broadcast under way. */
bool groups_continue(struct reactor *reactor);
