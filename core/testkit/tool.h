/* Commands that are written in Lua, in a state that has the test kit and no limits. */
#pragma once

/* Calls `main` of a `moongate.*` module with the arguments after the command's name. Returns the
 * exit status that it gives. */
int tool_run(const char *module, int argc, char **argv);
