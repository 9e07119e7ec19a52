/* The cluster's part in a binary upgrade (bus/upgrade.h). The new process goes on as the same run,
 * so to the other nodes it is as if this one had lost NATS for a moment. */
#pragma once

#include "bus/upgrade.h"
#include "cluster/state.h"

void upgrade_cluster(struct cluster *cluster, const struct ORDER_UPGRADE *message);

/* Takes the record of an ORDER_RESTORE. */
void upgrade_restore_cluster(struct cluster *cluster, struct slice bytes);

void upgrade_on_own_heartbeat(struct cluster *cluster, const struct heartbeat *beat,
                              uint64_t revision);

/* Returns true if it has kept the message for later. */
bool upgrade_holds_call(struct cluster *cluster, const struct message *message);

/* Ends the wait of a new process once it has joined, or cannot. Returns when to call again. */
uint64_t upgrade_watch_rejoining(struct cluster *cluster);
