/* The verbs that change the registry. */
#include <math.h>
#include <stdlib.h>
#include <unistr.h>

#include "config/secret.h"
#include "ctl/request.h"
#include "wire/json.h"

static void add_key(struct buffer **body, const char *name) {
    buffer_printf(body, "%s\"%s\":", buffer_size(*body) > 1 ? "," : "", name);
}

/* A secret comes from a file, since `ps` and the shell's history would show it on a command line.
 */
static bool add_secret(struct buffer **body, const char *name, const char *path,
                       struct error *error) {
    if (!path)
        return true;
    FILE *file = request_open_input(path, error);
    if (!file)
        return false;
    char text[SECRET_LIMIT + sizeof "\xef\xbb\xbf\r\n"];
    struct slice secret = slice_skip_bom(slice_of(text, fread(text, 1, sizeof text, file)));
    fclose(file);
    while (secret.size && strchr("\r\n", secret.bytes[secret.size - 1]))
        secret.size--;
    if (!secret.size || memchr(secret.bytes, '\n', secret.size) ||
        u8_check(secret.bytes, secret.size))
        return error_set(error, "%s must have one line of UTF-8 text", path);
    add_key(body, name);
    json_from_text(body, secret);
    return true;
}

static void add_members(struct buffer **body, const struct tape_item *object) {
    const struct tape_item *key = object + 1;
    for (uint32_t i = 0; i < object->size; i++) {
        buffer_printf(body, "%s", buffer_size(*body) > 1 ? "," : "");
        key = json_from_item(body, key);
        buffer_printf(body, ":");
        key = json_from_item(body, key);
    }
}

static bool add_overlap(struct buffer **body, const char *text, struct error *error) {
    if (!text)
        return true;
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !isfinite(seconds))
        return error_set(error, "--overlap takes a number of seconds");
    add_key(body, "overlap");
    buffer_printf(body, "%.3f", seconds);
    return true;
}

static bool write_change(struct ctl_request *request, struct buffer **body, struct error *error) {
    struct json_document given =
        json_open(slice_text(request->operand_count > 1 ? request->operands[1] : "{}"));
    bool is_object = tape_is(given.root, TAPE_MAP);
    buffer_printf(body, "{");
    if (is_object)
        add_members(body, given.root);
    json_close(&given);
    if (request_given(request, "--tenant")) {
        add_key(body, "tenant");
        json_from_text(body, slice_text(request_given(request, "--tenant")));
    }
    bool sound = (is_object || error_set(error, "the change must be a JSON object")) &&
                 add_secret(body, "secret", request_given(request, "--secret-file"), error) &&
                 add_secret(body, "psk", request_given(request, "--psk-file"), error) &&
                 add_overlap(body, request_given(request, "--overlap"), error);
    buffer_printf(body, "}");
    return sound;
}

static bool write_enabled(struct ctl_request *request, struct buffer **body, struct error *error) {
    (void)error;
    buffer_printf(body, "{\"enabled\":%s}",
                  strcmp(request->verb->name, "enable") ? "false" : "true");
    return true;
}

static void show_enabled(const struct answer *answer) {
    const struct tape_item *enabled = tape_member(answer->value, "enabled");
    puts(tape_is(enabled, TAPE_BOOL) && enabled->truth ? "enabled" : "disabled");
}

// clang-format off
const struct verb ENTRY_VERBS[] = {
    {"register", "Add a device, or change its secret, key, tenant or attributes; \"-\" is standard input",
     "PUT", "/v1/registry/{ID}",
     {{"--secret-file", "FILE", .is_local = true}, {"--overlap", "SECONDS", .is_local = true},
      {"--psk-file", "FILE", .is_local = true}, {"--tenant", "TEXT", .is_local = true}},
     .body = "JSON", .make_body = write_change, .show = show_record, .extra_seconds = 60},
    {"disable", "Disconnect a device and keep it out",
     "PUT", "/v1/registry/{ID}", .make_body = write_enabled, .show = show_enabled,
     .doubts_new_id = true, .extra_seconds = 60},
    {"enable", "Let a disabled device in again",
     "PUT", "/v1/registry/{ID}", .make_body = write_enabled, .show = show_enabled,
     .doubts_new_id = true, .extra_seconds = 60},
    {"delete", "Disconnect a device, and forget its credentials and its record",
     "DELETE", "/v1/registry/{ID}", .confirmation = "deleted", .extra_seconds = 60},
    {"import", "Add or change the devices of a CSV or JSON lines file, all or none",
     "POST", "/v1/registry", {{"--overlap", "SECONDS"}, {"--encoding", "NAME"}},
     .uploads = true, .show = show_record, .extra_seconds = 3600},
    {0},
};
// clang-format on
