#include "vm/lexer.h"

#include <ctype.h>

static int peek(const struct lexer *lexer, size_t ahead) {
    return ahead < (size_t)(lexer->end - lexer->at) ? lexer->at[ahead] : -1;
}

static void step(struct lexer *lexer) {
    int c = peek(lexer, 0);
    if (c < 0)
        return;
    lexer->line += c == '\n' || (c == '\r' && peek(lexer, 1) != '\n');
    lexer->at++;
}

static void skip_line(struct lexer *lexer) {
    for (int c; (c = peek(lexer, 0)) >= 0 && c != '\n' && c != '\r';)
        step(lexer);
}

/* The size of the long bracket here, such as 4 for "[==[", or 0. */
static size_t bracket_size(const struct lexer *lexer, int bracket) {
    size_t size = 1;
    if (peek(lexer, 0) != bracket)
        return 0;
    while (peek(lexer, size) == '=')
        size++;
    return peek(lexer, size) == bracket ? size + 1 : 0;
}

static bool skip_long_bracket(struct lexer *lexer) {
    size_t size = bracket_size(lexer, '[');
    if (!size)
        return false;
    while (lexer->at < lexer->end && bracket_size(lexer, ']') != size)
        step(lexer);
    while (size--)
        step(lexer);
    return true;
}

static void skip_blank(struct lexer *lexer) {
    for (int c; (c = peek(lexer, 0)) >= 0;) {
        if (c == '-' && peek(lexer, 1) == '-') {
            lexer->at += 2;
            if (!skip_long_bracket(lexer))
                skip_line(lexer);
        } else if (isspace(c)) {
            step(lexer);
        } else {
            return;
        }
    }
}

static void skip_quoted(struct lexer *lexer, int quote) {
    step(lexer);
    for (int c; (c = peek(lexer, 0)) >= 0 && c != quote; step(lexer))
        if (c == '\\')
            step(lexer);
    step(lexer);
}

static bool in_word(int c) {
    return c >= 0x80 || c == '_' || (c > 0 && isalnum(c));
}

static void skip_number(struct lexer *lexer) {
    int exponent = peek(lexer, 0) == '0' && tolower(peek(lexer, 1)) == 'x' ? 'p' : 'e';
    for (int c, last = 0; (c = peek(lexer, 0)) >= 0; last = tolower(c), step(lexer))
        if (!in_word(c) && c != '.' && !(last == exponent && (c == '+' || c == '-')))
            return;
}

struct lexer lexer_start(struct slice source) {
    struct lexer lexer = {slice_skip_bom(source).bytes, source.bytes + source.size, 1};
    if (peek(&lexer, 0) == '#')
        skip_line(&lexer);
    return lexer;
}

struct token lexer_next(struct lexer *lexer) {
    skip_blank(lexer);
    struct token token = {TOKEN_OTHER, {lexer->at, 0}, lexer->line};
    int c = peek(lexer, 0);
    if (c < 0) {
        token.kind = TOKEN_END;
    } else if (isdigit(c) || (c == '.' && isdigit(peek(lexer, 1)))) {
        token.kind = TOKEN_NUMBER;
        skip_number(lexer);
    } else if (in_word(c)) {
        token.kind = TOKEN_WORD;
        while (in_word(peek(lexer, 0)))
            step(lexer);
    } else if (c == '"' || c == '\'') {
        token.kind = TOKEN_STRING;
        skip_quoted(lexer, c);
    } else if (skip_long_bracket(lexer)) {
        token.kind = TOKEN_STRING;
    } else if (c == '.' && peek(lexer, 1) == '.') {
        lexer->at += peek(lexer, 2) == '.' ? 3 : 2;
    } else {
        lexer->at += c == ':' && peek(lexer, 1) == ':' ? 2 : 1;
    }
    token.text.size = (size_t)(lexer->at - token.text.bytes);
    return token;
}

int lexer_find_key(struct slice source, const char *key, int from) {
    struct lexer lexer = lexer_start(source);
    struct token before = {0};
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END; before = token)
        if (before.line >= from && slice_is(before.text, key) && slice_is(token.text, "="))
            return before.line;
    return from;
}

int lexer_find_item(struct slice source, const char *list, int from, int number, const char *key) {
    struct lexer lexer = lexer_start(source);
    struct token before = {0}, token;
    for (; (token = lexer_next(&lexer)).kind != TOKEN_END; before = token)
        if (before.line >= from && slice_is(before.text, list) && slice_is(token.text, "="))
            break;
    if (!slice_is(lexer_next(&lexer).text, "{"))
        return token.kind == TOKEN_END ? from : token.line;

    int line = token.line, depth = 1, item = 1;
    bool keyed = false, found = false;
    for (; depth && (token = lexer_next(&lexer)).kind != TOKEN_END; before = token) {
        bool assigns = slice_is(token.text, "=");
        keyed |= depth == 1 && assigns;
        depth += slice_is(token.text, "{") + slice_is(token.text, "(");
        depth -= slice_is(token.text, "}") + slice_is(token.text, ")");
        if (depth == 1 && !keyed && (slice_is(token.text, ",") || slice_is(token.text, ";"))) {
            item++;
        } else if (item == number) {
            if (assigns && key && slice_is(before.text, key))
                return before.line;
            line = found ? line : token.line;
            found = true;
        }
    }
    return line;
}
