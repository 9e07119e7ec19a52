#include "config/config.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "base/memory.h"
#include "config/block.h"
#include "config/device_list.h"
#include "vm/vm.h"

enum { LOAD_MEMORY = 256 << 20 };

const struct option_table *const OPTION_TABLES[] = {
    &GATEWAY_OPTIONS, &LISTENER_OPTIONS, &DEVICES_OPTIONS, &ADMIN_OPTIONS,
    &STORE_OPTIONS,   &SINK_OPTIONS,     &CLUSTER_OPTIONS, NULL,
};

/* Reads the call on top of the stack: { kind, line, values, name }. */
static bool read_call(struct config *config, lua_State *lua, struct error *error) {
    for (int i = 1; i <= 4; i++)
        lua_rawgeti(lua, -i, i);
    const struct option_table *const *table = OPTION_TABLES;
    while (table[1] && strcmp((*table)->name, lua_tostring(lua, -4)) != 0)
        table++;
    struct block block = (*table)->named ? block_add(config, *table, vm_check_slice(lua, -1))
                                         : block_at(config, *table, 0);
    if ((*table)->named)
        block_defaults(block);
    block.values->line = (int)lua_tointeger(lua, -3);
    if (block_count(config, *table) > CONFIG_BLOCK_LIMIT)
        return block_fail(block, NULL, error, "there are more than %d", CONFIG_BLOCK_LIMIT);
    lua_pop(lua, 1);
    return block_read(block, lua, error);
}

/* Leaves the file's text and its calls on the stack. */
static bool run_file(struct vm *vm, const char *path, struct error *error) {
    guard_limit(&vm->guard, VM_LOAD_CPU_MS, VM_LOAD_STUCK_MS, LOAD_MEMORY);
    vm_push(vm, "runtime.config", "read");
    lua_pushstring(vm->lua, path);
    lua_newtable(vm->lua);
    EACH_TABLE (table) {
        lua_pushboolean(vm->lua, table->named);
        lua_setfield(vm->lua, -2, table->name);
    }
    return vm_call(vm, 2, 2, error) ||
           (vm->renewed && error_set(error, "%s:1: %s", path, error->text));
}

/* Reads what `run_file` leaves on the stack. */
static bool read_calls(struct config *config, lua_State *lua, struct error *error) {
    struct slice text = vm_check_slice(lua, -2);
    config->source.text = slice_of(memory_copy(text.bytes, text.size), text.size);

    int calls = lua_gettop(lua), count = (int)lua_objlen(lua, calls);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(lua, calls, i);
        if (!read_call(config, lua, error))
            return false;
        lua_settop(lua, calls);
    }
    return true;
}

static bool complete(struct config *config, struct error *error) {
    if (!config->listener_count)
        return error_set(error,
                         "%s:1: there is no listener; add one, such as listener \"trackers\" { "
                         "listen = \"0.0.0.0:5023\", script = \"gt06\" }",
                         config->source.path);
    EACH_TABLE (table)
        for (size_t i = 0; table->complete && i < block_count(config, table); i++)
            if (!table->complete(config, block_at(config, table, i), error))
                return false;
    return true;
}

static struct config *config_new(const char *path) {
    struct config *config = memory_new(1, sizeof *config);
    config->holders = 1;
    config->source.path = memory_copy(path, strlen(path));
    EACH_TABLE (table)
        if (!table->named)
            block_defaults(block_at(config, table, 0));
    return config;
}

static struct config *keep_if(bool loaded, struct config *config) {
    if (!loaded)
        config_release(config);
    return loaded ? config : NULL;
}

struct config *config_of_calls(const char *path, lua_State *lua, struct error *error) {
    struct config *config = config_new(path);
    return keep_if(read_calls(config, lua, error) && complete(config, error), config);
}

struct config *config_peek(const char *path, struct error *error) {
    struct config *config = config_new(path);
    struct vm *vm = vm_new();
    bool loaded = run_file(vm, path, error) && read_calls(config, vm->lua, error);
    vm_free(vm);
    return keep_if(loaded, config);
}

struct config *config_load(const char *path, struct error *error) {
    struct config *config = config_peek(path, error);
    return keep_if(config && complete(config, error), config);
}

bool config_blame(const struct config *config, size_t listener, const char *key,
                  struct error *error) {
    return block_blame(block_at(config, &LISTENER_OPTIONS, listener), key, error);
}

size_t config_count_listeners(const struct config *config) {
    size_t count = 0;
    EACH_LISTENER (config, it)
        count++;
    return count;
}

size_t config_count_sinks(const struct config *config) {
    size_t count = 0;
    EACH_SINK (config, it)
        count++;
    return count;
}

static void release_block(struct block block) {
    if (block.values->holders && --*block.values->holders)
        return;
    free(block.values->holders);
    if (block.table == &LISTENER_OPTIONS) {
        struct listener_config *it = CONTAINER_OF(block.values, struct listener_config, block);
        scripts_free(it);
        SSL_CTX_free(it->tls.context);
        free(it->tls.revoked);
    }
    block_free(block);
}

int config_find_listener(const struct config *config, struct slice name) {
    EACH_LISTENER (config, it)
        if (slice_is(name, it->block.name))
            return (int)(it - config->listeners);
    return -1;
}

const struct config *config_hold(const struct config *config) {
    ((struct config *)config)->holders++;
    return config;
}

void config_release(const struct config *held) {
    struct config *config = (struct config *)held;
    if (!config || --config->holders)
        return;
    EACH_TABLE (table) {
        for (size_t i = 0; i < block_count(config, table); i++)
            release_block(block_at(config, table, i));
        if (table->named)
            free(*(void **)config_member(config, table->offset));
    }
    device_list_free(config->devices.list);
    free((void *)config->source.path);
    free((void *)config->source.text.bytes);
    free(config);
}
