#include <stdio.h>
#include <stdlib.h>

#include "app/app.h"
#include "cli/commands.h"
#include "cli/config_argument.h"

int command_run(int argc, char **argv) {
    const char *path = config_argument(argc, argv,
                                       "Runs the gateway in the foreground. SIGHUP reloads.\n"
                                       "SIGTERM or SIGINT drains, and a second one stops at once.");
    struct error error;
    if (app_run(path, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.text);
    return EXIT_FAILURE;
}
