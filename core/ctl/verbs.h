/* What `moongate ctl` can do: a row for each call of the API. */
#pragma once

#include "base/error.h"
#include "wire/tape.h"

enum { VERB_PARAMETER_LIMIT = 16, VERB_OPERAND_LIMIT = 3 };

/* An answer, or one event of a stream. */
struct answer {
    struct slice text;
    const struct tape_item *value;
    struct slice event; /* its name */
    bool first, as_csv;
};

/* An option that becomes the query parameter of the same name. */
struct parameter {
    const char *name;
    const char *value; /* as the help shows it, or NULL for a switch, which is sent as "true" */
    bool is_local;     /* `ctl` acts on it itself, and leaves it out of the query. */
    bool in_body;      /* It becomes a key of the body instead: a number if its value is a TIME. */
};

struct ctl_request;

struct verb {
    const char *name, *summary;
    /* Each {NAME} in the path takes an operand. A body is one more, and may be left out. */
    const char *method, *path;
    struct parameter parameters[VERB_PARAMETER_LIMIT];
    const char *body;
    /* If this is set, it makes the body from the operands and options. */
    bool (*make_body)(struct ctl_request *request, struct buffer **body, struct error *error);

    /* Either of these words the answer for people. With neither, the JSON is printed. */
    void (*show)(const struct answer *answer);
    const char *confirmation;

    long extra_seconds; /* that the call may take beyond the usual */
    bool only_reloads;  /* The token in reload.token allows it. */
    bool doubts_new_id; /* The call takes any id, so a mistyped one would go unnoticed. */
    bool uploads;       /* The body is the file whose name is the last operand. */
    bool downloads;     /* The answer is saved to a file, whose name is the last operand. */
    bool streams;       /* The answer has no time limit, and is handled as it arrives. */
    bool paged;         /* `ctl` follows each page's `next`, unless --limit was given. */
    bool endless;       /* Every page has a `next`, and `more` says whether to follow it. */
};

void show_record(const struct answer *answer);
void show_events(const struct answer *answer);

/* Each table is in a file of its name, and ends with a NULL name. */
extern const struct verb GATEWAY_VERBS[];
extern const struct verb DEVICE_VERBS[];
extern const struct verb RECORD_VERBS[];
extern const struct verb ENTRY_VERBS[];
extern const struct verb COMMAND_VERBS[];
extern const struct verb RETAINED_VERBS[];
extern const struct verb EVENT_VERBS[];
extern const struct verb SINK_VERBS[];

/* These are in the order of the help, and end with NULL. */
extern const struct verb *const VERB_TABLES[];

#define EACH_VERB(it)                                                                              \
    for (const struct verb *const *table = VERB_TABLES; *table; table++)                           \
        for (const struct verb *(it) = *table; (it)->name; (it)++)
