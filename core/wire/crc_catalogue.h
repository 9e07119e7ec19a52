/* The checks that have names. The CRCs are those of Greg Cook's catalogue. */
#pragma once

#include "wire/crc.h"

struct crc_entry {
    const char *name;
    struct crc_model model;
    enum crc_kind kind;
};

/* NULL, with the nearest name in `error`, if there is none. */
const struct crc_entry *crc_catalogue_find(const char *name, struct error *error);
