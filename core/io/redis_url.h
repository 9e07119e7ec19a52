/* "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]" */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct redis_url {
    char *user, *password; /* decoded, or NULL */
    char *host;            /* IPv6 without its brackets */
    uint16_t port;
    uint32_t database;
};

/* The error never repeats the URL, which may hold a password. */
bool redis_url_parse(struct redis_url *url, struct slice text, struct error *error);
void redis_url_free(struct redis_url *url);
