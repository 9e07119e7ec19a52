/* The whole gateway: starts the threads, and leads them through reloads and the shutdown. */
#pragma once

#include "config/config.h"

/* Reads a config and checks its scripts. NULL on failure. */
struct config *app_load(const char *path, struct error *error);

/* Runs until a signal ends it. False if it could not start, and then nothing is left behind. */
bool app_run(const char *path, struct error *error);
