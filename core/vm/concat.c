#include "vm/concat.h"

#include <ctype.h>

#include "vm/lexer.h"

/* An operand of `..` can start only after one of these. Every comparison ends in one too. */
static const char *const BEFORE_OPERAND[] = {"..",     "=",  "<",      ">",     "(",     "[",
                                             "{",      ",",  ";",      "and",   "or",    "in",
                                             "return", "if", "elseif", "while", "until", NULL};

/* These bind more tightly than `..`, so they belong to its operand. */
static const char *const UNARY[] = {"-", "#", "not", NULL};
static const char *const BINARY[] = {"+", "-", "*", "/", "%", "^", NULL};

static const char *const CONSTANTS[] = {"nil", "true", "false", "...", NULL};
static const char *const OPENING[] = {"(", "[", "{", NULL};
static const char *const CLOSING[] = {")", "]", "}", NULL};

/* A keyword that may follow one of BEFORE_OPERAND. A function is no number, and needs no wrap. */
static const char *const KEYWORDS[] = {"break", "do",     "else",     "elseif", "end",
                                       "for",   "if",     "function", "local",  "repeat",
                                       "until", "return", "while",    NULL};

struct rewrite {
    struct buffer **out;
    const char *function;
    struct lexer lexer;
    const uint8_t *copied;
};

static bool is_any(struct token token, const char *const *words) {
    while (*words && !slice_is(token.text, *words))
        words++;
    return *words;
}

static struct token peek(struct lexer lexer) {
    return lexer_next(&lexer);
}

/* Skips one token, or a bracket with all that it encloses. */
static void skip_group(struct lexer *lexer) {
    int depth = 0;
    struct token token;
    do {
        token = lexer_next(lexer);
        if (token.kind == TOKEN_OTHER)
            depth += is_any(token, OPENING) - is_any(token, CLOSING);
    } while (depth > 0 && token.kind != TOKEN_END);
}

/* Skips the fields, indexes and calls that follow a name. */
static void skip_suffixes(struct lexer *lexer) {
    for (;;) {
        struct token token = peek(*lexer);
        if (slice_is(token.text, ".") || slice_is(token.text, ":"))
            lexer_next(lexer);
        else if (token.kind != TOKEN_STRING && !is_any(token, OPENING))
            return;
        skip_group(lexer);
    }
}

/* Returns false if no operand starts here. */
static bool skip_operand(struct lexer *lexer) {
    for (;; lexer_next(lexer)) {
        struct token token;
        while (is_any(token = peek(*lexer), UNARY))
            lexer_next(lexer);
        bool is_literal = token.kind == TOKEN_STRING || token.kind == TOKEN_NUMBER ||
                          slice_is(token.text, "{") || is_any(token, CONSTANTS);
        bool is_name = token.kind == TOKEN_WORD && !is_any(token, KEYWORDS);
        if (!is_literal && !is_name && !slice_is(token.text, "("))
            return false;
        skip_group(lexer);
        if (!is_literal)
            skip_suffixes(lexer);
        if (!is_any(peek(*lexer), BINARY))
            return true;
    }
}

/* Whether the text is like `body.id`. */
static bool is_variable(struct slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum(text.bytes[i]) && text.bytes[i] != '_' && text.bytes[i] != '.')
            return false;
    return true;
}

static void copy_to(struct rewrite *it, const uint8_t *at) {
    buffer_append(it->out, slice_of(it->copied, (size_t)(at - it->copied)));
    it->copied = at;
}

static void rewrite_to(struct rewrite *it, const uint8_t *end);

/* A variable becomes `(f(id) or id)`, so that Lua's error for a nil still gives its name. */
static void wrap(struct rewrite *it, struct slice operand) {
    copy_to(it, operand.bytes);
    buffer_printf(it->out, "(%s(", it->function);
    rewrite_to(it, operand.bytes + operand.size);
    buffer_printf(it->out, ")");
    if (is_variable(operand))
        buffer_printf(it->out, " or %.*s", (int)operand.size, operand.bytes);
    /* A bracket that follows begins a new statement, and must not become a call. */
    buffer_printf(it->out, slice_is(peek(it->lexer).text, "(") ? ");" : ")");
}

static void rewrite_to(struct rewrite *it, const uint8_t *end) {
    while (it->lexer.at < end) {
        struct token before = lexer_next(&it->lexer);
        struct lexer after = it->lexer;
        if (!is_any(before, BEFORE_OPERAND) || !skip_operand(&after))
            continue;
        struct token first = peek(it->lexer);
        struct slice operand = slice_of(first.text.bytes, (size_t)(after.at - first.text.bytes));
        bool is_text = first.kind == TOKEN_STRING && first.text.size == operand.size;
        if (!is_text && (slice_is(before.text, "..") || slice_is(peek(after).text, "..")))
            wrap(it, operand);
    }
    copy_to(it, end);
}

void concat_wrap_operands(struct buffer **out, struct slice source, const char *function) {
    struct rewrite it = {out, function, lexer_start(source), source.bytes};
    rewrite_to(&it, it.lexer.end);
}
