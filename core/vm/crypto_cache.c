#include "vm/crypto_cache.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Returns whether the name differs from the kept one, which it then replaces. */
static bool keep_name(char kept[CRYPTO_NAME_SIZE], const char *name) {
    if (!strcmp(kept, name))
        return false;
    snprintf(kept, CRYPTO_NAME_SIZE, "%s", name);
    return true;
}

const EVP_MD *crypto_cache_digest(struct crypto_cache *cache, const char *name) {
    if (keep_name(cache->digest_name, name)) {
        EVP_MD_free(cache->digest);
        cache->digest = EVP_MD_fetch(NULL, name, NULL);
    }
    return cache->digest;
}

static EVP_MAC_CTX *new_hmac(const char *name) {
    EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
    EVP_MAC_free(mac);
    OSSL_PARAM options[] = {
        OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)name, strlen(name)), OSSL_PARAM_END};
    if (context && EVP_MAC_CTX_set_params(context, options))
        return context;
    EVP_MAC_CTX_free(context);
    return NULL;
}

EVP_MAC_CTX *crypto_cache_hmac(struct crypto_cache *cache, const char *digest_name) {
    if (keep_name(cache->hmac_name, digest_name)) {
        EVP_MAC_CTX_free(cache->hmac);
        cache->hmac = new_hmac(digest_name);
    }
    return cache->hmac;
}

const EVP_CIPHER *crypto_cache_cipher(struct crypto_cache *cache, const char *name) {
    if (keep_name(cache->cipher_name, name)) {
        EVP_CIPHER_free(cache->cipher);
        cache->cipher = EVP_CIPHER_fetch(NULL, name, NULL);
    }
    return cache->cipher;
}

void crypto_cache_close(struct crypto_cache *cache) {
    EVP_MD_free(cache->digest);
    EVP_MAC_CTX_free(cache->hmac);
    EVP_CIPHER_free(cache->cipher);
}
