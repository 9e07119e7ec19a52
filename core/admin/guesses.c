#include "admin/guesses.h"

#include "base/memory.h"

enum { LONG_TOKEN = 32 };

static const struct failure_limit LIMIT = {.most = 100, .window = 600 * 1000};

static bool is_guessable(const struct presented_token *token) {
    return token->size && token->size < LONG_TOKEN;
}

bool guesses_exhausted(const struct guesses *guesses, const struct address *peer,
                       const struct presented_token *token, uint64_t now) {
    return is_guessable(token) && guesses->count &&
           failures_exhausted(guesses->by_address, peer, slice_text(""), LIMIT, now);
}

void guesses_add(struct guesses *guesses, const struct address *peer,
                 const struct presented_token *token, uint64_t now) {
    if (!is_guessable(token))
        return;
    for (size_t i = 0; i < COUNT_OF(guesses->recent); i++)
        if (!memcmp(guesses->recent[i], token->digest, sizeof token->digest))
            return;
    memcpy(guesses->recent[guesses->count++ % COUNT_OF(guesses->recent)], token->digest,
           sizeof token->digest);
    failures_add(guesses->by_address, peer, slice_text(""), LIMIT, now);
}
