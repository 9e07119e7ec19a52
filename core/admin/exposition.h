/* The metrics in Prometheus's text format. */
#pragma once

#include "bus/bus.h"

void exposition_write(struct buffer **out, struct bus *bus);

/* For a metric that is not in metric_list.h: the lines that go before its samples. */
void exposition_head(struct buffer **out, const char *name, const char *help);
