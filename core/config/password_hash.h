/* Password hashes in the formats of crypt(3), such as bcrypt's "$2b$10$...". */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* Both count the NUL. A longer password is one that libcrypt does not take. */
enum { PASSWORD_HASH_LIMIT = 256, PASSWORD_LIMIT = 512 };

/* Whether a stored secret looks like a hash, in a format that we can verify or in any other. Such
 * text must never be taken for a plain password. */
bool password_hash_is_meant(const char *stored);

/* A DES hash has no prefix, and can end in only 16 of its 64 characters. So a quarter of all random
 * secrets of its length look like one, and only a whole list can show which it holds. */
struct des_evidence {
    unsigned endings; /* This has a bit for each of the 16 that was seen. */
    bool has_other_ending;
};
void des_evidence_add(struct des_evidence *evidence, const char *secret);
bool des_evidence_is_strong(struct des_evidence evidence);

/* Whether such text can be verified, and in a few seconds at most. This computes no hash. The error
 * reads on from "the secret", and does not show it. */
bool password_hash_check(const char *stored, struct error *error);

/* Slow on purpose, so never call it on a reactor or a worker. */
bool password_hash_verify(const char *stored, const char *password);
