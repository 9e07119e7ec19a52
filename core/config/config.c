#include "config/config.h"

#include <stdlib.h>

#include "base/memory.h"
#include "config/block.h"
#include "config/cpus.h"
#include "vm/vm.h"

enum { LOAD_MEMORY = 256 << 20, USUAL_THREAD_LIMIT = 32 };

static struct block gateway_block(struct config *config) {
    return (struct block){&GATEWAY_OPTIONS, &config->gateway.block, &config->source};
}

static struct block listener_block(struct config *config, size_t i) {
    return (struct block){&LISTENER_OPTIONS, &config->listeners[i].block, &config->source};
}

static size_t find_listener(const struct config *config, const char *name) {
    size_t i = 0;
    while (i < config->listener_count && strcmp(config->listeners[i].block.name, name) != 0)
        i++;
    return i;
}

/* Keeps `lower` at most `upper`. A limit left at its default makes way for one that was set. */
static bool order_limits(struct block block, const char *lower_key, uint64_t *lower,
                         const char *upper_key, uint64_t upper, struct error *error) {
    if (*lower <= upper)
        return true;
    if (!block_gives(block, lower_key)) {
        *lower = upper / 2;
        return true;
    }
    error_set(error, "\"%s\" is more than \"%s\" (%zu)", lower_key, upper_key, (size_t)upper);
    return block_blame(block, lower_key, error);
}

static bool check_listener(struct config *config, size_t i, struct error *error) {
    struct block block = listener_block(config, i);
    struct listener_config *it = &config->listeners[i];
    for (const struct listener_config *other = config->listeners; other < it; other++) {
        if (it->listen.port && !memcmp(&other->listen, &it->listen, sizeof it->listen)) {
            error_set(error, "listener \"%s\" has the same address", other->block.name);
            return block_blame(block, "listen", error);
        }
    }
    return order_limits(block, "high_watermark", &it->high_watermark, "max_output", it->max_output,
                        error) &&
           order_limits(block, "low_watermark", &it->low_watermark, "high_watermark",
                        it->high_watermark, error) &&
           order_limits(block, "input_watermark", &it->input_watermark, "max_input", it->max_input,
                        error);
}

static void choose_threads(struct gateway_config *gateway) {
    unsigned cpus = cpus_available();
    cpus = cpus < 2 * USUAL_THREAD_LIMIT ? cpus : 2 * USUAL_THREAD_LIMIT;
    if (!gateway->reactors)
        gateway->reactors = cpus > 1 ? cpus / 2 : 1;
    if (!gateway->workers)
        gateway->workers = cpus - cpus / 2;
}

/* Reads the call on top of the stack: { kind, line, values, name }. */
static bool read_call(struct config *config, lua_State *lua, struct error *error) {
    for (int i = 1; i <= 4; i++)
        lua_rawgeti(lua, -i, i);
    struct block block = gateway_block(config);
    if (!strcmp(lua_tostring(lua, -4), LISTENER_OPTIONS.name)) {
        block = listener_block(config, config->listener_count++);
        block.values->name = memory_copy(lua_tostring(lua, -1), lua_objlen(lua, -1));
        block_defaults(block);
    }
    block.values->line = (int)lua_tointeger(lua, -3);
    lua_pop(lua, 1);
    return block_read(block, lua, error);
}

/* Leaves the file's text and its calls on the stack. */
static bool run_file(struct vm *vm, const char *path, struct error *error) {
    guard_limit(&vm->guard, VM_LOAD_CPU_MS, LOAD_MEMORY);
    vm_push(vm, "config", "read");
    lua_pushstring(vm->lua, path);
    lua_newtable(vm->lua);
    for (size_t i = 0; OPTION_TABLES[i]; i++) {
        lua_pushboolean(vm->lua, OPTION_TABLES[i]->named);
        lua_setfield(vm->lua, -2, OPTION_TABLES[i]->name);
    }
    return vm_call(vm, 2, 2, error);
}

static bool read_file(struct config *config, struct vm *vm, struct error *error) {
    const char *path = config->source.path;
    if (!run_file(vm, path, error))
        return false;
    struct slice text = vm_check_slice(vm->lua, -2);
    config->source.text = slice_of(memory_copy(text.bytes, text.size), text.size);

    int calls = lua_gettop(vm->lua), count = (int)lua_objlen(vm->lua, calls);
    config->listeners = memory_new((size_t)count, sizeof *config->listeners);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(vm->lua, calls, i);
        if (!read_call(config, vm->lua, error))
            return false;
        lua_settop(vm->lua, calls);
    }
    if (!config->listener_count)
        return error_set(error, "%s:1: there is no listener", path);
    if (config->listener_count > CONFIG_LISTENER_LIMIT)
        return error_set(error, "%s:1: more than %d listeners", path, CONFIG_LISTENER_LIMIT);
    for (size_t i = 0; i < config->listener_count; i++)
        if (!check_listener(config, i, error))
            return false;
    choose_threads(&config->gateway);
    return true;
}

struct config *config_load(const char *path, struct error *error) {
    struct config *config = memory_new(1, sizeof *config);
    config->holders = 1;
    config->source.path = memory_copy(path, strlen(path));
    block_defaults(gateway_block(config));

    struct vm *vm = vm_new();
    bool loaded = read_file(config, vm, error);
    vm_free(vm);
    if (loaded)
        return config;
    config_release(config);
    return NULL;
}

bool config_blame(const struct config *config, size_t listener, const char *key,
                  struct error *error) {
    return block_blame(listener_block((struct config *)config, listener), key, error);
}

static bool match_listeners(struct config *fresh, const struct config *old, struct error *error) {
    for (size_t i = 0; i < old->listener_count; i++) {
        const char *name = old->listeners[i].block.name;
        size_t found = find_listener(fresh, name);
        if (found == fresh->listener_count)
            return error_set(error, "%s: removing listener \"%s\" needs a restart",
                             fresh->source.path, name);
        struct listener_config moved = fresh->listeners[found];
        fresh->listeners[found] = fresh->listeners[i];
        fresh->listeners[i] = moved;
    }
    if (fresh->listener_count == old->listener_count)
        return true;
    error_set(error, "adding a listener needs a restart");
    return config_blame(fresh, old->listener_count, NULL, error);
}

bool config_succeed(struct config *fresh, const struct config *old, struct error *error) {
    /* A CPU quota that changed since the start is no change to the config. */
    struct block gateway = gateway_block(fresh);
    if (!block_gives(gateway, "reactors"))
        fresh->gateway.reactors = old->gateway.reactors;
    if (!block_gives(gateway, "workers"))
        fresh->gateway.workers = old->gateway.workers;
    if (!block_succeeds(gateway, &old->gateway.block, error) || !match_listeners(fresh, old, error))
        return false;
    for (size_t i = 0; i < old->listener_count; i++)
        if (!block_succeeds(listener_block(fresh, i), &old->listeners[i].block, error))
            return false;
    return true;
}

const struct config *config_hold(const struct config *config) {
    ((struct config *)config)->holders++;
    return config;
}

void config_release(const struct config *held) {
    struct config *config = (struct config *)held;
    if (!config || --config->holders)
        return;
    for (size_t i = 0; i < config->listener_count; i++) {
        block_free(listener_block(config, i));
        free((void *)config->listeners[i].sources.bytes);
    }
    block_free(gateway_block(config));
    free(config->listeners);
    free((void *)config->source.path);
    free((void *)config->source.text.bytes);
    free(config);
}
