/* What scripts run on: where their input comes from, where their output goes, and the time. */
#pragma once

#include "bus/message.h"

struct script_host {
    /* The next message for the script, valid until the next call, or NULL. */
    const struct message *(*receive)(struct script_host *host);

    /* Tells a connection's reactor. */
    void (*post)(struct script_host *host, const struct message *head, struct slice payload);

    /* Room for `size` bytes of output, to fill before any other call. */
    uint8_t *(*write)(struct script_host *host, struct handle handle, size_t size);

    /* Milliseconds. */
    uint64_t (*now)(struct script_host *host);
};
