/* One form of a vendor's frame:  [preamble] start | content | check | stop
 * Content and check may be escaped. Offsets and sizes count from `start`, once that is undone. */
#pragma once

#include "base/buffer.h"
#include "wire/crc.h"
#include "wire/field.h"

enum { RULE_MARKER_LIMIT = 64, RULE_ESCAPE_LIMIT = 40, RULE_SEQUENCE_LIMIT = 4 };

struct marker {
    uint8_t size, bytes[RULE_MARKER_LIMIT];
};

struct escape {
    uint8_t byte, size, sequence[RULE_SEQUENCE_LIMIT];
};

/* How the frame's end is found. */
enum extent { EXTENT_DELIMITED, EXTENT_FIXED, EXTENT_LENGTH, EXTENT_ASKED };

struct rule {
    uint32_t name; /* from `rule_name` */
    uint32_t max;  /* on the wire */
    bool drop;
    struct marker preamble, start, stop;
    struct marker reply; /* to a frame that is dropped */

    enum extent extent;
    uint32_t size;
    struct {
        struct field field;
        uint32_t at;
        int32_t adjust;
    } length;

    struct {
        struct field field; /* of width 0 if there is no check */
        uint32_t from;
        bool verify;
        struct crc crc;
    } check;

    uint8_t escape_count;
    struct escape escapes[RULE_ESCAPE_LIMIT];
    uint8_t escape_of[256]; /* a byte's place among the escapes, counted from 1 */
    bool leads[256];        /* whether a sequence starts with the byte */
};

enum rule_result {
    RULE_WHOLE,
    RULE_PARTIAL,
    RULE_ASK,    /* only the rule's owner can tell the size of what starts with `frame->wire` */
    RULE_FILLER, /* `frame->wire` is a spare marker between frames */
    /* No further bytes can make these a frame. */
    RULE_OTHER,
    RULE_BAD_LENGTH,
    RULE_TOO_LARGE,
    RULE_BAD_STOP,
    RULE_BAD_CHECK,
};

struct rule_frame {
    const struct rule *rule;
    struct slice wire, content;
    bool bad_check; /* of a rule that does not verify */
};

#define RULE_NO_FRAME UINT32_MAX

/* What is known from trying one rule at one place, so that no byte is gone over again and again. */
struct rule_attempt {
    uint32_t seen;    /* bytes of an escaped frame that were gone over, or 0 */
    uint32_t missing; /* what must follow them before `stop`, once unescaped */
    uint32_t offered; /* bytes of the last RULE_ASK */
    uint32_t size;    /* its answer: the size, 0 for "too few bytes to tell", or RULE_NO_FRAME */
    bool escaped;
};

/* What outlasts an attempt. */
struct rule_scratch {
    struct buffer *plain;       /* the frame, unescaped */
    const struct rule *scanner; /* whose `stop` does not start in the first `scanned` bytes */
    uint32_t scanned;
    uint64_t work; /* grows by the bytes that were gone over, however the input was cut */
};

/* A name as a number, which means the same across reloads. The empty name is 0. */
uint32_t rule_name(struct slice name);

/* False if the table is full. */
bool rule_add_escape(struct rule *rule, uint8_t byte, struct slice sequence);

/* Tries the rule at the front of `input`. A frame's content may lie in `scratch`. */
enum rule_result rule_match(const struct rule *rule, struct slice input,
                            struct rule_attempt *attempt, struct rule_scratch *scratch,
                            struct rule_frame *frame);

/* Appends the frame with that content, but no preamble. Returns NULL, or why there can be none. */
const char *rule_write(const struct rule *rule, struct slice content, struct buffer **out);

static inline struct slice marker_slice(const struct marker *marker) {
    return slice_of(marker->bytes, marker->size);
}

/* The size of a frame with no content. */
static inline size_t rule_overhead(const struct rule *rule) {
    return (size_t)rule->start.size + rule->check.field.width + rule->stop.size;
}

/* Whether one marker both starts and ends the frames, so that two in a row enclose nothing. */
static inline bool rule_has_twin_markers(const struct rule *rule) {
    return rule->extent == EXTENT_DELIMITED && rule->start.size == rule->stop.size &&
           !memcmp(rule->start.bytes, rule->stop.bytes, rule->stop.size);
}
