#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Writes two lower-case digits a byte, and no terminator. */
void hex_encode(char *text, struct slice bytes);

/* Takes either case, and white space between bytes. */
bool hex_decode(struct buffer **out, struct slice text, struct error *error);
