#include "wire/sha256.h"

#include <openssl/evp.h>
#include <pthread.h>

static EVP_MD *algorithm;

static void fetch(void) {
    algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);
}

uint8_t *sha256_of(struct slice bytes, uint8_t digest[SHA256_SIZE]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch);
    return EVP_Digest(bytes.bytes, bytes.size, digest, NULL, algorithm, NULL) ? digest : NULL;
}
