/* Bodies as zlib streams. */
#pragma once

#include "base/buffer.h"

/* Appends `plain`, compressed. */
void deflate_write(struct buffer **out, struct slice plain);

extern const char BODY_NO_MEMORY[];

/* Appends what `stream` holds, up to `limit` bytes. Returns NULL, or what is wrong with it, or
 * BODY_NO_MEMORY. */
const char *deflate_read(struct buffer **out, struct slice stream, size_t limit);
