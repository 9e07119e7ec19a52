#include "config/secret.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "wire/hex.h"
#include "wire/sha256.h"

static const char PREFIX[] = "sha256:";

/* The salt and SHA-256(salt, SHA-256(secret)) follow in hex, with a "$" between them. The inner
 * digest lets us salt a secret that was given as "sha256:". No user can give this form, since it
 * looks like a password hash of an unknown kind. */
static const char SALTED[] = "$ssha256$";

enum { SALT_DIGITS = 24, DIGEST_DIGITS = 2 * SHA256_SIZE };

/* NULL unless the secret is salted. */
static const char *salt_of(const char *stored) {
    bool is_salted = !strncmp(stored, SALTED, strlen(SALTED)) &&
                     strlen(stored) == strlen(SALTED) + SALT_DIGITS + 1 + DIGEST_DIGITS;
    return is_salted ? stored + strlen(SALTED) : NULL;
}

static void add_salt(const char *salt, const uint8_t *digest, char hex[DIGEST_DIGITS]) {
    uint8_t both[SALT_DIGITS + SHA256_SIZE], salted[SHA256_SIZE];
    memcpy(mempcpy(both, salt, SALT_DIGITS), digest, SHA256_SIZE);
    hex_encode(hex, slice_of(sha256_of(slice_of(both, sizeof both), salted), sizeof salted));
}

/* NULL for a plain secret. */
static const char *hex_of(const char *stored) {
    return strncasecmp(stored, PREFIX, strlen(PREFIX)) ? NULL : stored + strlen(PREFIX);
}

static bool read_digest(const char *hex, uint8_t *digest) {
    size_t size = 0;
    return OPENSSL_hexstr2buf_ex(digest, SHA256_SIZE, &size, hex, '\0') && size == SHA256_SIZE;
}

bool secret_is_password_hash(const char *stored) {
    return !hex_of(stored) && !salt_of(stored) && password_hash_is_meant(stored);
}

bool secret_is_sound(const char *stored) {
    uint8_t digest[SHA256_SIZE];
    return !hex_of(stored) || read_digest(hex_of(stored), digest);
}

bool secret_is_digest(const char *stored) {
    return hex_of(stored);
}

bool secret_digest(const char *stored, uint8_t digest[SECRET_DIGEST_SIZE]) {
    if (hex_of(stored))
        return read_digest(hex_of(stored), digest);
    return sha256_of(slice_text(stored), digest);
}

bool secret_check(const char *stored, struct error *error) {
    if (!secret_is_sound(stored))
        return error_set(error, "the secret needs 64 hex digits after \"sha256:\"");
    return hex_of(stored) || !password_hash_is_meant(stored) ||
           password_hash_check(stored, error) || error_set(error, "the secret %s", error->text);
}

/* False for a secret that is salted, or a password hash. */
static bool digest_of(const char *stored, uint8_t *digest) {
    return !salt_of(stored) && !secret_is_password_hash(stored) && secret_digest(stored, digest);
}

void secret_salt(const char *stored, char salted[PASSWORD_HASH_LIMIT]) {
    uint8_t digest[SHA256_SIZE], random[SALT_DIGITS / 2];
    if (!digest_of(stored, digest)) {
        snprintf(salted, PASSWORD_HASH_LIMIT, "%s", stored);
        return;
    }
    arc4random_buf(random, sizeof random);
    char *salt = stpcpy(salted, SALTED), *hex = salt + SALT_DIGITS + 1;
    hex_encode(salt, slice_of(random, sizeof random));
    salt[SALT_DIGITS] = '$';
    add_salt(salt, digest, hex);
    hex[DIGEST_DIGITS] = '\0';
}

uint32_t secret_fingerprint(const char *stored) {
    uint8_t digest[SHA256_SIZE];
    uint32_t fingerprint;
    if (salt_of(stored)) /* Its last digits are as good as a hash of it. */
        return (uint32_t)strtoul(stored + strlen(stored) - 2 * sizeof fingerprint, NULL, 16);
    if (!digest_of(stored, digest))
        sha256_of(slice_text(stored), digest);
    memcpy(&fingerprint, digest, sizeof fingerprint);
    return fingerprint;
}

static bool has_digest(const char *stored, const uint8_t *digest) {
    const char *salt = salt_of(stored);
    if (salt) {
        char hex[DIGEST_DIGITS];
        add_salt(salt, digest, hex);
        return !CRYPTO_memcmp(hex, salt + SALT_DIGITS + 1, sizeof hex);
    }
    uint8_t expected[SHA256_SIZE];
    return digest_of(stored, expected) && !CRYPTO_memcmp(expected, digest, sizeof expected);
}

bool secret_matches(const char *stored, struct slice presented) {
    /* Comparing digests hides the length of a plain secret, too. */
    uint8_t digest[SHA256_SIZE];
    return sha256_of(presented, digest) && has_digest(stored, digest) && presented.size;
}

bool secret_is_same(const char *one, const char *other) {
    uint8_t digest[SHA256_SIZE];
    if (!strcmp(one, other) || !*one || !*other)
        return !strcmp(one, other);
    return digest_of(one, digest) ? has_digest(other, digest)
                                  : digest_of(other, digest) && has_digest(one, digest);
}

size_t secret_read_key(const char *hex, uint8_t key[SECRET_KEY_LIMIT]) {
    size_t digits = strspn(hex, "0123456789abcdefABCDEF"), size = digits / 2;
    bool sound =
        !hex[digits] && digits % 2 == 0 && size >= SECRET_KEY_LEAST && size <= SECRET_KEY_LIMIT;
    return sound && OPENSSL_hexstr2buf_ex(key, size, NULL, hex, '\0') ? size : 0;
}

/* A name such as `token_count` tells of a secret, and holds none. */
static bool describes_secret(struct slice name) {
    static const char *const ENDINGS[] = {"_at", "_count", "_date", "_expires", "_expiry", "_type"};
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        size_t size = strlen(ENDINGS[i]);
        if (name.size > size &&
            !strncasecmp((const char *)name.bytes + name.size - size, ENDINGS[i], size))
            return true;
    }
    return false;
}

bool secret_is_named(struct slice name) {
    static const char *const WORDS[] = {"secret", "passw", "psk", "token"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        for (size_t at = 0, size = strlen(WORDS[i]); at + size <= name.size; at++)
            if (!strncasecmp((const char *)name.bytes + at, WORDS[i], size))
                return !describes_secret(name);
    return false;
}
