/* What the two ways to the store share: events alone, and events with saved values. */
#pragma once

#include "limits/store_quota.h"
#include "script/state.h"

/* Charges a message to the store's quota. Returns NULL, or why it must not be sent. */
const char *events_admit(struct script *script, enum quota_use use, struct slice device,
                         size_t size);
