/* The verbs about sinks. */
#include "ctl/verbs.h"
#include "ctl/view.h"

static void show_sinks(const struct answer *answer) {
    static const char *const COLUMNS[] = {"name",      "kind",       "lag", "oldest",
                                          "set_aside", "last_error", NULL};
    view_table(tape_member(answer->value, "sinks"), COLUMNS, true);
}

// clang-format off
const struct verb SINK_VERBS[] = {
    {"sinks", "The sinks, how far behind each is, and why it fails",
     "GET", "/v1/sinks", .show = show_sinks},
    {"rewind", "Have a sink deliver the stored events again, after an event or from a time on",
     "POST", "/v1/sinks/{SINK}/rewind",
     {{"--after", "ID", .in_body = true}, {"--since", "TIME", .in_body = true}, {"--dry-run"}},
     .show = show_record},
    {"set-aside", "The events that a sink could not take",
     "GET", "/v1/sinks/{SINK}/set-aside", {{"--after", "ID"}, {"--limit", "N"}},
     .show = show_events, .paged = true, .endless = true},
    {"retry-set-aside", "Deliver a sink's set-aside events again",
     "POST", "/v1/sinks/{SINK}/set-aside/retry", .show = show_record},
    {"delete-set-aside", "Give up a sink's set-aside events",
     "DELETE", "/v1/sinks/{SINK}/set-aside", .show = show_record},
    {0},
};
// clang-format on
