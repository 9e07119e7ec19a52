/* The metrics in Prometheus's text format. */
#pragma once

#include "bus/bus.h"
#include "config/config.h"

void exposition_write(struct buffer **out, struct bus *bus, const struct config *config);

/* For a metric that is not in metric_list.h: the lines that go before its samples. */
void exposition_head(struct buffer **out, const char *name, const char *help);
