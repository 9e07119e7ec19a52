/* The verbs about commands and jobs. */
#include <stdio.h>

#include "ctl/verbs.h"
#include "ctl/view.h"

static void show_commands(const struct answer *answer) {
    static const char *const COLUMNS[] = {
        "id", "device", "name", "state", "progress.done", "progress.total", "error.code", NULL};
    view_table(tape_member(answer->value, "commands"), COLUMNS, answer->first);
    view_doubt(answer->value);
}

static void show_jobs(const struct answer *answer) {
    static const char *const COLUMNS[] = {
        "id",    "name",          "state",           "created",
        "total", "counts.queued", "counts.answered", "counts.failed",
        NULL};
    view_table(tape_member(answer->value, "jobs"), COLUMNS, answer->first);
    view_doubt(answer->value);
}

/* A job for no device is done at once, which looks like success. */
static void show_job(const struct answer *answer) {
    show_record(answer);
    const struct tape_item *total = tape_member(answer->value, "total");
    if (total && tape_number(total) == 0)
        fputs("moongate ctl: the job has no devices; try its filter with `moongate ctl count`\n",
              stderr);
}

// clang-format off
const struct verb COMMAND_VERBS[] = {
    {"command", "Run a command of the device's script, and print its result; --ttl waits for a login",
     "POST", "/v1/devices/{ID}/commands/{NAME}",
     {{"--timeout", "SECONDS"}, {"--ttl", "SECONDS"}, {"--key", "TEXT", .is_local = true}},
     .body = "JSON"},
    {"commands", "The commands that were given with --ttl, with --key or by a job",
     "GET", "/v1/commands",
     {{"--device", "ID"}, {"--state", "STATE"}, {"--job", "ID"}, {"--order", "newest"},
      {"--after", "ID"}, {"--limit", "N"}},
     .show = show_commands, .paged = true},
    {"command-state", "The state of a command that was given with --ttl, with --key or by a job",
     "GET", "/v1/commands/{ID}"},
    {"cancel", "Cancel a command that is still queued",
     "DELETE", "/v1/commands/{ID}", .confirmation = "cancelled"},
    {"start-job", "Give many devices one command. The JSON has name, args, ttl, timeout, rate,\n"
     "      and devices or filter: '{\"name\":\"relay\",\"args\":{\"on\":true},\"filter\":{}}'",
     "POST", "/v1/jobs", {{"--key", "TEXT", .is_local = true}}, .body = "JSON", .show = show_job},
    {"jobs", "The jobs, the oldest first",
     "GET", "/v1/jobs", {{"--order", "newest"}, {"--after", "ID"}, {"--limit", "N"}},
     .show = show_jobs, .paged = true},
    {"job", "How far a job is",
     "GET", "/v1/jobs/{ID}", .show = show_job},
    {"cancel-job", "Cancel the commands of a job that are still queued",
     "DELETE", "/v1/jobs/{ID}", .show = show_record},
    {0},
};
// clang-format on
