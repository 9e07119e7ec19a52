#include "wire/charset.h"

#include <errno.h>
#include <iconv.h>
#include <pthread.h>
#include <strings.h>
#include <unistr.h>

#include "base/memory.h"

enum { LONGEST_CHARACTER = 16 };

/* glibc unloads a character set once others have been used in between, and loading it again takes
 * as long as a hundred conversions. So the first few each keep a converter open, which is not used.
 */
static void keep_loaded(const char *charset) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        char name[32];
        iconv_t converter;
    } kept[16];
    size_t at = 0, size = strlen(charset) + 1;
    pthread_mutex_lock(&lock);
    while (at < COUNT_OF(kept) && kept[at].converter && strcasecmp(kept[at].name, charset) != 0)
        at++;
    if (at < COUNT_OF(kept) && !kept[at].converter && size <= sizeof kept->name) {
        memcpy(kept[at].name, charset, size);
        kept[at].converter = iconv_open("UTF-8", charset);
    }
    pthread_mutex_unlock(&lock);
}

static bool open_converter(iconv_t *converter, const char *to, const char *from,
                           struct error *error) {
    *converter = iconv_open(to, from);
    return (intptr_t)*converter != -1 ||
           error_set(error, "iconv cannot convert %s to %s", from, to);
}

/* Returns the input from the first byte that cannot be converted. Called with no input, it ends the
 * shift state of a character set that has one. */
static struct slice convert(struct buffer **out, iconv_t converter, struct slice input) {
    char *next = (char *)input.bytes;
    size_t result;
    do {
        char *start = (char *)buffer_reserve(out, input.size + LONGEST_CHARACTER), *end = start;
        size_t room = buffer_room(*out);
        result = iconv(converter, &next, &input.size, &end, &room);
        (*out)->end += (size_t)(end - start);
    } while (result == (size_t)-1 && errno == E2BIG);
    return slice_of(next, input.size);
}

/* glibc takes numbers beyond Unicode from UTF-8 and UCS-4, and writes them as invalid UTF-8. */
static void append_valid(struct buffer **out, struct slice text) {
    for (const uint8_t *bad; text.size && (bad = u8_check(text.bytes, text.size));) {
        buffer_append(out, slice_take(&text, (size_t)(bad - text.bytes)));
        buffer_append(out, slice_text("\uFFFD"));
        text = slice_skip(text, 1);
    }
    buffer_append(out, text);
}

bool charset_decode(struct buffer **out, const char *charset, struct slice bytes,
                    struct error *error) {
    iconv_t converter;
    if (!open_converter(&converter, "UTF-8", charset, error))
        return false;
    keep_loaded(charset);
    struct buffer *text = NULL;
    while ((bytes = convert(&text, converter, bytes)).size) {
        buffer_append(&text, slice_text("\uFFFD"));
        bytes = slice_skip(bytes, 1);
    }
    convert(&text, converter, (struct slice){0});
    iconv_close(converter);
    append_valid(out, buffer_slice(text));
    buffer_release(&text);
    return true;
}

bool charset_encode(struct buffer **out, const char *charset, struct slice text,
                    struct error *error) {
    iconv_t converter;
    if (!open_converter(&converter, charset, "UTF-8", error))
        return false;
    keep_loaded(charset);
    size_t left = convert(out, converter, text).size;
    convert(out, converter, (struct slice){0});
    iconv_close(converter);
    return !left || error_set(error, "the character at offset %zu is not UTF-8, or not in %s",
                              text.size - left, charset);
}
