/* The verbs about the gateway itself. */
#include "ctl/verbs.h"

#include "ctl/view.h"
#include <stdio.h>

static void show_nodes(const struct answer *answer) {
    static const char *const COLUMNS[] = {"name",      "state", "devices", "version",
                                          "last_seen", "self",  NULL};
    view_table(tape_member(answer->value, "nodes"), COLUMNS, true);
}

static void show_health(const struct answer *answer) {
    view_record_without(answer->value, "causes");
    const struct tape_item *causes = tape_member(answer->value, "causes");
    if (!tape_is(causes, TAPE_ARRAY))
        return;
    const struct tape_item *cause = causes + 1;
    for (uint32_t left = causes->size; left; left--, cause = tape_after(cause)) {
        puts("");
        view_record(cause);
    }
}

static void show_upgrade(const struct answer *answer) {
    const struct tape_item *version = tape_member(answer->value, "version");
    struct slice text = tape_is(version, TAPE_STR) ? tape_bytes(version) : slice_text("?");
    printf("upgraded to %.*s, pid %.0f\n", (int)text.size, text.bytes,
           tape_number(tape_member(answer->value, "pid")));
}

// clang-format off
const struct verb GATEWAY_VERBS[] = {
    {"status", "Version, state, counts, the last reload, and what is wrong",
     "GET", "/v1/status", .show = show_health},
    {"health", "What is wrong, since when, and what to do",
     "GET", "/v1/health", {{"--node", "NAME"}}, .show = show_health},
    {"plots", "The last hour of the console's plots, as JSON",
     "GET", "/v1/history", {{"--node", "NAME"}, {"--after", "TIME"}}},
    {"whoami", "The name, role and tenant of the token",
     "GET", "/v1/token", .show = show_record},
    {"scripts", "The scripts in service and their latest errors, as JSON",
     "GET", "/v1/scripts"},
    {"nodes", "The gateways of the cluster",
     "GET", "/v1/nodes", .show = show_nodes},
    {"reload", "Load the config and scripts again; --force accepts a much shorter device list",
     "POST", "/v1/reload", {{"--force"}}, .confirmation = "reloaded", .extra_seconds = 120,
     .only_reloads = true},
    {"upgrade", "Hand everything over to the binary that is now installed; no device reconnects",
     "POST", "/v1/upgrade", .show = show_upgrade, .extra_seconds = 600, .only_reloads = true},
    {"drain", "Send the devices away and stop the gateway",
     "POST", "/v1/drain", .confirmation = "draining"},
    {0},
};
// clang-format on
