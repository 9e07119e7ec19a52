/* What OpenSSL found for the latest name of each kind. Looking a name up costs as much as hashing
 * or encrypting a frame. */
#pragma once

#include <openssl/types.h>

enum { CRYPTO_NAME_SIZE = 64 };

struct crypto_cache {
    char digest_name[CRYPTO_NAME_SIZE], hmac_name[CRYPTO_NAME_SIZE], cipher_name[CRYPTO_NAME_SIZE];
    EVP_MD *digest;
    EVP_MAC_CTX *hmac;
    EVP_CIPHER *cipher;
};

/* These return NULL for an unknown name. A result lasts until the next call of that function. */
const EVP_MD *crypto_cache_digest(struct crypto_cache *cache, const char *name);
EVP_MAC_CTX *crypto_cache_hmac(struct crypto_cache *cache, const char *digest_name);
const EVP_CIPHER *crypto_cache_cipher(struct crypto_cache *cache, const char *name);

void crypto_cache_close(struct crypto_cache *cache);
