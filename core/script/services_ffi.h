/* `gw.http`, `gw.redis` and `gw.shared`, as Lua calls them. Both C and the FFI read this file, so
 * it is plain declarations. */
#pragma once

#include "script/ffi.h"

#pragma GCC visibility push(default)

/* These send the call from `vm_pack` to the script's own address. */
void script_call_http(struct script *script, uint32_t ticket);
void script_call_redis(struct script *script, uint32_t ticket);
void script_cancel_call(struct script *script, uint32_t ticket);

/* NULL if the URL is usable, else the cause. Valid until the next call. */
const char *script_check_redis_url(struct script *script, const char *url, size_t size);

/* The msgpack that the last `script_shared_get` or `script_shared_add` found. */
const char *script_shared_value(struct script *script);
uint32_t script_shared_value_size(struct script *script);

void script_shared_get(struct script *script, const char *key, size_t key_size);

/* These return an `enum shared_result`. `ttl` is milliseconds, or 0 for no expiry. */
int script_shared_set(struct script *script, const char *key, size_t key_size, const char *value,
                      size_t value_size, double ttl, const char *expected, size_t expected_size);
int script_shared_add(struct script *script, const char *key, size_t key_size, int64_t amount,
                      double ttl);

#pragma GCC visibility pop
