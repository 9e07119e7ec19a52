#include "io/redis_url.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "base/memory.h"

enum { USUAL_PORT = 6379, DATABASE_DIGITS = 9 };

/* NULL if the URL has no such part, or an empty one. */
static char *take_part(CURLU *parsed, CURLUPart which) {
    char *part = NULL;
    curl_url_get(parsed, which, &part, 0);
    int size = 0;
    char *decoded = part ? curl_easy_unescape(NULL, part, 0, &size) : NULL;
    char *copy = size ? memory_copy(decoded, (size_t)size) : NULL;
    curl_free(decoded);
    curl_free(part);
    return copy;
}

static bool take_parts(struct redis_url *url, CURLU *parsed, struct error *error) {
    url->user = take_part(parsed, CURLUPART_USER);
    url->password = take_part(parsed, CURLUPART_PASSWORD);
    url->host = take_part(parsed, CURLUPART_HOST);
    if (url->host && url->host[0] == '[') {
        size_t size = strlen(url->host) - 2;
        memmove(url->host, url->host + 1, size);
        url->host[size] = '\0';
    }
    char *port = take_part(parsed, CURLUPART_PORT), *path = take_part(parsed, CURLUPART_PATH);
    const char *database = path ? path + 1 : "";
    size_t digits = strspn(database, "0123456789");
    bool numbered = !database[digits] && digits <= DATABASE_DIGITS;
    url->port = port ? (uint16_t)strtoul(port, NULL, 10) : USUAL_PORT;
    url->database = (uint32_t)strtoul(database, NULL, 10);
    free(port);
    free(path);
    if (!url->host)
        return error_set(error, "the URL has no host");
    if (url->user && !url->password)
        return error_set(error, "the URL has a user but no password; a lone one is :PASSWORD@");
    return numbered || error_set(error, "the URL's path must be the number of a database");
}

bool redis_url_parse(struct redis_url *url, struct slice text, struct error *error) {
    *url = (struct redis_url){0};
    char *whole = memory_copy(text.bytes, text.size);
    CURLU *parsed = curl_url();
    CURLUcode fault;
    bool sound;
    if (!strncmp(whole, "rediss://", 9))
        sound = error_set(error, "rediss:// is not offered; reach it through a TLS tunnel");
    else if (strncmp(whole, "redis://", 8) != 0)
        sound = error_set(error, "the URL must start with redis://");
    else if (strcspn(whole, "?#") < text.size || strstr(whole, "%00"))
        sound = error_set(error, "the URL takes no ?, # or NUL; in a password, write %%3F or %%23");
    else if ((fault = curl_url_set(parsed, CURLUPART_URL, whole, CURLU_NON_SUPPORT_SCHEME)))
        sound = error_set(error, "the URL is not usable: %s", curl_url_strerror(fault));
    else
        sound = take_parts(url, parsed, error);
    curl_url_cleanup(parsed);
    free(whole);
    if (!sound)
        redis_url_free(url);
    return sound;
}

void redis_url_free(struct redis_url *url) {
    free(url->user);
    free(url->password);
    free(url->host);
    *url = (struct redis_url){0};
}
