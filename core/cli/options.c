#include "config/options.h"

#include <stdlib.h>

#include "cli/commands.h"

int command_options(int argc, char **argv) {
    (void)argc, (void)argv;
    options_describe(stdout);
    return EXIT_SUCCESS;
}
