#include "ctl/view.h"

#include <ctype.h>
#include <uniwidth.h>
#include <yajl_parse.h>

#include "base/log_format.h"

enum { GAP = 2, KIND_WIDTH = 8, LABEL_WIDTH = 20, WIDEST_COLUMN = 60 };

static void flush(FILE *out, struct buffer **line) {
    buffer_append(line, slice_text("\n"));
    fwrite(buffer_slice(*line).bytes, 1, buffer_size(*line), out);
    buffer_release(line);
}

void view_line(FILE *out, struct slice text) {
    struct buffer *line = NULL;
    log_escape(&line, text);
    flush(out, &line);
}

yajl_val view_member(yajl_val object, const char *name) {
    return object ? yajl_tree_get(object, (const char *[]){name, NULL}, yajl_t_any) : NULL;
}

static void put_number(struct buffer **out, const char *name, yajl_val value) {
    time_t seconds = YAJL_IS_DOUBLE(value) ? (time_t)YAJL_GET_DOUBLE(value) : 0;
    struct tm parts;
    char date[64];
    bool is_time = !strcmp(name, "since") || !strcmp(name, "time") || !strcmp(name, "last_seen");
    if (is_time && gmtime_r(&seconds, &parts))
        buffer_append(out, slice_of(date, strftime(date, sizeof date, "%FT%TZ", &parts)));
    else if (!strcmp(name, "uptime"))
        buffer_printf(out, "%ldd %02ld:%02ld:%02ld", seconds / 86400, seconds / 3600 % 24,
                      seconds / 60 % 60, seconds % 60);
    else
        buffer_append(out, slice_text(YAJL_GET_NUMBER(value)));
}

/* Returns how many columns of the terminal it takes. */
static int put_value(struct buffer **out, const char *name, yajl_val value) {
    size_t before = buffer_size(*out);
    if (YAJL_IS_STRING(value))
        log_escape(out, slice_text(value->u.string));
    else if (YAJL_IS_NUMBER(value))
        put_number(out, name, value);
    else
        buffer_printf(out, "%s", YAJL_IS_TRUE(value) ? "yes" : YAJL_IS_FALSE(value) ? "no" : "-");
    struct slice text = slice_skip(buffer_slice(*out), before);
    return u8_width(text.bytes, text.size, "UTF-8");
}

static void pad(struct buffer **line, int taken, int width) {
    buffer_printf(line, "%*s", GAP + (width > taken ? width - taken : 0), "");
}

static void put_members(yajl_val object, const char *outer) {
    for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++) {
        const char *name = object->u.object.keys[i];
        yajl_val value = object->u.object.values[i];
        char label[128];
        int size = snprintf(label, sizeof label, "%s%s%s", outer, outer[0] ? "." : "", name);
        if (YAJL_IS_OBJECT(value)) {
            put_members(value, label);
            continue;
        }
        struct buffer *line = NULL;
        log_escape(&line, slice_text(label));
        pad(&line, size, LABEL_WIDTH - GAP);
        put_value(&line, name, value);
        flush(stdout, &line);
    }
}

void view_record(yajl_val object) {
    put_members(object, "");
}

static int width_of(yajl_val rows, const char *column) {
    int widest = (int)strlen(column);
    struct buffer *cell = NULL;
    for (size_t i = 0; i < rows->u.array.len; i++) {
        buffer_clear(cell);
        int width = put_value(&cell, column, view_member(rows->u.array.values[i], column));
        widest = width > widest && width <= WIDEST_COLUMN ? width : widest;
    }
    buffer_release(&cell);
    return widest;
}

/* With no `row`, the titles. */
static void put_row(yajl_val row, const char *const *columns, const int *widths) {
    struct buffer *line = NULL;
    for (size_t i = 0; columns[i]; i++) {
        int taken = 0;
        if (row)
            taken = put_value(&line, columns[i], view_member(row, columns[i]));
        for (; !row && columns[i][taken]; taken++)
            buffer_printf(&line, "%c", toupper(columns[i][taken]));
        if (columns[i + 1])
            pad(&line, taken, widths[i]);
    }
    flush(stdout, &line);
}

void view_table(yajl_val rows, const char *const *columns, bool with_titles) {
    if (!YAJL_IS_ARRAY(rows))
        return;
    int widths[VIEW_COLUMN_LIMIT] = {0};
    for (size_t i = 0; columns[i]; i++)
        widths[i] = width_of(rows, columns[i]);
    if (with_titles)
        put_row(NULL, columns, widths);
    for (size_t i = 0; i < rows->u.array.len; i++)
        put_row(rows->u.array.values[i], columns, widths);
}

static void put_nested(struct buffer **line, yajl_val value) {
    bool is_object = YAJL_IS_OBJECT(value);
    if (!is_object && !YAJL_IS_ARRAY(value)) {
        put_value(line, "", value);
        return;
    }
    buffer_printf(line, is_object ? "{" : "[");
    for (size_t i = 0; i < (is_object ? value->u.object.len : value->u.array.len); i++) {
        buffer_printf(line, "%s", i ? ", " : "");
        if (is_object) {
            log_escape(line, slice_text(value->u.object.keys[i]));
            buffer_printf(line, ": ");
        }
        put_nested(line, (is_object ? value->u.object.values : value->u.array.values)[i]);
    }
    buffer_printf(line, is_object ? "}" : "]");
}

void view_event(yajl_val object, const char *const *leading) {
    struct buffer *line = NULL;
    for (size_t i = 0; leading[i]; i++)
        pad(&line, put_value(&line, leading[i], view_member(object, leading[i])), KIND_WIDTH);
    for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++) {
        size_t at = 0;
        while (leading[at] && strcmp(leading[at], object->u.object.keys[i]) != 0)
            at++;
        if (leading[at])
            continue;
        log_escape(&line, slice_text(object->u.object.keys[i]));
        buffer_printf(&line, "=");
        put_nested(&line, object->u.object.values[i]);
        buffer_printf(&line, " ");
    }
    flush(stdout, &line);
}

struct items {
    struct slice page;
    yajl_handle parser;
    size_t depth, start;
};

static int on_open(void *context) {
    struct items *items = context;
    if (++items->depth == 2)
        items->start = yajl_get_bytes_consumed(items->parser) - 1;
    return true;
}

static int on_close(void *context) {
    struct items *items = context;
    if (items->depth-- == 2)
        view_line(stdout, slice_of(items->page.bytes + items->start,
                                   yajl_get_bytes_consumed(items->parser) - items->start));
    return true;
}

void view_items(struct slice page) {
    static const yajl_callbacks CALLBACKS = {.yajl_start_map = on_open, .yajl_end_map = on_close};
    struct items items = {page};
    items.parser = yajl_alloc(&CALLBACKS, NULL, &items);
    yajl_parse(items.parser, page.bytes, page.size);
    yajl_free(items.parser);
}
