/* An import's entries in the cluster's bucket.
 *
 * A node can make no change while it applies an import, and a million rows take seconds. So the
 * importing node first asks all nodes to stage the parts, which they do between their other jobs.
 * A device that is changed meanwhile gets a new entry in a later part. The commit then has little
 * left to do, but it gives the same result on a node that has staged nothing. */
#pragma once

#include "provisioner/jetstream.h"
#include "provisioner/plan.h"

/* These are for the importing node. */

struct parts parts_begin(void);
bool parts_write(struct provisioner *provisioner, batch_source *next, void *context,
                 struct parts *parts);
bool parts_ask_to_stage(struct provisioner *provisioner, struct parts parts);
void parts_name_commit(char key[BUCKET_KEY_LIMIT], struct parts parts);

/* Removes an import that will not be committed. The job's error stays. */
void parts_withdraw(struct provisioner *provisioner, struct parts parts);

/* These are for every node. */

/* Returns whether all of a key's value is entries, and tells the open plans of them. */
bool parts_inspect(struct provisioner *provisioner, const char *key, struct slice entries);

/* Reads part `next`, and moves on. The message has its key even if the part is missing. */
bool parts_read_next(struct provisioner *provisioner, struct parts *parts,
                     struct stream_message *part);

/* Returns false if the key is no request to stage an import. */
bool parts_read_request(const char *key, struct parts *parts);

/* Stages one more part of `provisioner->staged`. Returns the `clock_us` at which to call again. */
uint64_t parts_stage(struct provisioner *provisioner);

/* Takes back what was staged. */
void parts_abandon(struct provisioner *provisioner);

/* This pattern matches the keys of all commits. */
#define PARTS_COMMITS "import.>"

/* Returns false if the key is no import's commit. */
bool parts_read_commit(const char *key, struct parts *parts);
bool parts_commit(struct provisioner *provisioner, struct parts parts,
                  struct bucket_position position);
