/* Connecting with nats.c, for the sink and the cluster. These calls block. */
#pragma once

#include <nats/nats.h>

#include "config/config.h"

/* Options for the servers in `urls`, to destroy even on failure. The library does not reconnect: it
 * would send its buffer again behind our back. */
natsStatus nats_prepare(natsOptions **options, const char *urls, const struct access *access,
                        uint32_t timeout_ms);

natsStatus nats_connect(natsConnection **connection, natsOptions *options);

/* Why this thread's last call failed. Valid until its next one. */
const char *nats_explain(natsStatus status);
