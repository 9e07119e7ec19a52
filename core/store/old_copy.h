/* Notices a file that is older than what the gateway has acknowledged. Somebody has put a copy in
 * its place, or SQLite has dropped the end of a damaged write-ahead log, which it does silently.
 *
 * The lock file holds the number of the last event that was synced. That file is never synced
 * itself, so after a power cut the number may be too low, but never too high.
 *
 * A copy of all of data_dir has a lock file that matches. So while the gateway runs, the store also
 * holds the identity and the place of its own file. */
#pragma once

#include "store/state.h"

/* Call this once the totals are loaded. `has_log` says whether there was a write-ahead log. */
void old_copy_check(struct store *store, bool has_log);

/* Call this in the first transaction, before the commands are recovered. */
void old_copy_recover(struct store *store);

void old_copy_note_commit(struct store *store);

/* Set this once the file has a write-ahead log, and clear it after the last commit. */
void old_copy_set_running(struct store *store, bool is_running);

/* A command that is open in an old copy may have run since. This has the next start end all such
 * commands as `unknown`, and returns their count. It also takes a file of format 1. */
unsigned old_copy_mark_commands(struct db *db);
