/* The option tables as the reference page shows them. */
#include <math.h>

#include "config/options.h"

static void put_size(FILE *out, double size) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; unit < 3 && fmod(size, 1024) == 0; unit++)
        size /= 1024;
    fprintf(out, "%.15g %s", size, UNITS[unit]);
}

static void put_default(FILE *out, const struct option *option) {
    bool is_text = option->type >= OPTION_TEXT && option->type <= OPTION_ADDRESS;
    if (option->traits & OPTION_REQUIRED)
        fputs("required", out);
    else if (option->usual_text)
        fprintf(out, is_text ? "`\"%s\"`" : "%s", option->usual_text);
    else if (is_text || option->table || option->traits & OPTION_LIST)
        fputs("none", out);
    else if (option->type == OPTION_FLAG)
        fputs(option->usual != 0 ? "`true`" : "`false`", out);
    else if (option->type == OPTION_CHOICE)
        fprintf(out, "`\"%s\"`", option->choices[(size_t)option->usual]);
    else if (option->usual == 0)
        fputs("0 (off)", out);
    else if (option->type == OPTION_SIZE)
        put_size(out, option->usual);
    else
        fprintf(out, option->type == OPTION_DURATION ? "%.15g s" : "%.15g", option->usual);
}

static void put_row(FILE *out, const char *outer, const struct option *option) {
    fprintf(out, "| `%s%s%s` | ", outer, outer[0] ? "." : "", option->name);
    put_default(out, option);
    fprintf(out, " | %s | %s", option->traits & OPTION_FIXED ? "restart" : "reload", option->help);
    for (size_t i = 0; option->choices && option->choices[i]; i++)
        fprintf(out, "%s`%s`", i ? ", " : ". One of ", option->choices[i]);
    fputs(" |\n", out);
}

void options_describe(FILE *out) {
    for (size_t t = 0; OPTION_TABLES[t]; t++) {
        const struct option_table *table = OPTION_TABLES[t];
        fprintf(out, "%s### `%s%s { }`\n\n", t ? "\n" : "", table->name,
                table->named ? " \"NAME\"" : "");
        fputs("| Key | Default | Changed by | Meaning |\n|---|---|---|---|\n", out);
        for (const struct option *row = table->options; row < table->options + table->count;
             row++) {
            put_row(out, "", row);
            for (size_t i = 0; row->table && i < row->table->count; i++)
                put_row(out, row->name, &row->table->options[i]);
        }
    }
}
