/* The verbs about the store and its events. */
#include "ctl/verbs.h"
#include "ctl/view.h"

static void show_gaps(const struct answer *answer) {
    static const char *const COLUMNS[] = {"id", "events", "skipped", NULL};
    view_table(tape_member(answer->value, "gaps"), COLUMNS, true);
}

// clang-format off
const struct verb EVENT_VERBS[] = {
    {"events", "Stored events, as a line of JSON each; --follow goes on as they come.\n"
     "      --sink shows what a pull sink has not confirmed, and with --confirm consumes it",
     "GET", "/v1/events",
     {{"--follow", .is_local = true}, {"--after", "ID"}, {"--last", "N"}, {"--limit", "N"},
      {"--wait", "SECONDS"}, {"--device", "ID"}, {"--topic", "TEXT"}, {"--tenant", "TEXT"},
      {"--since", "TIME"}, {"--until", "TIME"}, {"--sink", "NAME"}, {"--confirm", .is_local = true}},
     .show = show_events, .paged = true, .endless = true},
    {"history", "A page of a device's events, the newest first; --from takes a page's `next`",
     "GET", "/v1/devices/{ID}/events",
     {{"--from", "ID"}, {"--after", "ID"}, {"--limit", "N"}, {"--topic", "TEXT"}}},
    {"frames", "The frames that keep_frames has kept, as a line of JSON each, for `moongate replay`",
     "GET", "/v1/frames",
     {{"--device", "ID"}, {"--listener", "NAME"}, {"--script", "NAME"}, {"--tenant", "TEXT"},
      {"--since", "TIME"}, {"--until", "TIME"}, {"--after", "ID"}, {"--limit", "N"}},
     .show = show_events, .paged = true, .endless = true},
    {"gaps", "The runs of stored events that were found damaged",
     "GET", "/v1/gaps", .show = show_gaps},
    {"skip-gap", "Give up a gap's events, so that readers and sinks go on after it",
     "POST", "/v1/gaps/{ID}/skip", .confirmation = "skipped"},
    {"backup", "Save a consistent copy of the store; \"-\" writes it to standard output",
     "GET", "/v1/backup", .downloads = true, .streams = true},
    {0},
};
// clang-format on
