#include "config/options.h"

#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"

static const char USAGE[] = "Usage: moongate options\n\n"
                            "Lists every key of the config file, as Markdown tables.\n";

int command_options(int argc, char **argv) {
    if (argc > 1) {
        bool asked = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
        fputs(USAGE, asked ? stdout : stderr);
        return asked ? EXIT_SUCCESS : EXIT_USAGE;
    }
    options_describe(stdout);
    return EXIT_SUCCESS;
}
