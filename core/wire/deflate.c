#include "wire/deflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"

enum { STEP = 16 << 10 };

const char BODY_NO_MEMORY[] = "there is not enough memory for the body";

void deflate_write(struct buffer **out, struct slice plain) {
    uLongf size = compressBound(plain.size);
    if (compress(buffer_reserve(out, size), &size, plain.bytes, plain.size) != Z_OK)
        memory_granted(NULL); /* with room for the bound, only memory can be missing */
    (*out)->end += size;
}

const char *deflate_read(struct buffer **out, struct slice stream, size_t limit) {
    z_stream z = {.next_in = stream.bytes, .avail_in = (uInt)stream.size};
    int status = inflateInit(&z);
    while (status == Z_OK && z.total_out <= limit) {
        if (!buffer_try_reserve(out, STEP)) {
            status = Z_MEM_ERROR;
            break;
        }
        z.next_out = buffer_reserve(out, STEP);
        z.avail_out = STEP;
        status = inflate(&z, Z_NO_FLUSH);
        (*out)->end += STEP - z.avail_out;
    }
    inflateEnd(&z);
    if (status == Z_MEM_ERROR)
        return BODY_NO_MEMORY;
    if (z.total_out > limit)
        return "the body is larger than max_frame once inflated";
    if (status != Z_STREAM_END)
        return "the body is not a whole zlib stream";
    return z.avail_in ? "bytes follow the zlib stream" : NULL;
}
