/* Slows down the guessing of tokens. A long token cannot be guessed and is always checked, so a
 * guesser behind the same proxy cannot lock its holder out. */
#pragma once

#include "admin/grants.h"
#include "limits/login_failures.h"

struct guesses {
    struct failures *by_address;
    /* A caller that repeats an outdated token is not guessing, so the latest ones count once. */
    uint8_t recent[64][SECRET_DIGEST_SIZE];
    size_t count;
};

/* Whether the token must be refused without a look at it. */
bool guesses_exhausted(const struct guesses *guesses, const struct address *peer,
                       const struct presented_token *token, uint64_t now);

/* Counts a token that was wrong. */
void guesses_add(struct guesses *guesses, const struct address *peer,
                 const struct presented_token *token, uint64_t now);
