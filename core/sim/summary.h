/* The result of a run, for a person or a program. */
#pragma once

#include "sim/plan.h"
#include "sim/tally.h"

void summary_write_text(const struct plan *plan, const struct tally *tally, struct buffer **out);
void summary_write_json(const struct plan *plan, const struct tally *tally, struct buffer **out);
