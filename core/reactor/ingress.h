/* Input: from the socket, through the framer, to the worker. */
#pragma once

#include "reactor/state.h"

/* Reads once, so that one device cannot keep the reactor from the others. */
void ingress_read(struct connection *conn);
