#include "provisioner/import_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "config/device_file.h"
#include "config/secret.h"
#include "credentials/change.h"
#include "provisioner/jobs.h"
#include "wire/item.h"
#include "wire/json.h"
#include "wire/pack.h"

enum { SQL_STEPS_PER_TURN = 20000 };

struct importer {
    struct device_file file;
    struct provisioner *provisioner;
    struct plan *plan;
    struct buffer *packed, *attributes;
    struct buffer *members; /* These are the attributes' keys and values so far. */
    uint32_t member_count;
    size_t row_count;
};

bool import_fail_at(struct provisioner *provisioner, const char *code, uint64_t line) {
    return provisioner_fail(provisioner, code, "line %" PRIu64 ": %s; nothing was imported", line,
                            provisioner->error.text);
}

static bool keep_change(struct importer *importer, uint32_t line) {
    struct slice packed = buffer_slice(importer->packed);
    DB_QUERY(&importer->plan->db, "INSERT INTO changes VALUES (?, ?, ?)",
             db_text(slice_text(change_read(packed).values.id)), db_number(line), db_blob(packed));
    buffer_clear(importer->packed);
    if (++importer->row_count % IMPORT_ROWS_PER_TURN == 0)
        jobs_serve_waiting(importer->provisioner);
    return plan_check(importer->provisioner, importer->plan);
}

static bool read_enabled(const char *cell, bool *enabled, struct error *error) {
    static const char *const WORDS[] = {"false", "true", "no", "yes", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        *enabled = i % 2;
        if (!strcasecmp(cell, WORDS[i]))
            return true;
    }
    return error_set(error, "\"enabled\" must be true or false");
}

static bool add_object(struct importer *importer, const char *cell, struct error *error) {
    struct buffer *map = NULL;
    struct tape_item head;
    bool sound = json_to_msgpack(&map, slice_text(cell), error);
    struct slice bytes = buffer_slice(map);
    struct input in = {bytes.bytes, bytes.bytes + bytes.size};
    if (sound && item_read(&in, &head)) {
        importer->member_count += head.size;
        buffer_append(&importer->members, slice_of(in.at, (size_t)(in.end - in.at)));
    }
    buffer_release(&map);
    return sound || error_set(error, "\"attributes\" is not a JSON object: %s", error->text);
}

/* Only in an export are columns such as `source` ours, and not the user's own. */
static bool is_export(const struct device_file *file) {
    for (size_t i = 0; i < file->further_count; i++)
        if (!strcmp(file->names[i], "last_heard"))
            return true;
    return false;
}

static bool take_cell(struct importer *importer, const char *name, const char *cell,
                      struct entry_change *change, struct error *error) {
    if (!strcmp(name, "enabled")) {
        change->given |= CHANGE_ENABLED;
        return read_enabled(cell, &change->values.enabled, error);
    }
    bool is_secret = strcmp(name, "psk") != 0 && secret_is_named(slice_text(name));
    if (is_secret && !strncmp(name, "passw", strlen("passw")) && !(change->given & CHANGE_SECRET))
        return error_set(error,
                         "the column \"%s\" would be an attribute that every reader sees, and the "
                         "device would have no secret; name the column \"secret\"",
                         name);
    if (is_secret)
        return error_set(error,
                         "the column \"%s\" would be an attribute that every reader sees; remove "
                         "it, or rename it if it holds no secret",
                         name);
    if (!strcmp(name, "attributes") && *cell == '{')
        return add_object(importer, cell, error);
    if (!strcmp(name, "tenant")) {
        change->given |= CHANGE_TENANT;
        change->values.tenant = cell;
    } else if (strcmp(name, "psk") != 0 &&
               !(change_ignores(slice_text(name)) && is_export(&importer->file))) {
        pack_text(pack_key(&importer->members, name), cell);
        importer->member_count++;
    }
    return true;
}

/* An empty cell leaves its field as it is, so a file without secrets removes none. */
static bool take_row(struct device_file *file, const struct device_row *row, struct error *error) {
    struct importer *importer = CONTAINER_OF(file, struct importer, file);
    struct entry_change change = {(*row->secret ? CHANGE_SECRET : 0) | (*row->psk ? CHANGE_PSK : 0),
                                  entry_blank(row->id)};
    change.given |= is_export(file) ? CHANGE_EXPORTED : 0;
    change.values.secret = row->secret;
    change.values.psk = row->psk;
    buffer_clear(importer->members);
    importer->member_count = 0;
    for (size_t i = 0; i < file->further_count; i++)
        if (*row->further[i] &&
            !take_cell(importer, file->names[i], row->further[i], &change, error))
            return false;
    if (importer->member_count) {
        buffer_clear(importer->attributes);
        pack_map(&importer->attributes, importer->member_count);
        buffer_append(&importer->attributes, buffer_slice(importer->members));
        change.given |= CHANGE_ATTRIBUTES;
        change.values.attributes = buffer_slice(importer->attributes);
    }
    return change_append(&importer->packed, &change, error) && keep_change(importer, row->line);
}

/* Returns the next line that is not blank, without the space before it. */
static bool next_text(struct lines *lines, struct slice *line) {
    while (lines_next(lines, line)) {
        *line = slice_skip_bom(*line);
        while (line->size && isspace(*line->bytes))
            *line = slice_skip(*line, 1);
        if (line->size)
            return true;
    }
    return false;
}

static bool read_json(struct importer *importer, struct lines *lines, struct error *error) {
    struct des_evidence des = {0};
    bool sound = true;
    for (struct slice line; sound && next_text(lines, &line);) {
        sound = change_from_json(&importer->packed, line, NULL, error);
        if (sound)
            des_evidence_add(&des, change_read(buffer_slice(importer->packed)).values.secret,
                             lines->number);
        sound = sound && keep_change(importer, lines->number);
    }
    sound = sound && (!lines->fault.text[0] || error_set(error, "%s", lines->fault.text));
    importer->file.failed_line = sound ? des.line : lines->number;
    return sound && des_evidence_check(des, error);
}

static bool read_lines(struct importer *importer, struct lines *lines) {
    struct provisioner *provisioner = importer->provisioner;
    struct line_position start = lines_tell(lines);
    struct slice first;
    bool is_json = next_text(lines, &first) && *first.bytes == '{';
    lines_seek(lines, start);
    if (is_json ? read_json(importer, lines, &provisioner->error)
                : device_file_read(&importer->file, lines, &provisioner->error))
        return true;
    return plan_check(provisioner, importer->plan) &&
           import_fail_at(provisioner, "bad_request", importer->file.failed_line);
}

static int give_turn(void *context) {
    struct provisioner *provisioner = context;
    jobs_serve_waiting(provisioner);
    return provisioner->stopping;
}

/* The other jobs do not touch this plan yet, so they may run inside its statement. */
static bool sort_changes(struct provisioner *provisioner, struct plan *plan) {
    sqlite3_progress_handler(plan->db.handle, SQL_STEPS_PER_TURN, give_turn, provisioner);
    db_script(&plan->db, "CREATE INDEX changes_by_id ON changes (id, line, change)");
    sqlite3_progress_handler(plan->db.handle, 0, NULL, NULL);
    return provisioner_goes_on(provisioner) && plan_check(provisioner, plan);
}

bool import_file_read(struct provisioner *provisioner, struct plan *plan, int fd,
                      const char *encoding) {
    struct importer importer = {{take_row}, provisioner, plan};
    FILE *file = memory_granted(fdopen(fd, "r"));
    fseek(file, 0, SEEK_SET);
    struct lines lines;
    bool read = lines_open(&lines, file, encoding, provisioner->config->gateway.data_dir,
                           &provisioner->error)
                    ? read_lines(&importer, &lines)
                    : provisioner_fail(provisioner, "bad_request", "the file cannot be read: %s",
                                       provisioner->error.text);
    lines_close(&lines);
    fclose(file);
    device_file_close(&importer.file);
    buffer_release(&importer.packed);
    buffer_release(&importer.attributes);
    buffer_release(&importer.members);
    return read && sort_changes(provisioner, plan);
}
