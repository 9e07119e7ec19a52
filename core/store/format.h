/* The store's file: making it, and refusing one that is in use, damaged or newer. */
#pragma once

#include "store/state.h"

/* Locks `data_dir`, opens and reads the file, and runs the first transaction. A file that is
 * refused is not written to. Call `format_close` either way. */
bool format_open(struct store *store, struct error *error);
void format_close(struct store *store);
