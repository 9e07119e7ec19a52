#include "cli/commands.h"
#include "testkit/tool.h"

int command_test(int argc, char **argv) {
    return tool_run("test.runner", argc, argv);
}
