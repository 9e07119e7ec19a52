/* Bodies as zlib streams. */
#pragma once

#include "base/buffer.h"

/* Appends `plain`, compressed. */
void deflate_write(struct buffer **out, struct slice plain);

/* Appends what `stream` holds, up to `limit` bytes. Returns NULL, or what is wrong with it. */
const char *deflate_read(struct buffer **out, struct slice stream, size_t limit);
