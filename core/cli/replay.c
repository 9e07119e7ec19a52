#include "cli/commands.h"
#include "testkit/tool.h"

int command_replay(int argc, char **argv) {
    return tool_run("test.replay", argc, argv);
}
