#include "config/device_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "config/device_cell.h"

enum { ABSENT = SHEET_COLUMN_LIMIT };

static void add_further(struct device_file *file, size_t position, const char *name) {
    char *lower = file->names[file->further_count] = memory_copy(name, strlen(name));
    file->further[file->further_count++] = position;
    for (; *lower; lower++)
        *lower = (char)tolower((unsigned char)*lower);
}

/* A column without a name, such as the row numbers of an export, is left out. */
static bool take_header(struct device_file *file, const struct sheet_row *row,
                        struct error *error) {
    file->secret = file->psk = ABSENT;
    for (size_t i = 0; i < row->count; i++) {
        const char *name = row->cells[i];
        if (!*name)
            continue;
        for (size_t before = 0; before < i; before++)
            if (!strcasecmp(name, row->cells[before]))
                return error_set(error, "there are two columns \"%s\"", name);
        file->width = i + 1;
        if (!strcasecmp(name, "id"))
            file->id = i;
        else if (!strcasecmp(name, "secret"))
            file->secret = i;
        else
            add_further(file, i, name);
        if (!strcasecmp(name, "psk"))
            file->psk = i;
    }
    return true;
}

static bool check_width(const struct device_file *file, const struct sheet_row *row,
                        struct error *error) {
    size_t count = row->count;
    while (count > file->width && !*row->cells[count - 1])
        count--;
    return count == file->width ||
           error_set(error, "the row has %zu cell%s, but the header has %zu%s", count,
                     count == 1 ? "" : "s", file->width,
                     count > file->width ? "; a cell with the separator in it needs quotes" : "");
}

static bool take_row(struct sheet *sheet, const struct sheet_row *cells, struct error *error) {
    struct device_file *file = CONTAINER_OF(sheet, struct device_file, sheet);
    if (!file->width)
        return take_header(file, cells, error);
    if (!check_width(file, cells, error))
        return false;
    struct device_row row;
    row.id = cells->cells[file->id];
    row.secret = file->secret == ABSENT ? "" : cells->cells[file->secret];
    row.psk = file->psk == ABSENT ? "" : cells->cells[file->psk];
    row.line = cells->line;
    for (size_t i = 0; i < file->further_count; i++)
        row.further[i] = cells->cells[file->further[i]];
    des_evidence_add(&file->des, row.secret, row.line);
    /* Joined files repeat the header, which must not become the device "id". */
    return !strcasecmp(row.id, "id") ||
           (device_cell_check_id(row.id, error) && device_cell_check_secret(row.secret, error) &&
            device_cell_check_key(row.psk, error) && file->take(file, &row, error));
}

bool device_file_read(struct device_file *file, struct lines *lines, struct error *error) {
    file->sheet = (struct sheet){"id", take_row};
    bool read = sheet_read(&file->sheet, lines, error);
    file->failed_line = read ? file->des.line : file->sheet.failed_line;
    return read && des_evidence_check(file->des, error);
}

void device_file_close(struct device_file *file) {
    for (size_t i = 0; i < file->further_count; i++)
        free(file->names[i]);
}

bool device_file_refuse_repeat(const char *id, uint32_t first_line, struct error *error) {
    return error_set(error, "the id \"%s\" is already on line %u", id, first_line);
}
