/* An answer of server-sent events. To reach a stream later, keep its request until `closed` runs,
 * or give out a `request_ticket` and look it up with `request_find`. */
#pragma once

#include "admin/request.h"

/* Answers 200. `closed` runs once, when either side has ended the stream. */
void stream_open(struct request *request, void (*closed)(struct request *request));

/* Sends one msgpack value as JSON, under the name `event` unless that is NULL. Events that a slow
 * reader has no room for are left out, and then counted in an event `dropped`. */
void stream_send(struct request *request, const char *event, struct slice msgpack);

/* Ends it after what has been sent. */
void stream_end(struct request *request);

/* For the server. */
void stream_keep_alive(struct request *request);
void stream_free(struct request *request);
