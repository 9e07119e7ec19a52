#include "base/hash.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "test.h"

TEST(hash_agrees_with_the_siphash_of_openssl) {
    const OSSL_PARAM variant[] = {
        OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &(size_t){8}),
        OSSL_PARAM_uint(OSSL_MAC_PARAM_C_ROUNDS, &(unsigned){1}),
        OSSL_PARAM_uint(OSSL_MAC_PARAM_D_ROUNDS, &(unsigned){3}),
        OSSL_PARAM_END,
    };
    struct buffer *text = NULL;
    for (int size = 1; size < 300; size++) {
        test_append_random(&text, 1);
        struct slice bytes = buffer_slice(text);
        struct hash_key key = {{test_random(), test_random()}};
        uint64_t key_bytes[] = {htole64(key.halves[0]), htole64(key.halves[1])}, theirs = 0;
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, variant, key_bytes, sizeof key_bytes,
                                  bytes.bytes, bytes.size, (uint8_t *)&theirs, sizeof theirs,
                                  NULL));
        assert_int_equal(hash_bytes(&key, bytes), le64toh(theirs));
    }
    buffer_release(&text);
}
