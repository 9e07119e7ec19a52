#include <stdlib.h>

#include "app/app.h"
#include "base/buffer.h"
#include "base/memory.h"
#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/config_argument.h"
#include "config/options.h"
#include "ctl/verbs.h"
#include "testkit/tool.h"

static int command_run(int argc, char **argv) {
    const char *path = config_argument(
        argc, argv,
        "Runs the gateway in the foreground. SIGHUP reloads the config and the scripts, and "
        "SIGUSR2\n"
        "upgrades to the installed binary. SIGTERM or Ctrl-C finishes what is under way and sends\n"
        "the devices away. A second one stops the gateway at once.");
    struct error error;
    if (app_run(path, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.text);
    return EXIT_FAILURE;
}

static int command_options(int argc, char **argv) {
    arguments_expect(argc, argv, 0, 0,
                     "Usage: moongate options\n\n"
                     "Lists every key of the config file, as Markdown tables.\n");
    options_describe(stdout);
    return EXIT_SUCCESS;
}

static int command_test(int argc, char **argv) {
    return tool_run("test.runner", argc, argv);
}

static int command_replay(int argc, char **argv) {
    return tool_run("test.replay", argc, argv);
}

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *arguments, *summary;
} COMMANDS[] = {
    {"run", command_run, "[CONFIG]", "Run the gateway in the foreground"},
    {"check", command_check, "[CONFIG]", "Find mistakes in the config and its scripts"},
    {"send", command_send, "ADDRESS ...", "Play one device of the native protocol"},
    {"bench", command_bench, "ADDRESS ...", "Play a fleet, and measure the rate and the latency"},
    {"ctl", command_ctl, "VERB ...", "Inspect and control a running gateway"},
    {"restore", command_restore, "FILE ...", "Replace the store with a backup"},
    {"new", command_new, "DIR [SCRIPT]", "Write a config, a script and a spec to start from"},
    {"test", command_test, "[SPEC...]", "Run the specs that test your scripts"},
    {"replay", command_replay, "SCRIPT FILE",
     "Feed captured bytes to a script, and show the result"},
    {"options", command_options, "", "List every key of the config file"},
};

static void print_usage(FILE *out) {
    fputs("Usage: moongate COMMAND ...\n\n"
          "Moongate is a gateway between devices and your backend. To begin, run `moongate new "
          "demo`.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(out, "  %-8s %-12s %s\n", COMMANDS[i].name, COMMANDS[i].arguments,
                COMMANDS[i].summary);
    fputs("\nEach command takes --help. `moongate --version` prints the version.\n", out);
}

/* A verb of `ctl` is often typed without that word. */
static int refuse_command(const char *name) {
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        spelling_offer(&spelling, COMMANDS[i].name);
    const char *before = "", *advice = spelling.nearest ? spelling.nearest : "--help";
    EACH_VERB(verb) {
        if (!strcmp(verb->name, name)) {
            before = "ctl ";
            advice = name;
        }
    }
    fprintf(stderr, "moongate: unknown command \"%s\" (try `moongate %s%s`)\n", name, before,
            advice);
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (argc == 3 && !strcmp(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
        puts("moongate " MOONGATE_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (!strcmp(argv[1], COMMANDS[i].name)) {
            int status = COMMANDS[i].run(argc - 1, argv + 1);
            buffer_pool_close();
            return status;
        }
    }
    return refuse_command(argv[1]);
}
