/* A reactor's part in a binary upgrade (bus/upgrade.h), in the old process and in the new. */
#pragma once

#include "reactor/state.h"

/* Returns true if it has kept the message for later, since no socket may be touched now. */
bool upgrade_holds(struct reactor *reactor, const struct message *message);

/* Takes any message of an upgrade, which may be gone afterwards. */
void upgrade_receive(struct reactor *reactor, const struct message *message);

/* Reports on the last step. Call this once the iteration has sent the workers all that it had. */
void upgrade_report_step(struct reactor *reactor);

/* Closes the relayed TLS connections whose time has come. Returns when to call again. */
uint64_t upgrade_retire_relayed(struct reactor *reactor);

void upgrade_free(struct reactor *reactor);
