/* Finds the name that a person probably meant. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct spelling {
    const char *typed;
    const char *nearest; /* NULL until a name comes close enough */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *name);

/* Says that what was typed is an unknown `kind`, with the nearest name. Returns false. */
bool spelling_complain(const struct spelling *spelling, const char *kind, struct error *error);
