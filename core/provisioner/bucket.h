/* In a cluster, a bucket is the truth about the entries, and each node's store follows it in order.
 *
 *     device.HASH         one device's whole entry, or its deletion
 *     part.IMPORT.N       a batch of an import's entries, which means nothing by itself; see
 *                         also sweep.h
 *     stage.IMPORT.COUNT  asks the nodes to stage that import's parts so far; see parts.h
 *     import.IMPORT.COUNT applies that import's parts in order, all or none
 *     numbers             the mark of leases.h
 *
 * A node writes only if it has seen every earlier message. So a change is always worked out from
 * the latest entry, whichever nodes write at once. */
#pragma once

#include "provisioner/parts.h"

/* Brings the store up to date, and shares the entries that this node had before it joined. */
bool bucket_catch_up(struct provisioner *provisioner, bool will_write);

/* These follow a `bucket_catch_up`, and bring the store up to date again once they have written. */
enum write_result bucket_write_entry(struct provisioner *provisioner, struct slice id,
                                     struct slice packed);

/* Adds what `next` gives to the parts, and commits them all. */
enum write_result bucket_write_plan(struct provisioner *provisioner, struct plan *plan,
                                    struct parts parts, batch_source *next, void *context);
