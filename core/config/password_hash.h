/* Password hashes in the formats of crypt(3), such as bcrypt's "$2b$10$...". */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* Both count the NUL. A longer password is one that libcrypt does not take. */
enum { PASSWORD_HASH_LIMIT = 256, PASSWORD_LIMIT = 512 };

/* Whether a stored secret looks like a hash, in a format that we can verify or in any other. Such
 * text must never be taken for a plain password. */
bool password_hash_is_meant(const char *stored);

/* A DES hash has no prefix. It is 13 random characters, and can end in only 16 of the 64. So a
 * quarter of all random secrets of its length look like one, and only a file's other secrets can
 * show that they are not. */
struct des_evidence {
    uint32_t fitting, unfitting; /* These count the random secrets of that length, by ending. */
    uint32_t line;               /* This is the line of the first that fits. */
};
void des_evidence_add(struct des_evidence *evidence, const char *secret, uint32_t line);

/* Fails if the file may have DES hashes. The error is about `line`. */
bool des_evidence_check(struct des_evidence evidence, struct error *error);

/* Whether such text can be verified, and in a few seconds at most. This computes no hash. The error
 * reads on from "the secret", and does not show it. */
bool password_hash_check(const char *stored, struct error *error);

/* Slow on purpose, so never call it on a reactor or a worker. */
bool password_hash_verify(const char *stored, const char *password);
