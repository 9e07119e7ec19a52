/* The verbs about the devices that are online. */
#include "ctl/verbs.h"
#include "ctl/view.h"

static void show_devices(const struct answer *answer) {
    static const char *const COLUMNS[] = {"id",     "listener", "peer", "since",
                                          "tenant", "attached", "node", NULL};
    view_table(tape_member(answer->value, "devices"), COLUMNS, answer->first);
    view_doubt(answer->value);
}

static void show_trace(const struct answer *answer) {
    static const char *const COLUMNS[] = {"time", "peer", "kind", NULL};
    if (answer->event.size)
        printf("%.*s ", (int)answer->event.size, answer->event.bytes);
    view_event(answer->value, COLUMNS);
}

// clang-format off
const struct verb DEVICE_VERBS[] = {
    {"devices", "The devices that are online; with --limit, one page of them",
     "GET", "/v1/devices", {{"--prefix", "TEXT"}, {"--after", "ID"}, {"--limit", "N"}},
     .show = show_devices, .paged = true},
    {"device", "One device that is online",
     "GET", "/v1/devices/{ID}", .show = show_record},
    {"kick", "Close a device's connection; it may log in again",
     "DELETE", "/v1/devices/{ID}", .confirmation = "kicked"},
    {"trace", "Follow a device's bytes, frames and errors",
     "GET", "/v1/devices/{ID}/trace", .show = show_trace, .streams = true},
    {"trace-peer", "Follow the bytes, frames and errors of an IP address, also before a login",
     "GET", "/v1/peers/{ADDRESS}/trace", .show = show_trace, .streams = true},
    {0},
};
// clang-format on
