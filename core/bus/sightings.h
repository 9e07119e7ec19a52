/* The devices that are online, here or anywhere in the cluster, as the API shows them. */
#pragma once

#include "bus/bus.h"

/* As `roster_visit`, for this node's own. */
void sightings_here(struct bus *bus, const struct config *config, struct slice first,
                    roster_visitor *visit, void *context);

/* The same for the first `count` on all nodes, as far as that is known now. */
void sightings_anywhere(struct bus *bus, const struct config *config, struct slice first,
                        size_t count, roster_visitor *visit, void *context);
