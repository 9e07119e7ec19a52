#include "vm/bindings.h"

#include "base/log.h"
#include "base/spelling.h"
#include "vm/builder.h"
#include "vm/embedded.h"
#include "vm/instrument.h"
#include "vm/vm.h"
#include "wire/pack.h"

enum { LOG_FIELD_LIMIT = 40 };

static int core_declarations(lua_State *lua) {
    struct buffer *text = NULL;
    for (const struct embedded *file = EMBEDDED; file->path; file++)
        if (!strcmp(strrchr(file->path, '.'), ".h"))
            buffer_append(&text, slice_text(file->text));
    return vm_return_buffer(lua, &text, NULL);
}

static int core_shipped_script(lua_State *lua) {
    lua_pushstring(lua, embedded_script(luaL_checkstring(lua, 1)));
    return 1;
}

static int core_embedded_paths(lua_State *lua) {
    lua_newtable(lua);
    for (int i = 0; EMBEDDED[i].path; i++) {
        lua_pushstring(lua, EMBEDDED[i].path);
        lua_rawseti(lua, -2, i + 1);
    }
    return 1;
}

static int core_is_utf8(lua_State *lua) {
    lua_pushboolean(lua, pack_is_utf8(vm_check_slice(lua, 1)));
    return 1;
}

static int core_collect(lua_State *lua) {
    struct vm *vm = vm_of(lua);
    collector_step(&vm->collector, &vm->guard, lua);
    return 0;
}

/* Compiled code does not write a local that it no longer needs. Its slot may still hold a value of
 * an earlier call, which then lives for as long as the coroutine waits. */
static int core_clear_stack(lua_State *lua) {
    int slots = luaL_checkint(lua, 1);
    luaL_checkstack(lua, slots, NULL);
    lua_settop(lua, slots);
    return 0;
}

static int core_enforce(lua_State *lua) {
    guard_enforce(&vm_of(lua)->guard, lua);
    return 0;
}

static int core_use_encoder_input(lua_State *lua) {
    vm_of(lua)->encoder_input = lua_topointer(lua, 1);
    return 0;
}

static int core_instrument(lua_State *lua) {
    struct buffer *text = NULL;
    instrument(&text, vm_check_slice(lua, 1), lua_toboolean(lua, 2));
    return vm_return_buffer(lua, &text, NULL);
}

static int core_nearest(lua_State *lua) {
    struct spelling spelling = {.typed = luaL_checkstring(lua, 1)};
    for (int i = 1; i <= (int)lua_objlen(lua, 2); i++) {
        lua_rawgeti(lua, 2, i);
        spelling_offer(&spelling, luaL_checkstring(lua, -1));
        lua_pop(lua, 1);
    }
    lua_pushstring(lua, spelling.nearest);
    return 1;
}

static int core_count(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_Integer count = 0;
    for (lua_pushnil(lua); lua_next(lua, 1); lua_pop(lua, 1))
        count++;
    lua_pushinteger(lua, count);
    return 1;
}

static int core_log_enabled(lua_State *lua) {
    lua_pushboolean(lua, log_enabled((enum log_level)luaL_checkoption(lua, 1, NULL, LOG_LEVELS)));
    return 1;
}

static int core_log(lua_State *lua) {
    static const char *const KINDS[] = {[LOG_FIELD_TEXT] = "text",
                                        [LOG_FIELD_NUMBER] = "",
                                        [LOG_FIELD_LITERAL] = "literal",
                                        [LOG_FIELD_LINES] = "lines",
                                        NULL};
    struct log_field fields[LOG_FIELD_LIMIT];
    struct log_line line = {
        .level = (enum log_level)luaL_checkoption(lua, 1, NULL, LOG_LEVELS),
        .message = vm_check_slice(lua, 2),
        .fields = fields,
        .sampling_key = lua_tostring(lua, 4),
    };
    int end = (int)lua_objlen(lua, 3);
    for (int at = 1; at < end && line.field_count < LOG_FIELD_LIMIT; at += 3) {
        for (int i = 0; i < 3; i++)
            lua_rawgeti(lua, 3, at + i);
        fields[line.field_count++] = (struct log_field){
            .name = luaL_checkstring(lua, -3),
            .kind = (unsigned)luaL_checkoption(lua, -2, NULL, KINDS),
            .text = vm_check_slice(lua, -1),
        };
        lua_pop(lua, 3); /* the table keeps the strings alive */
    }
    log_write(&line);
    return 0;
}

void bindings_open(lua_State *lua) {
    static const luaL_Reg FUNCTIONS[] = {
        {"builder", builder_new},
        {"clear_stack", core_clear_stack},
        {"collect", core_collect},
        {"count", core_count},
        {"declarations", core_declarations},
        {"embedded_paths", core_embedded_paths},
        {"enforce", core_enforce},
        {"instrument", core_instrument},
        {"is_utf8", core_is_utf8},
        {"log", core_log},
        {"log_enabled", core_log_enabled},
        {"message_handler", core_message_handler},
        {"nearest", core_nearest},
        {"required_modules", core_required_modules},
        {"shipped_script", core_shipped_script},
        {"use_encoder_input", core_use_encoder_input},
        {0},
    };
    lua_getfield(lua, LUA_REGISTRYINDEX, "_LOADED");
    luaL_newlib(lua, FUNCTIONS);
    bytes_register(lua);
    crypto_register(lua);
    mqtt_register(lua);
    lua_pushlightuserdata(lua, vm_of(lua));
    lua_setfield(lua, -2, "vm");
    lua_pushlightuserdata(lua, NULL);
    lua_setfield(lua, -2, "null");
    lua_setfield(lua, -2, "moongate.core");
    lua_pop(lua, 1);
}
