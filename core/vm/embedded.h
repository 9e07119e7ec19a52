/* The project's files that are built into the binary. */
#pragma once

struct embedded {
    const char *path, *text;
};

/* Ends with a NULL path. */
extern const struct embedded EMBEDDED[];
