#include "admin/token.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/folder.h"

enum { RANDOM_BYTES = 32 };

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const struct config *config, const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", config->gateway.data_dir, name);
    return path;
}

/* Removes what an editor puts around the token. */
static struct slice trim(struct slice text) {
    text = slice_skip_bom(text);
    while (text.size && isspace(text.bytes[0]))
        text = slice_skip(text, 1);
    while (text.size && isspace(text.bytes[text.size - 1]))
        text.size--;
    return text;
}

static bool take(struct token *token, struct slice text, struct error *error) {
    if (!config_check_token(text, error))
        return false;
    *token = (struct token){0};
    memcpy(token->text, text.bytes, text.size);
    return true;
}

static bool read_file(struct token *token, const char *file, struct error *error) {
    char text[2 * ADMIN_TOKEN_LIMIT];
    int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text);
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (size < 0)
        return error_set(error, "cannot read %s: %s", file, strerror(cause));
    return take(token, trim(slice_of(text, (size_t)size)), error) ||
           error_set(error, "%s: the token %s", file, error->text);
}

bool token_read(struct token *token, const struct config *config, struct error *error) {
    if (config->admin.token)
        return take(token, slice_text(config->admin.token), error);
    return read_file(token, path_of(config, "admin.token").text, error);
}

static bool write_random(int fd) {
    uint8_t bytes[RANDOM_BYTES];
    bool written = RAND_bytes(bytes, sizeof bytes) == 1;
    for (size_t i = 0; written && i < sizeof bytes; i++)
        written = dprintf(fd, "%02x", bytes[i]) > 0;
    return written && dprintf(fd, "\n") > 0 && !fsync(fd);
}

/* The file gets its name only when it is whole, and `link` never replaces another's. */
static bool generate_if_missing(const struct config *config, const char *name,
                                struct error *error) {
    struct path path = path_of(config, name), draft = path_of(config, "token.XXXXXX");
    if (!access(path.text, F_OK))
        return true;
    if (!folder_make(config->gateway.data_dir, error))
        return false;
    int fd = mkostemp(draft.text, O_CLOEXEC); /* mode 0600 */
    bool made = fd >= 0 && write_random(fd) && (!link(draft.text, path.text) || errno == EEXIST);
    if (!made)
        error_set(error, "cannot write %s: %s", path.text, strerror(errno));
    if (fd >= 0) {
        close(fd);
        unlink(draft.text);
    }
    return made;
}

bool token_establish(struct token *token, const struct config *config, struct error *error) {
    return (config->admin.token || generate_if_missing(config, "admin.token", error)) &&
           token_read(token, config, error);
}

bool token_read_for_reload(struct token *token, const struct config *config, bool make) {
    struct error error;
    return (!make || generate_if_missing(config, "reload.token", &error)) &&
           read_file(token, path_of(config, "reload.token").text, &error);
}
