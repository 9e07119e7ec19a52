/* Takes the entries that have been replaced or deleted out of the bucket's old imports, so that the
 * bucket does not keep their hashes and keys.
 *
 * A part is rewritten under its own key, and only without entries for which a later message stands.
 * A node that was away reads that message too, so it ends with the same entries as the others. */
#pragma once

#include "provisioner/state.h"

/* Asks for a sweep, because this node has changed entries. A node also sweeps as it starts. */
void sweep_ask(struct sweep *sweep);

/* Sweeps one more part, if any is due. Returns the `clock_us` at which to call again. */
uint64_t sweep_step(struct provisioner *provisioner);
