/* The life of a stored command. All of these run in a transaction.
 *
 *     queued --> sent --> answered, failed or unknown
 *       |   <--/          (back only if it is certain that nothing was written)
 *       +--> expired or cancelled
 *
 * `sent` is on disk before the command leaves for a worker, so no crash can make it run twice. A
 * device's queued commands go one at a time, oldest first. */
#pragma once

#include "store/state.h"

/* Takes a MESSAGE_STORED_COMMAND. */
void commands_apply(struct store *store, const struct message *message);

/* Sends the device its next command, if it is online and has none under way. */
void commands_deliver(struct store *store, struct slice device);

/* Expires queued commands, and forgets old ones. Returns whether more is left to do. */
bool commands_sweep(struct store *store);

/* Nobody knows what came of those that the last run had sent. */
void commands_recover(struct store *store);
