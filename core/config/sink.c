/* The `sink` blocks. */
#include "base/memory.h"
#include "config/block.h"

#define ROW(field, type) OPTION_FIELD(struct sink_config, field, type)

// clang-format off
static const struct option ROWS[] = {
    {ROW(pull, FLAG), "A backend fetches the events itself, with `GET /v1/events?sink=NAME`",
     .traits = OPTION_FIXED},
};
// clang-format on

static bool check_sink(struct config *config, struct block block, struct error *error) {
    (void)config;
    if (CONTAINER_OF(block.values, struct sink_config, block)->pull)
        return true;
    error_set(error, "it leads nowhere; give it pull = true");
    return block_blame(block, NULL, error);
}

const struct option_table SINK_OPTIONS = {"sink", ROWS, COUNT_OF(ROWS),
                                          OPTION_MANY(sinks, sink_count), .complete = check_sink};
