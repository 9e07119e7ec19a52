/* The shutdown, in stages: not ready, `drain_delay`, no more accepts, connections, workers, exit.
 */
#pragma once

#include "app/state.h"

/* Asks for a drain, which begins once no reload is under way. */
void drain_ask(struct app *app, const char *cause);
void drain_begin(struct app *app);

/* Forces what `drain_timeout` has overtaken. */
void drain_enforce(struct app *app);

/* The last stage, which ends the main loop. */
void drain_stop_threads(struct app *app);

_Noreturn void drain_exit_now(const char *message, int status);
