/* Stores an `$audit` event for each call that changes something, or that tried to. */
#pragma once

#include "admin/request.h"

/* Marks a call for the audit. The texts must last as long as the request. With `syncs`, a success
 * is answered only once its event is on disk. */
void audit_begin(struct request *request, const char *method, const char *path, bool syncs);

/* Adds a command's name and its arguments, which are msgpack. */
void audit_command(struct request *request, struct slice name, struct slice arguments);

/* Queues the event of a marked call, and may make its answer wait for the disk. */
void audit_end(struct request *request, unsigned status);

/* Sends the queued events to the store now. */
void audit_flush(struct admin *admin);

/* Sends them if they are due, and returns when to call again. */
uint64_t audit_run(struct admin *admin);

/* The old process answers a call for an upgrade when it no longer has the store. So it hands over
 * the event that the call will have if it succeeds, and the new process stores that. */
void audit_foresee(const struct request *request, unsigned status, struct buffer **record);

/* Stores an event without waiting. In the middle of an upgrade, neither process owns the spool. */
bool audit_store(struct admin *admin, struct slice record, bool owns_spool);
