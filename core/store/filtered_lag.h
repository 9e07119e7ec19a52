/* Counts the events that wait for a pull sink with a filter. Nobody reads ahead for such a sink, so
 * the store does. Events that it has not looked at yet count as waiting. */
#pragma once

#include "store/state.h"

/* Follows the sink's cursor and the store's end for a bounded time, outside a transaction. Returns
 * whether more is left to do. For any other sink it does nothing. */
bool filtered_lag_update(struct store *store, size_t sink);

/* Does that for all sinks on a tick, and then until they have caught up. */
bool filtered_lag_work(struct store *store, bool ticks);
