/* A stored secret: plain text, or "sha256:" and the hex digest of that text. */
#pragma once

#include "base/slice.h"

/* False if it starts like a digest and is none. */
bool secret_is_sound(const char *stored);

/* The time that it takes says nothing of where the two differ. An empty secret matches nothing. */
bool secret_matches(const char *stored, struct slice presented);
