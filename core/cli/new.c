#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "io/folder.h"
#include "vm/embedded.h"
#include "wire/json.h"

enum { FILE_LIMIT = 16 };

static const char TEMPLATE[] = "conf/template/", WRAPPER_TEMPLATE[] = "conf/template/wrapper/";

static const char USAGE[] =
    "Usage: moongate new DIR [SCRIPT]\n\n"
    "Writes a config, a device list, a script, its spec and settings for lua-language-server.\n"
    "With the name of a shipped SCRIPT, such as gt06, the new script wraps that one.\n"
    "If any of those files exists, it writes none.\n";

static const char NEXT_STEPS[] =
    "\nand in another terminal:\n\n"
    "  moongate send 127.0.0.1:9000 0x0100 '{\"id\":\"sensor-1\",\"secret\":\"demo\"}' "
    "0x0110 '{\"temp\":21.5}'\n";

static char *join(const char *folder, const char *name) {
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = memory_new(size, 1);
    snprintf(path, size, "%s/%s", folder, name);
    return path;
}

static bool exists(const char *folder, const char *name) {
    char *path = join(folder, name);
    bool found = !lstat(path, &(struct stat){0});
    free(path);
    return found;
}

/* Searches the folders above the binary, which lies in an installation or in a checkout. */
static char *find_annotations(void) {
    char *folder = realpath("/proc/self/exe", NULL), *found = NULL;
    for (char *slash; folder && !found && (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (exists(folder, "share/moongate/lua/types/moongate.lua"))
            found = join(folder, "share/moongate/lua");
        else if (exists(folder, "lua/types/moongate.lua"))
            found = join(folder, "lua");
    }
    free(folder);
    return found;
}

static void write_editor_settings(struct buffer **out, const char *annotations) {
    buffer_printf(out, "{\n  \"runtime.version\": \"LuaJIT\",\n  \"workspace.library\": [");
    if (annotations)
        json_from_text(out, slice_text(annotations));
    buffer_printf(
        out, "],\n  \"workspace.checkThirdParty\": false,\n  \"diagnostics.globals\": [\n"
             "    \"gateway\", \"admin\", \"devices\", \"listener\", \"store\", \"sink\", "
             "\"cluster\",\n"
             "    \"describe\", \"it\", \"pending\", \"before_each\", \"after_each\", \"setup\", "
             "\"teardown\"\n  ]\n}\n");
    buffer_append(out, slice_of("", 1));
}

/* Writes a template, with its placeholders filled in for the shipped script. */
static bool fill_in(FILE *out, const char *text, const char *script) {
    for (const char *at; script && (at = strchr(text, '@'));) {
        bool is_script = !strncmp(at, "@SCRIPT@", strlen("@SCRIPT@"));
        bool is_transport = !strncmp(at, "@TRANSPORT@", strlen("@TRANSPORT@"));
        const char *transport = strstr(embedded_script(script), "on_upgrade") ? "websocket" : "tcp";
        fprintf(out, "%.*s%s", (int)(at - text), text,
                is_script      ? script
                : is_transport ? transport
                               : "@");
        text = 1 + (is_script || is_transport ? strchr(at + 1, '@') : at);
    }
    return fputs(text, out) >= 0 && !ferror(out);
}

static bool write_file(const char *folder, const struct embedded *file, const char *script,
                       struct error *error) {
    char *path = join(folder, file->path), *slash = strrchr(path, '/');
    *slash = '\0';
    bool written = folder_make(path, error);
    *slash = '/';
    if (written) {
        FILE *out = fopen(path, "wxe");
        written = out && fill_in(out, file->text, script);
        written = (out && !fclose(out) && written) ||
                  error_set(error, "cannot write %s: %s", path, strerror(errno));
    }
    if (written)
        printf("Wrote %s\n", path);
    free(path);
    return written;
}

static bool starts_with(const char *path, const char *folder) {
    return !strncmp(path, folder, strlen(folder));
}

static bool refuse_script(const char *name, struct error *error) {
    error_set(error, "no shipped script is named \"%s\"; they are", name);
    const char *separator = "";
    for (const struct embedded *file = EMBEDDED; file->path; file++) {
        const char *base = strrchr(file->path, '/');
        if (starts_with(file->path, "scripts/") && base == strchr(file->path, '/')) {
            error_set(error, "%s%s %.*s", error->text, separator, (int)strcspn(base + 1, "."),
                      base + 1);
            separator = ",";
        }
    }
    return false;
}

/* `script` names a shipped script, or is NULL. */
static bool write_project(const char *folder, const char *script, const char *editor_settings,
                          struct error *error) {
    if (script && (strchr(script, '/') || !embedded_script(script)))
        return refuse_script(script, error);
    const char *template = script ? WRAPPER_TEMPLATE : TEMPLATE;
    struct embedded files[FILE_LIMIT] = {{".luarc.json", editor_settings}};
    size_t count = 1;
    for (const struct embedded *file = EMBEDDED; file->path && count < FILE_LIMIT; file++)
        if (starts_with(file->path, template) &&
            (script || !starts_with(file->path, WRAPPER_TEMPLATE)))
            files[count++] = (struct embedded){file->path + strlen(template), file->text};
    for (size_t i = 0; i < count; i++)
        if (exists(folder, files[i].path))
            return error_set(error, "%s/%s exists, so nothing was written", folder, files[i].path);
    for (size_t i = 0; i < count; i++)
        if (!write_file(folder, &files[i], script, error))
            return false;
    return true;
}

static void print_next_steps(const char *folder, const char *script) {
    printf("\nNext:\n\n  cd '");
    for (; *folder; folder++)
        printf(*folder == '\'' ? "'\\%c'" : "%c", *folder);
    printf("'\n  moongate test\n  moongate run\n%s",
           script ? "\nAdd your devices' ids to devices.csv first.\n" : NEXT_STEPS);
}

int command_new(int argc, char **argv) {
    arguments_expect(argc, argv, 1, 2, USAGE);
    const char *script = argc > 2 ? argv[2] : NULL;
    char *annotations = find_annotations();
    struct buffer *settings = NULL;
    write_editor_settings(&settings, annotations);
    struct error error;
    bool written =
        write_project(argv[1], script, (const char *)buffer_slice(settings).bytes, &error);
    if (!written)
        fprintf(stderr, "moongate new: %s\n", error.text);
    else if (!annotations)
        fputs("moongate new: the annotations are not installed with this binary; add the folder "
              "share/moongate/lua to \"workspace.library\" in .luarc.json\n",
              stderr);
    if (written)
        print_next_steps(argv[1], script);
    buffer_release(&settings);
    free(annotations);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
