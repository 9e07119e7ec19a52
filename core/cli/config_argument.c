#include "cli/config_argument.h"

#include <errno.h>
#include <stdlib.h>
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
    struct error usage;
    error_set(&usage,
              "Usage: moongate %s [CONFIG]\n\n%s\nCONFIG defaults to the first of %s, %s and %s.\n",
              argv[0], summary, PLACES[0], PLACES[1], PLACES[2]);
    arguments_expect(argc, argv, 0, 1, usage.text);
    const char *path = argc > 1 ? argv[1] : config_argument_default();
    if (path)
        return path;
    fprintf(stderr,
            "moongate %s: there is no config file here. Name one, or write one with `moongate new "
            "DIR`.\n%s",
            argv[0], usage.text);
    exit(EXIT_FAILURE);
}

struct api_location config_argument_api(struct api_location location) {
    const char *token = getenv("MOONGATE_TOKEN");
    if (!location.token && !location.token_name && token && token[0])
        location.token = token;
    const char *ca = getenv("MOONGATE_CA");
    if (!location.ca && ca && ca[0])
        location.ca = ca;
    /* The token of a config that nobody named must not go to another address. */
    if (!location.config && !location.url)
        location.config = config_argument_default();
    return location;
}
