/* Splits Lua source that already compiled into the tokens that its structure shows in. */
#pragma once

#include "base/slice.h"

struct token {
    enum { TOKEN_END, TOKEN_WORD, TOKEN_STRING, TOKEN_OTHER } kind;
    struct slice text; /* a word is a name, a keyword or part of a number; others, "::" or a byte */
    int line;
};

struct lexer {
    const uint8_t *at, *end;
    int line;
};

/* Starts after a byte order mark and a "#!" line, as LuaJIT does. */
struct lexer lexer_start(struct slice source);

struct token lexer_next(struct lexer *lexer);

/* The first line from `from` on with `key =`, or `from` if there is none. */
int lexer_find_key(struct slice source, const char *key, int from);

/* In the first `list = { ... }` from line `from` on: the line of `key`, which may be NULL, in the
 * item with that number, or else the nearest that can be told. Keys right in the list make it its
 * only item. */
int lexer_find_item(struct slice source, const char *list, int from, int number, const char *key);
