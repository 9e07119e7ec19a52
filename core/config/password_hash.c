#include "config/password_hash.h"

#include <crypt.h>
#include <ctype.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"

#define DIGIT "[./0-9A-Za-z]"
#define SALT "[^$]"
#define SHA_ROUNDS "(rounds=[1-9][0-9]{3,6}[$])?"
#define DES_ENDINGS ".26AEIMQUYcgkosw"
#define YESCRYPT                                                                                   \
    "j[./0-9A-F][./0-9A-T][$](" DIGIT "{4}){0,21}(" DIGIT "[./01]|" DIGIT                          \
    "{2}[./0-9A-D])?[$]" DIGIT "{43}"

/* libcrypt checks only a hash's prefix without computing it, which for a whole list would take
 * hours. So each format has a pattern here, which also limits its cost. */
static const struct format {
    const char *prefix, *name, *rest;
} FORMATS[] = {
    {"$2", "bcrypt", "[abxy][$](0[4-9]|1[0-6])[$]" DIGIT "{21}[.Oeu]" DIGIT "{31}"},
    {"$y$", "yescrypt", YESCRYPT},
    {"$gy$", "gost-yescrypt", YESCRYPT},
    {"$7$", "scrypt", "[0-9A-G][/0-9A-U][.]{4}[/0-2][.]{4}" DIGIT "{0,86}[$]" DIGIT "{43}"},
    {"$6$", "sha512crypt", SHA_ROUNDS SALT "{0,16}[$]" DIGIT "{86}"},
    {"$5$", "sha256crypt", SHA_ROUNDS SALT "{0,16}[$]" DIGIT "{43}"},
    {"$sha1$", "sha1crypt", "[1-9][0-9]{0,5}[$]" DIGIT "{1,64}[$]" DIGIT "{28}"},
    {"$md5", "SunMD5", "(,rounds=[1-9][0-9]{0,5})?[$]" DIGIT "{0,8}[$]{1,2}" DIGIT "{22}"},
    {"$1$", "md5crypt", SALT "{0,8}[$]" DIGIT "{22}"},
    {"$3$", "NT", "[$][0-9a-f]{32}"},
    {"_", "BSDi DES", DIGIT "{3}[.]" DIGIT "{14}[" DES_ENDINGS "]"},
    {"", "DES", DIGIT "{12}[" DES_ENDINGS "]"},
};

/* LDAP writes this before a hash of crypt(3). It is all that tells a DES hash from plain text. */
static const char MARK[] = "{CRYPT}";

static const char *unmarked(const char *hash) {
    return strncasecmp(hash, MARK, strlen(MARK)) ? hash : hash + strlen(MARK);
}

/* The modular crypt format, the schemes of LDAP, and the forms of common web frameworks. */
static const char ANY_HASH[] =
    "^([$](2[abxy]?|y|gy|[13567])[$]"
    "|[$][a-z0-9-]+(,rounds=[0-9]+)?[$].*[$].{16}"
    "|[$][PHS][$]" DIGIT "{31}"
    "|[{](S?SHA[0-9]*|S?MD5|CRYPT|[a-z]*crypt|PBKDF2[^}]*|ARGON2[^}]*)[}]"
    "|(pbkdf2|scrypt|bcrypt|argon2|SCRAM-SHA)[a-z0-9_-]*[$:].*[$]"
    "|(md5|sha-?(1|224|384|512)|sha-256)[:$].*[0-9a-f]{32})";

static regex_t any_hash, patterns[COUNT_OF(FORMATS)];

static void compile(void) {
    int failed = regcomp(&any_hash, ANY_HASH, REG_EXTENDED | REG_NOSUB | REG_ICASE);
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        char pattern[256];
        snprintf(pattern, sizeof pattern, "^%s$", FORMATS[i].rest);
        failed |= regcomp(&patterns[i], pattern, REG_EXTENDED | REG_NOSUB);
    }
    if (failed)
        abort(); /* out of memory */
}

static bool matches(const regex_t *pattern, const char *text) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile);
    return !regexec(pattern, text, 0, NULL, 0);
}

bool password_hash_is_meant(const char *stored) {
    /* Most secrets have none of these marks, and a list may have millions. */
    return strpbrk(stored, "${:") && matches(&any_hash, stored);
}

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DECIMAL "0123456789"

/* Counts the characters that are part of a word or a number, such as "Secret" or "2026". */
static size_t count_readable(const char *text) {
    enum { LEAST_WORD = 3 };
    size_t count = 0;
    while (*text) {
        size_t size = strspn(text, DECIMAL);
        bool is_readable = size;
        if (!size) {
            size = isupper((unsigned char)*text) != 0;
            size += strspn(text + size, LOWER);
            is_readable = strcspn(text, "aeiouAEIOU") < size;
        }
        count += is_readable && size >= LEAST_WORD ? size : 0;
        text += size ? size : 1;
    }
    return count;
}

void des_evidence_add(struct des_evidence *evidence, const char *secret, uint32_t line) {
    enum { SIZE = 13, LEAST_READABLE = 8 };
    if (strlen(secret) != SIZE || strspn(secret, "./" DECIMAL UPPER LOWER) != SIZE)
        return;
    /* A person's choice, a serial number or hex stays plain. One hash in 30 looks like those. */
    if (!strpbrk(secret, LOWER) || !strpbrk(secret + 1, UPPER) ||
        count_readable(secret) >= LEAST_READABLE)
        return;
    if (!strchr(DES_ENDINGS, secret[SIZE - 1]))
        evidence->unfitting++;
    else if (!evidence->fitting++)
        evidence->line = line;
}

bool des_evidence_check(struct des_evidence evidence, struct error *error) {
    enum { CHANCE_LEAD = 4 }; /* Random secrets pass this lead in under one file of 200. */
    return evidence.fitting <= (evidence.unfitting ? evidence.unfitting + CHANCE_LEAD : 0) ||
           error_set(error,
                     "this secret may be a DES hash of crypt(3)%s. Write \"{CRYPT}\" before a "
                     "hash, or write a plain secret as \"sha256:\" and its digest",
                     evidence.fitting > 1 ? ", and so may later ones" : "");
}

bool password_hash_check(const char *stored, struct error *error) {
    const char *hash = unmarked(stored);
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        const struct format *format = &FORMATS[i];
        if (strncmp(hash, format->prefix, strlen(format->prefix)) != 0 ||
            (!*format->prefix && (hash == stored || *hash == '$')))
            continue;
        if (!matches(&patterns[i], hash + strlen(format->prefix)))
            return error_set(error, "starts like a %s hash, but is damaged or too costly to verify",
                             format->name);
        int verdict = crypt_checksalt(hash);
        return (verdict != CRYPT_SALT_INVALID && verdict != CRYPT_SALT_METHOD_DISABLED) ||
               error_set(error, "is a %s hash that this system's libcrypt refuses", format->name);
    }
    return error_set(error, "looks like a hash of a kind that cannot be verified; use bcrypt, or "
                            "write a plain secret of this form as \"sha256:\" and its digest");
}

bool password_hash_verify(const char *stored, const char *password) {
    const char *hash = unmarked(stored);
    struct crypt_data *work = memory_new(1, sizeof *work);
    const char *computed = crypt_rn(password, hash, work, sizeof *work);
    bool equal = computed && strlen(computed) == strlen(hash) &&
                 !CRYPTO_memcmp(computed, hash, strlen(hash));
    free(work);
    return equal;
}
