/* MQTT's topics, and the filters that subscribe to them. */
#pragma once

#include "base/slice.h"

/* UTF-8 without U+0000, as every string of a packet must be. */
bool mqtt_is_text(struct slice bytes);

bool mqtt_is_topic(struct slice bytes);
bool mqtt_is_filter(struct slice bytes);

/* Both must be valid. A filter that starts with a wildcard takes no topic that starts with "$". */
bool mqtt_matches(struct slice filter, struct slice topic);
