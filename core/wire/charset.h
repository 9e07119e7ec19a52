/* Text in a device's character set, by its iconv name, to and from UTF-8. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Fails only for an unknown name: a byte that makes no character becomes U+FFFD. */
bool charset_decode(struct buffer **out, const char *charset, struct slice bytes,
                    struct error *error);

bool charset_encode(struct buffer **out, const char *charset, struct slice text,
                    struct error *error);
