/* The store's transactions. While one is being synced the next one's messages gather, so the
 * number of syncs follows the disk and not the load. */
#pragma once

#include "store/state.h"

/* Queues a message that needs a transaction. */
void commit_add(struct store *store, const struct message *message);

/* Writes the front of the backlog, and answers for it. If that fails, callers are told so, and the
 * messages that nobody waits for stay for the next try. The first to succeed also settles what the
 * last run left open. */
bool commit_run(struct store *store);
