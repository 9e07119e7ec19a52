/* The option tables. They drive parsing, checking, the reload diff and the reference page. */
#pragma once

#include <stdio.h>

#include "config/config.h"

enum option_type {
    OPTION_FLAG,     /* bool */
    OPTION_COUNT,    /* uint32_t */
    OPTION_DURATION, /* uint32_t milliseconds, written as seconds */
    OPTION_SIZE,     /* uint64_t */
    OPTION_CHOICE,   /* uint32_t, an index into `choices` */
    OPTION_PATH,     /* char *, relative to the config file */
    OPTION_ADDRESS,  /* struct address */
    OPTION_DATA,     /* struct slice of msgpack */
};

enum option_trait {
    OPTION_REQUIRED = 1,
    OPTION_FIXED = 2,      /* changing it needs a restart */
    OPTION_PROPOSABLE = 4, /* a protocol may give its own default */
};

struct option {
    const char *name;
    unsigned offset;
    enum option_type type;
    const char *help;
    double usual, least, most; /* in the units of the file */
    unsigned traits;
    const char *usual_text; /* a path's default, or how a default is worked out */
    const char *const *choices;
};

struct option_table {
    const char *name;
    bool named; /* written as `listener "NAME" { }` */
    const struct option *options;
    size_t count;
};

extern const struct option_table GATEWAY_OPTIONS, LISTENER_OPTIONS;

/* Ends with NULL. */
extern const struct option_table *const OPTION_TABLES[];

/* Writes the tables as Markdown. */
void options_describe(FILE *out);

static inline void *option_field(const struct option *option, const struct config_block *block) {
    return (char *)block + option->offset;
}
