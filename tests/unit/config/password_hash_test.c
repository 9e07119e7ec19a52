#include "config/password_hash.h"

#include <crypt.h>

#include "config/secret.h"
#include "test.h"

static const char *const PREFIXES[] = {"$2a$", "$2b$", "$2y$",  "$y$",  "$gy$", "$7$",
                                       "$6$",  "$5$",  "$sha1", "$md5", "$1$",  "$3$"};

/* The cheapest that each format allows, but for one that names its rounds. */
static unsigned long cost_of(const char *prefix) {
    return prefix[1] == '2'          ? 4
           : strchr("yg", prefix[1]) ? 1
           : prefix[1] == '7'        ? 6
           : strchr("6s", prefix[1]) ? 1000
                                     : 0;
}

TEST(password_hash_takes_what_libcrypt_makes) {
    static struct crypt_data work;
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++) {
        char setting[CRYPT_GENSALT_OUTPUT_SIZE], salt[32];
        for (size_t j = 0; j < sizeof salt; j++)
            salt[j] = (char)test_random();
        assert_non_null(crypt_gensalt_rn(PREFIXES[i], cost_of(PREFIXES[i]), salt, sizeof salt,
                                         setting, sizeof setting));
        char *hash = crypt_rn("word", setting, &work, sizeof work);
        struct error error;
        assert_true(secret_is_password_hash(hash));
        if (!password_hash_check(hash, &error))
            fail_msg("%s %s", hash, error.text);
        assert_true(password_hash_verify(hash, "word"));
        assert_false(secret_matches(hash, slice_text(hash)));
        hash[strlen(hash) - 1] = '\0';
        assert_true(secret_is_password_hash(hash));
        assert_false(password_hash_check(hash, &error));
    }
}

TEST(password_hash_of_another_kind_is_never_a_plain_secret) {
    static const char *const OTHERS[] = {
        "$argon2id$v=19$m=65536,t=3,p=4$c29tZXNhbHQ$RdescudvJCsgt3ub+b+dWRWJTmaaJObG",
        "$apr1$saltsalt$aaaaaaaaaaaaaaaaaaaaaa",
        "$7$101$c2FsdHNhbHRzYWx0$aGFzaGhhc2hoYXNoaGFzaGhhc2hoYXNoaGFzaA==",
        "$pbkdf2-sha256$29000$c2FsdA$aGFzaGhhc2hoYXNoaGFzaGhhc2g",
        "$P$Baaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "pbkdf2_sha256$600000$salt$aGFzaA==",
        "scrypt:32768:8:1$salt$00ff",
        "{SSHA}aGFzaGhhc2hoYXNo",
        "md5:0123456789abcdef0123456789abcdef",
        "$2b$10$",
    };
    for (size_t i = 0; i < COUNT_OF(OTHERS); i++) {
        assert_true(secret_is_password_hash(OTHERS[i]));
        assert_false(password_hash_check(OTHERS[i], &(struct error){0}));
    }
    static const char *const PLAIN[] = {"$ecret",   "pa$$word", "$a$b$c",
                                        "{braces}", "md5:me",   "a:b"};
    for (size_t i = 0; i < COUNT_OF(PLAIN); i++)
        assert_true(secret_matches(PLAIN[i], slice_text(PLAIN[i])));
}

static bool passes_as_plain(const char *const *secrets, size_t count) {
    struct des_evidence evidence = {0};
    for (uint32_t i = 0; i < count; i++)
        des_evidence_add(&evidence, secrets[i], i + 1);
    return des_evidence_check(evidence, &(struct error){0});
}

TEST(password_hash_of_des_is_told_from_a_chosen_secret) {
    static const char *const CHOSEN[] = {"MySecretPass2", "Password12346", "AcmeGPSUnit02",
                                         "Fleet.Pass.26", "0123456789abc", "SN00000000042"};
    for (size_t i = 0; i < COUNT_OF(CHOSEN); i++)
        assert_true(passes_as_plain(&CHOSEN[i], 1));

    static struct crypt_data work;
    size_t missed = 0;
    for (unsigned i = 0; i < 26 * 26; i++) {
        const char salt[] = {(char)('a' + i / 26), (char)('A' + i % 26), '\0'};
        const char *hash = crypt_rn("word", salt, &work, sizeof work);
        missed += passes_as_plain(&hash, 1);
    }
    assert_true(missed < 26 * 26 / 20);
}

TEST(password_hash_of_des_is_told_from_random_secrets_by_their_endings) {
    static const char *const RANDOM[] = {"Xk3pQ9vTz2LmA", "r7WqB2nYx5KdF", "hT4zN8cVb1JsP"};
    assert_false(passes_as_plain(RANDOM, 1));
    assert_true(passes_as_plain(RANDOM, COUNT_OF(RANDOM)));
}
