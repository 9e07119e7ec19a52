#include "vm/instrument.h"

#include "vm/concat.h"
#include "vm/lexer.h"

/* Fuel is a counter because the compiler would hoist the read of a flag out of a loop. */
static const char BURN[] = " __fuel = __fuel - 1 if __fuel < 0 then __fuel = __refuel() end ";
static const char HEAD[] = "local __fuel, __refuel, __exact = 0, ... return function(...) ";
static const char TAIL[] = "\nend";

/* Any code can reach the methods of strings, whatever its upvalues and its environment. */
static const char BURN_BY_CALL[] = " ('')['burn fuel'](); ";
static const char EXACT_BY_CALL[] = "('')['exact digits']";

static void burn_at(struct buffer **out, const uint8_t **copied, const uint8_t *at,
                    const char *burn) {
    buffer_append(out, slice_of(*copied, (size_t)(at - *copied)));
    buffer_append(out, slice_text(burn));
    *copied = at;
}

/* No `goto` can jump back to a label that ends its block, and a statement after such a label would
 * put it in the scope of the block's locals. */
static bool starts_statement(struct token token) {
    static const char *const OTHERS[] = {"end", "else", "elseif", "until", "::"};
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++)
        if (slice_is(token.text, OTHERS[i]))
            return false;
    return true;
}

static void add_fuel(struct buffer **out, struct slice source, bool by_call) {
    const char *burn = by_call ? BURN_BY_CALL : BURN;
    struct lexer lexer = lexer_start(source);
    const uint8_t *copied = lexer.at;
    bool in_signature = false, in_label = false, after_label = false;

    buffer_append(out, slice_text(by_call ? "" : HEAD));
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (slice_is(token.text, ";"))
            continue;
        if (after_label && starts_statement(token))
            burn_at(out, &copied, token.text.bytes, burn);
        after_label = in_label && slice_is(token.text, "::");
        in_label ^= slice_is(token.text, "::");

        bool ends_signature = in_signature && slice_is(token.text, ")");
        in_signature = slice_is(token.text, "function") || (in_signature && !ends_signature);
        if (ends_signature || slice_is(token.text, "do") || slice_is(token.text, "repeat"))
            burn_at(out, &copied, lexer.at, burn);
    }
    buffer_append(out, slice_of(copied, (size_t)(lexer.end - copied)));
    buffer_append(out, slice_text(by_call ? "" : TAIL));
}

void instrument(struct buffer **out, struct slice source, bool by_call) {
    struct buffer *wrapped = NULL;
    concat_wrap_operands(&wrapped, source, by_call ? EXACT_BY_CALL : "__exact");
    add_fuel(out, buffer_slice(wrapped), by_call);
    buffer_release(&wrapped);
}
