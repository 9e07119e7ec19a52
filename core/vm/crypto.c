#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "vm/bindings.h"
#include "vm/vm.h"

/* Other users of OpenSSL on this thread must not find our errors in its queue. */
static int finish(lua_State *lua, struct buffer **out, const char *fault) {
    ERR_clear_error();
    return vm_return_buffer(lua, out, fault);
}

static bool digest(struct buffer *out, const EVP_MD *algorithm, struct slice bytes) {
    unsigned size = 0;
    bool done =
        algorithm && EVP_Digest(bytes.bytes, bytes.size, out->bytes, &size, algorithm, NULL);
    out->end = size;
    return done;
}

/* A Lua string is never NULL, which would stand for the previous key. */
static bool hmac(struct buffer *out, EVP_MAC_CTX *context, struct slice bytes, struct slice key) {
    return context && EVP_MAC_init(context, key.bytes, key.size, NULL) &&
           EVP_MAC_update(context, bytes.bytes, bytes.size) &&
           EVP_MAC_final(context, out->bytes, &out->end, EVP_MAX_MD_SIZE);
}

/* With a key as the third argument, this gives the HMAC. */
static int core_digest(lua_State *lua) {
    struct crypto_cache *cache = &vm_of(lua)->crypto_cache;
    const char *name = luaL_checkstring(lua, 1);
    struct slice bytes = vm_check_slice(lua, 2);
    bool keyed = !lua_isnoneornil(lua, 3);
    struct slice key = keyed ? vm_check_slice(lua, 3) : slice_text("");
    struct buffer *out = buffer_acquire(EVP_MAX_MD_SIZE);
    bool done = keyed ? hmac(out, crypto_cache_hmac(cache, name), bytes, key)
                      : digest(out, crypto_cache_digest(cache, name), bytes);
    return finish(lua, &out, done ? NULL : "OpenSSL has no such digest");
}

static int core_equal(lua_State *lua) {
    struct slice a = vm_check_slice(lua, 1), b = vm_check_slice(lua, 2);
    lua_pushboolean(lua, a.size == b.size && CRYPTO_memcmp(a.bytes, b.bytes, a.size) == 0);
    return 1;
}

static int core_random(lua_State *lua) {
    size_t size = (size_t)luaL_checkinteger(lua, 1);
    struct buffer *out = buffer_acquire(size);
    arc4random_buf(out->bytes, size);
    out->end = size;
    return vm_return_buffer(lua, &out, NULL);
}

/* crypto.lua has checked the sizes of the key, the iv and the tag. */
struct job {
    const EVP_CIPHER *cipher;
    bool encrypt, padding;
    struct slice key, iv, input, aad;
    int tag_size; /* 0 unless the cipher authenticates; the tag follows the ciphertext */
};

static bool start(EVP_CIPHER_CTX *context, const struct job *job) {
    if (!EVP_CipherInit_ex(context, job->cipher, NULL, NULL, NULL, job->encrypt))
        return false;
    if (job->tag_size &&
        EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, (int)job->iv.size, NULL) <= 0)
        return false;
    return EVP_CipherInit_ex(context, NULL, NULL, job->key.bytes, job->iv.bytes, job->encrypt) &&
           EVP_CIPHER_CTX_set_padding(context, job->padding) &&
           (!job->aad.size ||
            EVP_CipherUpdate(context, NULL, &(int){0}, job->aad.bytes, (int)job->aad.size));
}

static bool run(struct buffer *out, EVP_CIPHER_CTX *context, const struct job *job) {
    int tag_in = job->encrypt ? 0 : job->tag_size, tag_out = job->tag_size - tag_in;
    int size = (int)job->input.size - tag_in, body = 0, tail = 0;
    if (size < 0 || !EVP_CipherUpdate(context, out->bytes, &body, job->input.bytes, size))
        return false;
    if (tag_in && EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, tag_in,
                                      (void *)(job->input.bytes + size)) <= 0)
        return false;
    if (!EVP_CipherFinal_ex(context, out->bytes + body, &tail))
        return false;
    out->end = (size_t)body + (size_t)tail + (size_t)tag_out;
    return !tag_out || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, tag_out,
                                           out->bytes + body + tail) > 0;
}

static int core_cipher(lua_State *lua) {
    struct job job = {
        .cipher = crypto_cache_cipher(&vm_of(lua)->crypto_cache, luaL_checkstring(lua, 1)),
        .encrypt = lua_toboolean(lua, 2),
        .padding = lua_toboolean(lua, 3),
        .key = vm_check_slice(lua, 4),
        .iv = vm_check_slice(lua, 5),
        .input = vm_check_slice(lua, 6),
        .aad = vm_check_slice(lua, 7),
        .tag_size = luaL_checkint(lua, 8),
    };
    struct buffer *out = buffer_acquire(job.input.size + EVP_MAX_BLOCK_LENGTH);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool done = context && start(context, &job) && run(out, context, &job);
    EVP_CIPHER_CTX_free(context);
    return finish(lua, &out, done ? NULL : "the key is wrong or the bytes are damaged");
}

void crypto_register(lua_State *lua) {
    static const luaL_Reg FUNCTIONS[] = {
        {"cipher", core_cipher},
        {"digest", core_digest},
        {"equal", core_equal},
        {"random", core_random},
        {0},
    };
    luaL_setfuncs(lua, FUNCTIONS, 0);
}
