/* Values that several commands read from their arguments. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* A frame type, in decimal or as 0x hex. */
bool operand_type(uint16_t *type, struct slice word, struct error *error);

bool operand_seconds(uint64_t *ms, const char *option, const char *text, struct error *error);
