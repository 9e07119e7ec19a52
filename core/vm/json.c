/* `gw.json`, by way of msgpack. */
#include "wire/json.h"

#include "vm/vm.h"

const char *vm_unpack_json(struct vm *vm, const uint8_t *text, size_t size, size_t max_decoded) {
    buffer_clear(vm->converted);
    if (!json_to_msgpack(&vm->converted, slice_of(text, size), &vm->fault))
        return vm->fault.text;
    struct slice msgpack = buffer_slice(vm->converted);
    return vm_unpack_within(vm, msgpack.bytes, msgpack.size, max_decoded);
}

const char *vm_packed_to_json(struct vm *vm) {
    buffer_clear(vm->converted);
    const char *fault = json_write(&vm->converted, &vm->tape, buffer_slice(vm->packed));
    struct slice json = buffer_slice(vm->converted);
    vm->results.packed = json.bytes;
    vm->results.packed_size = (uint32_t)json.size;
    return fault;
}
