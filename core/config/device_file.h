/* Reads a CSV file of devices, for the config's list and for an import alike. */
#pragma once

#include "config/password_hash.h"
#include "config/sheet.h"

/* The cells have been checked. `secret` and `psk` are empty if the row has none. */
struct device_row {
    const char *id, *secret, *psk;
    const char *further[SHEET_COLUMN_LIMIT]; /* These include `psk`. */
    uint32_t line;
};

struct device_file {
    bool (*take)(struct device_file *file, const struct device_row *row, struct error *error);

    /* The further columns' names are in lower case. They are set before the first row. */
    char *names[SHEET_COLUMN_LIMIT];
    size_t further_count;
    uint32_t failed_line;

    struct sheet sheet;
    struct des_evidence des;
    /* Positions in the file's rows. `width` is 0 until the header was read. */
    size_t width, id, secret, psk, further[SHEET_COLUMN_LIMIT];
};

/* Only `take` is set beforehand. Repeated ids are the caller's to find. */
bool device_file_read(struct device_file *file, struct lines *lines, struct error *error);
void device_file_close(struct device_file *file);

/* Words the fault of a repeated id, and returns false. */
bool device_file_refuse_repeat(const char *id, uint32_t first_line, struct error *error);
