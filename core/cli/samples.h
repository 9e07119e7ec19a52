/* The bodies, logins and expected replies of `moongate bench`, from its arguments and from files.
 */
#pragma once

#include "sim/dialect.h"

struct sample_source {
    const char *option, *text;
    bool is_path;
};

struct sample_sources {
    struct sample_source *items; /* for the caller to free */
    size_t count;
};

void sample_sources_add(struct sample_sources *sources, struct sample_source source);

/* A file that is one JSON value is one sample, and else each line that is not blank is one. Needs
 * `samples_release` even if it fails. */
bool samples_read(struct samples *samples, struct sample_sources sources,
                  const struct dialect *dialect, struct error *error);
void samples_release(struct samples *samples);
