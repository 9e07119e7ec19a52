/* Follows the watch from one phase to the next, and hands its entries out. */
#pragma once

#include "cluster/state.h"

/* Takes the link's news of the watch. */
void presence_hear(struct cluster *cluster, const struct message *news);

/* Writes what is due, and returns when to call again. */
uint64_t presence_turn(struct cluster *cluster);
