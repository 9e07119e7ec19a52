#include "cli/config_argument.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/commands.h"

static const char *const PLACES[] = {"moongate.lua", "conf/moongate.lua",
                                     "/etc/moongate/moongate.lua"};

const char *config_argument_default(void) {
    /* The package closes /etc/moongate to other users, who should hear that and not "no config". */
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        if (!access(PLACES[i], F_OK) || (errno == EACCES && PLACES[i][0] == '/'))
            return PLACES[i];
    return NULL;
}

const char *config_argument(int argc, char **argv, const char *summary) {
    const char *path = argc > 1 ? argv[1] : config_argument_default();
    if (argc <= 2 && path && path[0] != '-')
        return path;
    bool asked = path && (!strcmp(path, "--help") || !strcmp(path, "-h"));
    if (!path)
        fprintf(stderr, "moongate %s: there is no config file here\n", argv[0]);
    fprintf(asked ? stdout : stderr,
            "Usage: moongate %s [CONFIG]\n\n%s\nCONFIG defaults to the first of %s, %s and %s.\n",
            argv[0], summary, PLACES[0], PLACES[1], PLACES[2]);
    exit(asked ? EXIT_SUCCESS : path ? EXIT_USAGE : EXIT_FAILURE);
}

struct remote_place config_argument_api(struct remote_place place) {
    const char *token = getenv("MOONGATE_TOKEN");
    if (!place.token && token && token[0])
        place.token = token;
    /* The token of a config that nobody named must not go to another address. */
    if (!place.config && !place.url)
        place.config = config_argument_default();
    return place;
}
