/* A rough tokenizer for Lua source that is known to compile. */
#pragma once

#include "base/slice.h"

struct token {
    enum { TOKEN_END, TOKEN_WORD, TOKEN_NUMBER, TOKEN_STRING, TOKEN_OTHER } kind;
    struct slice text; /* TOKEN_OTHER is "::", "..", "..." or one byte. */
    int line;
};

struct lexer {
    const uint8_t *at, *end;
    int line;
};

/* Starts after a byte order mark and a "#!" line, as LuaJIT does. */
struct lexer lexer_start(struct slice source);

struct token lexer_next(struct lexer *lexer);

/* Returns the first line from `from` on that has `key =`, or else `from`. */
int lexer_find_key(struct slice source, const char *key, int from);

/* Finds the first `list = { ... }` from line `from` on, and returns the line of `key` in its item
 * `number`. If `key` is NULL or missing, it returns the nearest line that it can tell. A list that
 * has keys of its own counts as its only item. */
int lexer_find_item(struct slice source, const char *list, int from, int number, const char *key);
