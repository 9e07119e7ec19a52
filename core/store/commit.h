/* The store's transactions. While one is being synced the next one's messages gather, so the
 * number of syncs follows the disk and not the load. */
#pragma once

#include "store/state.h"

/* Queues a message that needs a transaction. */
void commit_add(struct store *store, const struct message *message);

/* Writes the front of the backlog and answers its calls. If that fails, calls about commands are
 * refused, but events stay for the next try, since their devices may never send them again. The
 * first success also ends the commands and sessions that the last run left open. */
bool commit_run(struct store *store);

/* Makes the backlog due at once, so that a reader sees the logins that came before it. */
void commit_hurry(struct store *store);

/* Returns when to commit the backlog. Events that nobody awaits wait for a shared commit. */
uint64_t commit_due_time(const struct store *store);
