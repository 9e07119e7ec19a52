/* The checks that devices put in frames: CRCs of 8 to 32 bits, and the simple sums. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* As in catalogues, `poly` and `init` are not reflected. */
struct crc_model {
    uint32_t width, poly, init;
    bool refin, refout;
    uint32_t xorout;
};

enum crc_kind { CRC_POLYNOMIAL, CRC_XOR, CRC_SUM, CRC_NEGATED_SUM };

/* A CRC never changes once it is made, so threads may share it. */
struct crc {
    enum crc_kind kind;
    struct crc_model model; /* a sum has only `width` and `xorout` */
    uint32_t start;
    uint32_t tables[4][256]; /* what a byte adds when 0 to 3 more bytes follow it */
};

/* The names are in crc_catalogue.c. Their case and punctuation do not matter. */
bool crc_by_name(struct crc *crc, const char *name, struct error *error);

bool crc_by_model(struct crc *crc, struct crc_model model, struct error *error);

uint32_t crc_of(const struct crc *crc, struct slice bytes);
