#include "vm/vm.h"

#include <luajit.h>
#include <lualib.h>
#include <stdlib.h>

#include "base/memory.h"
#include "vm/bindings.h"
#include "vm/embedded.h"

static struct trace_filter *filter_of(void *heap) {
    return &CONTAINER_OF(heap, struct vm, guard.heap)->trace_filter;
}

/* This is apart so that `allocate` needs no stack frame. */
static __attribute__((noinline)) void *allocate_while_compiling(void *heap, size_t size) {
    trace_filter_check(filter_of(heap), size);
    return heap_allocate(heap, NULL, 0, size);
}

static void *allocate(void *heap, void *block, size_t old_size, size_t size) {
    if (trace_filter_wants(filter_of(heap), block, size))
        return allocate_while_compiling(heap, size);
    return heap_allocate(heap, block, old_size, size);
}

static void open_state(struct vm *vm) {
    guard_open(&vm->guard);
    vm->collector = (struct collector){0};
    vm->lua = vm->guard.lua;
    vm_forget_shapes(vm);
    luaL_openlibs(vm->lua);
    layout_verify(vm->lua);
    embedded_preload(vm->lua);
    bindings_open(vm->lua);
    miscompilations_cure(&vm->trace_filter, vm->lua);
    lua_setallocf(vm->lua, allocate, &vm->guard.heap);
}

struct vm *vm_new(void) {
    struct vm *vm = memory_new(1, sizeof *vm);
    open_state(vm);
    return vm;
}

void vm_renew(struct vm *vm) {
    vm->guard.lost = "renewed";
    luaJIT_profile_stop(vm->lua); /* The signal of a profile would write to the freed state. */
    compiler_free_machine_code(vm->lua);
    guard_close(&vm->guard);
    open_state(vm);
    vm->renewed = true;
}

void vm_free(struct vm *vm) {
    vm_rest(vm);
    guard_close(&vm->guard);
    crypto_cache_close(&vm->crypto_cache);
    free(vm);
}

void vm_push(struct vm *vm, const char *module, const char *name) {
    lua_getglobal(vm->lua, "require");
    lua_pushfstring(vm->lua, "moongate.%s", module);
    if (lua_pcall(vm->lua, 1, 1, 0)) {
        fprintf(stderr, "moongate: %s\n", lua_tostring(vm->lua, -1));
        abort();
    }
    lua_getfield(vm->lua, -1, name);
    lua_remove(vm->lua, -2);
}

static bool protected_call(struct vm *vm, int arguments, int results, struct error *error) {
    guard_begin(&vm->guard);
    if (!lua_pcall(vm->lua, arguments, results, 0))
        return true;
    const char *cause = lua_tostring(vm->lua, -1);
    error_set(error, "%s", cause ? cause : "an error that is no string");
    lua_pop(vm->lua, 1);
    return false;
}

bool vm_call(struct vm *vm, int arguments, int results, struct error *error) {
    if (vm->guard.bailout) /* the outermost call takes the jump */
        return protected_call(vm, arguments, results, error);
    sigjmp_buf target;
    if (sigsetjmp(target, 0)) {
        vm->guard.bailout = NULL;
        error_set(error, "%s", vm->guard.lost);
        vm_renew(vm);
        return false;
    }
    vm->guard.bailout = &target;
    bool returned = protected_call(vm, arguments, results, error);
    vm->guard.bailout = NULL;
    return returned;
}

void vm_rest(struct vm *vm) {
    tape_release(&vm->tape);
    buffer_release(&vm->packed);
    buffer_release(&vm->converted);
}

int vm_return_buffer(lua_State *lua, struct buffer **out, const char *fault) {
    if (fault)
        lua_pushnil(lua);
    vm_push_slice(lua, fault ? slice_text(fault) : buffer_slice(*out));
    buffer_release(out);
    return fault ? 2 : 1;
}

bool vm_alarmed(struct vm *vm) {
    return guard_alarmed(&vm->guard) || guard_is_too_deep(&vm->guard);
}

bool vm_stopped(struct vm *vm) {
    return vm->guard.stop_reason[0];
}

double vm_memory_limit(struct vm *vm) {
    return (double)vm->guard.heap.limit;
}
