/* A LuaJIT state with the embedded `moongate.*` modules. The thread that made it owns it. */
#pragma once

#include <lauxlib.h>

#include "base/error.h"
#include "vm/collector.h"
#include "vm/crypto_cache.h"
#include "vm/ffi.h"
#include "vm/guard.h"
#include "vm/luajit/encoder.h"
#include "vm/luajit/miscompilations.h"
#include "wire/shape_cache.h"

/* Loading a file may use this much CPU even where handlers get less. */
enum { VM_LOAD_CPU_MS = 2000, VM_LOAD_STUCK_MS = 500 };

struct vm {
    struct guard guard;
    struct collector collector;
    struct trace_filter trace_filter;
    lua_State *lua;
    bool renewed; /* `lua` is a new state, since the old one was lost; its owner clears this */
    struct vm_results results;
    struct tape tape;
    struct buffer *packed;
    struct buffer *converted; /* to or from JSON */
    const struct layout_table *encoder_input;
    struct shape_cache shape_cache;
    struct crypto_cache crypto_cache;
    struct error fault;
};

struct vm *vm_new(void);
void vm_free(struct vm *vm);

/* Pushes the field `name` of a `moongate.*` module. */
void vm_push(struct vm *vm, const char *module, const char *name);

/* Throws the state away without running any of its code, and makes an empty one. */
void vm_renew(struct vm *vm);

/* This is like `lua_pcall`, but a failure leaves nothing on the stack and may renew the state. */
bool vm_call(struct vm *vm, int arguments, int results, struct error *error);

/* Releases the codec's buffers. No Lua may be running. */
void vm_rest(struct vm *vm);

/* Ends a C function with the content of `out`, or with nil and the fault. Releases `out`. */
int vm_return_buffer(lua_State *lua, struct buffer **out, const char *fault);

/* Lua then calls `core.collect`. */
static inline bool vm_wants_collection(const struct vm *vm) {
    return vm->guard.heap.used >= vm->collector.due_at;
}

static inline struct vm *vm_of(lua_State *lua) {
    void *heap;
    lua_getallocf(lua, &heap);
    return (struct vm *)((char *)heap - offsetof(struct vm, guard.heap));
}

static inline struct slice vm_check_slice(lua_State *lua, int index) {
    size_t size;
    const char *bytes = luaL_checklstring(lua, index, &size);
    return slice_of(bytes, size);
}

static inline uint32_t vm_check_u32(lua_State *lua, int index) {
    return (uint32_t)luaL_checkinteger(lua, index);
}

static inline void vm_push_slice(lua_State *lua, struct slice bytes) {
    lua_pushlstring(lua, (const char *)bytes.bytes, bytes.size);
}
