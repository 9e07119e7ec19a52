/* What a reload does about devices that have left the list. */
#pragma once

#include "bus/bus.h"
#include "config/config.h"

/* Fails if over half of the rows are gone, which is more often a broken export than a decision. */
bool revoke_is_plausible(const struct config *old, const struct config *fresh, struct error *error);

/* Disconnects those devices. Call it once every worker has the fresh list. */
void revoke_devices(struct bus *bus, const struct config *old, const struct config *fresh);
