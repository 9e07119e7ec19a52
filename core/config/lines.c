#include "config/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "wire/pack.h"

enum { CHUNK_SIZE = 4096 };

FILE *lines_create_temporary(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/upload-XXXXXX", folder ? folder : "");
    int fd = folder ? mkostemp(path, O_CLOEXEC) : memfd_create("lines", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    if (folder)
        unlink(path);
    return memory_granted(fdopen(fd, "w+"));
}

/* Returns false if the input is not in the converter's encoding. */
static bool copy_converted(iconv_t converter, FILE *from, FILE *to) {
    char input[CHUNK_SIZE], output[CHUNK_SIZE];
    for (size_t left = 0;;) {
        left += fread(input + left, 1, sizeof input - left, from);
        char *in = input, *out = output;
        size_t room = sizeof output;
        bool is_last = !left; /* The converter may still hold a character. */
        iconv(converter, is_last ? NULL : &in, &left, &out, &room);
        fwrite(output, 1, sizeof output - room, to);
        if (in == input)
            return is_last;
        memmove(input, in, left);
    }
}

static bool convert(struct lines *lines, const char *encoding, const char *folder,
                    struct error *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(error, "the encoding \"%s\" is unknown", encoding);
    FILE *text = lines->converted = lines_create_temporary(folder);
    bool is_valid = !text || copy_converted(converter, lines->file, text);
    iconv_close(converter);
    if (!text || ferror(lines->file) || ferror(text) || fseek(text, 0, SEEK_SET))
        return error_set(error, "it cannot be converted: %s", strerror(errno));
    lines->file = text;
    return is_valid || error_set(error, "it is not %s text", encoding);
}

bool lines_open(struct lines *lines, FILE *file, const char *encoding, const char *folder,
                struct error *error) {
    *lines = (struct lines){file};
    struct stat status;
    if (fstat(fileno(file), &status) || !S_ISREG(status.st_mode) ||
        status.st_size > TEXT_FILE_LIMIT)
        return error_set(error, "it is not a regular file of at most 1 GiB");
    return !encoding || convert(lines, encoding, folder, error);
}

void lines_close(struct lines *lines) {
    if (lines->converted)
        fclose(lines->converted);
    buffer_release(&lines->line);
}

static bool check_text(struct slice line, struct error *error) {
    bool has_nul = memchr(line.bytes, 0, line.size);
    return (!has_nul && pack_is_utf8(line)) ||
           error_set(error,
                     "%s; save the file as \"CSV UTF-8\", or set `encoding` (--encoding for ctl), "
                     "such as \"UTF-16\" or \"windows-1252\"",
                     pack_is_utf8(line) ? "there is a NUL byte" : "this is not UTF-8 text");
}

bool lines_next(struct lines *lines, struct slice *line) {
    if (lines->fault.text[0])
        return false;
    buffer_clear(lines->line);
    int byte;
    while ((byte = getc_unlocked(lines->file)) != EOF && byte != '\n' && byte != '\r' &&
           buffer_size(lines->line) <= LINE_LIMIT) {
        *buffer_reserve(&lines->line, 1) = (uint8_t)byte;
        lines->line->end++;
    }
    *line = buffer_slice(lines->line);
    if (byte == EOF && ferror(lines->file))
        return error_set(&lines->fault, "%s", strerror(errno));
    if (byte == EOF && !line->size)
        return false;
    if (byte == '\r' && (byte = getc_unlocked(lines->file)) != '\n')
        ungetc(byte, lines->file);
    if (!lines->number++)
        *line = slice_skip_bom(*line);
    if (line->size > LINE_LIMIT)
        return error_set(&lines->fault, "the line is longer than 1 MiB");
    return check_text(*line, &lines->fault);
}

struct line_position lines_tell(const struct lines *lines) {
    return (struct line_position){ftell(lines->file), lines->number};
}

void lines_seek(struct lines *lines, struct line_position position) {
    fseek(lines->file, position.offset, SEEK_SET);
    lines->number = position.number;
    lines->fault.text[0] = '\0';
}
