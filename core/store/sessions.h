/* The `online` and `offline` events, and the table of open sessions that keeps them in pairs. */
#pragma once

#include "store/state.h"

/* Writes a MESSAGE_ONLINE or MESSAGE_OFFLINE. */
void sessions_apply(struct store *store, const struct message *message);

/* Ends those that the last run left open. */
void sessions_recover(struct store *store);
