/* The commands that have a file of their own; the short ones are in main.c. `argv[0]` is the
 * command's name, and the result is the exit status. */
#pragma once

#include "cli/arguments.h"

int command_send(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_check(int argc, char **argv);
int command_ctl(int argc, char **argv);
int command_restore(int argc, char **argv);
int command_new(int argc, char **argv);
