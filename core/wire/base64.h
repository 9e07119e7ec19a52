#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the standard alphabet, padded, on one line. */
void base64_encode(struct buffer **out, struct slice bytes);

/* Also takes the URL-safe alphabet, white space, and text whose padding is left out. */
bool base64_decode(struct buffer **out, struct slice text, struct error *error);
