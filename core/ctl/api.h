/* A running gateway's HTTP API, called from a shell. Calls block. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"
#include "base/error.h"

/* Each field may be NULL. The config supplies what is missing. */
struct api_location {
    const char *url, *token, *config;
    const char *token_name; /* This picks one of the config's `tokens`. */
    const char *ca;
    bool only_reloads; /* The call is one that reload.token allows. */
};

struct api {
    char *url, *token;
    const char *ca;
    bool is_local;     /* The config gave the address, and it never leaves this host. */
    bool needs_reload; /* The gateway runs an earlier version of the config. */
    CURL *curl;
    struct curl_slist *headers;
};

struct api_call {
    const char *method;
    struct slice target; /* the path and query, escaped */
    const char *body;    /* or NULL */
    FILE *upload;        /* if set, is sent in place of `body` */
    long timeout;        /* seconds in all, or 0 for no limit */
    /* Gets each server-sent event as it arrives. `name` may be empty. */
    void (*on_event)(void *context, struct slice name, struct slice data);
    void *context;
    FILE *file; /* if set, takes the body of a 200 in place of `answer` */

    long status;
    struct buffer *answer; /* for the caller to release; empty after a stream */
};

bool api_open(struct api *api, struct api_location location, struct error *error);
void api_close(struct api *api);

/* Gives every later call this Idempotency-Key. */
bool api_add_key(struct api *api, const char *key, struct error *error);

/* True if a whole answer came, with any status. */
bool api_call(struct api *api, struct api_call *call, struct error *error);
