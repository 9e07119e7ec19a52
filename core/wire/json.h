/* JSON to and from msgpack, keeping every digit of every 64-bit integer. */
#pragma once

#include "base/error.h"
#include "wire/tape.h"

/* Appends the one JSON value in `json` as msgpack. An integer outside the 64-bit range, or a
 * number too large for a double, is an error and is never rounded. */
bool json_to_msgpack(struct buffer **out, struct slice json, struct error *error);

/* A document lets C code look into JSON with `tape_member`. */
struct json_document {
    const struct tape_item *root; /* NULL if the text is not JSON */
    struct tape tape;
    struct buffer *msgpack;
};

struct json_document json_open(struct slice json);
void json_close(struct json_document *document);

/* Appends the one value in `msgpack` (no bytes mean nil) as compact JSON.
 *   bin, and str that is not UTF-8    a base64 string
 *   ext                               {"type": N, "bytes": base64}
 *   NaN and the infinities            null
 *   a key that is no string           its JSON text, as a string; a container there is an error */
bool json_from_msgpack(struct buffer **out, struct slice msgpack, struct error *error);

void json_from_text(struct buffer **out, struct slice text);

/* Writes a number whose last `decimals` digits follow the point. */
void json_from_decimal(struct buffer **out, bool negative, uint64_t digits, int decimals);

/* No key in the value may be a container. Returns the item after the value. */
const struct tape_item *json_from_item(struct buffer **out, const struct tape_item *item);

/* Reads the value onto `tape`. Returns NULL, or why it cannot become JSON. */
const char *json_fault(struct tape *tape, struct slice msgpack);
