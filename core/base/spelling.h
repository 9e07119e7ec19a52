/* Finds the name that a person probably meant. */
#pragma once

#include <stddef.h>

struct spelling {
    const char *typed;
    const char *nearest; /* NULL until a name comes close enough */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *name);
