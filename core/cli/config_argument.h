/* The CONFIG argument that several commands take. */
#pragma once

#include "ctl/remote.h"

/* With no argument: moongate.lua, conf/moongate.lua or /etc/moongate/moongate.lua, whichever exists
 * first. NULL if there is none. */
const char *config_argument_default(void);

/* For a command whose only argument is [CONFIG]. Ends the process on --help or bad usage. */
const char *config_argument(int argc, char **argv, const char *summary);

/* Where the HTTP API is: what the options left out comes from MOONGATE_TOKEN and that default. */
struct remote_place config_argument_api(struct remote_place place);
