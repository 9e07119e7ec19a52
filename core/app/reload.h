/* Puts a config into service on every thread, or on none. */
#pragma once

#include "app/state.h"

/* Takes over the hold on `config`. If this is the first and it fails, the threads are stopped. */
void reload_deploy(struct app *app, const struct config *config);

/* Reads the config again, for all who have asked so far. */
void reload_begin(struct app *app);
