/* Many native devices on one thread. First they all join: they connect at a set pace and log in.
 * Then they report for a set time, and last they wait for the replies that are still due. */
#pragma once

#include "base/address.h"
#include "sim/tally.h"

/* An id is the prefix, the device's number with zeros before it up to `width`, and the suffix. */
struct fleet_ids {
    struct slice prefix, suffix;
    int width;
    uint64_t first;
};

struct fleet_plan {
    struct address address;
    uint64_t devices, connect_rate;

    bool login;
    uint16_t login_type;
    struct fleet_ids ids;
    const char *secret;

    uint16_t report_type;
    struct buffer *report; /* msgpack */
    uint64_t interval_ms;  /* between one device's reports; 0 for none */
    uint64_t depth;        /* if not 0, the reports that each device keeps under way instead */

    uint64_t duration_ms;
    uint64_t timeout_ms; /* for a device to join, and for the last replies */
};

/* Shows its progress on standard error. SIGINT or SIGTERM ends the reports early, and a second one
 * the wait for their replies. Fails only if it cannot start. */
bool fleet_play(const struct fleet_plan *plan, struct tally *tally, struct error *error);
