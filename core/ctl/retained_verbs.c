/* The verbs for a device's retained MQTT messages. */
#include "ctl/verbs.h"
#include "ctl/view.h"

static void show_retained(const struct answer *answer) {
    static const char *const COLUMNS[] = {"topic", "source", "qos", "time", "text", "base64", NULL};
    view_table(tape_member(answer->value, "retained"), COLUMNS, answer->first);
    view_doubt(answer->value);
}

// clang-format off
const struct verb RETAINED_VERBS[] = {
    {"retained", "An MQTT device's retained messages",
     "GET", "/v1/devices/{ID}/retained",
     {{"--topic", "FILTER"}, {"--after", "TOPIC"}, {"--limit", "N"}},
     .show = show_retained, .paged = true},
    {"retain", "Keep a message that the device gets whenever it subscribes: '{\"text\":\"on\"}'",
     "PUT", "/v1/devices/{ID}/retained", {{"--topic", "TOPIC"}},
     .body = "JSON", .confirmation = "retained"},
    {"clear-retained", "Delete a retained message",
     "DELETE", "/v1/devices/{ID}/retained", {{"--topic", "TOPIC"}}, .confirmation = "cleared"},
    {0},
};
// clang-format on
