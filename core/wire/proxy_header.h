/* The header of the PROXY protocol, versions 1 and 2. */
#pragma once

#include "base/address.h"
#include "base/slice.h"

/* Cuts a whole header off `*input`, and sets `*source` if it names one: a balancer's own health
 * check does not. On false, `*fault` says what is wrong, or is left alone if more bytes are needed.
 */
bool proxy_header_take(struct slice *input, struct address *source, const char **fault);
