#include "script/load.h"

#include "config/tls.h"
#include "protocol/protocol.h"
#include "script/rules.h"

enum { SURVEY_RESULTS = 10 };

void load_limit_for_handlers(struct script *script) {
    const struct gateway_config *gateway = &script->config->gateway;
    guard_limit(&script->vm->guard, gateway->handler_cpu, gateway->stuck_cpu,
                gateway->worker_memory);
}

/* Pushes a `moongate.Listener`. */
static void push_listener(lua_State *lua, size_t index, const struct listener_config *listener,
                          const char *named_at) {
    lua_newtable(lua);
    lua_pushinteger(lua, protocol_key(index, listener->script_number));
    lua_setfield(lua, -2, "key");
    lua_pushinteger(lua, listener->script_number);
    lua_setfield(lua, -2, "script_number");
    lua_pushstring(lua, listener->script.name);
    lua_setfield(lua, -2, "script_name");
    vm_push_slice(lua, listener->script.settings);
    lua_setfield(lua, -2, "script_settings");
    lua_pushboolean(lua, listener->scripts.count > 0);
    lua_setfield(lua, -2, "is_shared");
    lua_pushinteger(lua, (lua_Integer)scripts_count(listener));
    lua_setfield(lua, -2, "script_count");
    lua_pushstring(lua, listener->block.name);
    lua_setfield(lua, -2, "name");
    lua_pushstring(lua, listener->script.path ? listener->script.path : "");
    lua_setfield(lua, -2, "path");
    lua_pushstring(lua, named_at);
    lua_setfield(lua, -2, "named_at");
    lua_pushboolean(lua, listener_keeps_messages(listener));
    lua_setfield(lua, -2, "keeps_messages");
    lua_pushboolean(lua, listener->transport == TRANSPORT_WEBSOCKET);
    lua_setfield(lua, -2, "upgrades");
    lua_pushstring(lua, TRANSPORT_NAMES[listener->transport]);
    lua_setfield(lua, -2, "transport");
    lua_pushnumber(lua, listener->keep_frames);
    lua_setfield(lua, -2, "keep_frames");
    lua_pushnumber(lua, (lua_Number)listener->max_decoded);
    lua_setfield(lua, -2, "max_decoded");
    vm_push_slice(lua, listener->settings);
    lua_setfield(lua, -2, "settings");
    vm_push_slice(lua, listener->sources);
    lua_setfield(lua, -2, "sources");
    lua_pushboolean(lua, listener->allow_io);
    lua_setfield(lua, -2, "allow_io");
    lua_pushboolean(lua, listener->allow_os);
    lua_setfield(lua, -2, "allow_os");
    lua_pushboolean(lua, listener->allow_ffi);
    lua_setfield(lua, -2, "allow_ffi");
}

/* Calls the function `name` of `moongate.deploy` for one script of the listener at `index`. */
static bool load_script(struct script *script, const struct config *config, size_t index,
                        const struct listener_config *listener, const char *name, int results,
                        struct error *error) {
    uint32_t cpu = config->gateway.handler_cpu;
    lua_State *lua = script->vm->lua;
    guard_limit(&script->vm->guard, cpu > VM_LOAD_CPU_MS ? cpu : VM_LOAD_CPU_MS,
                config->gateway.stuck_cpu, config->gateway.worker_memory);
    struct error named_at = {0};
    if (config_has_listener(config, index))
        config_blame(config, index, listener->scripts.count ? "scripts" : "script", &named_at);

    vm_push(script->vm, "runtime.deploy", name);
    push_listener(lua, index, listener, named_at.text);
    bool loaded = vm_call(script->vm, 1, results, error);
    if (script->vm->renewed)
        error_set(error, "%s:1: %s", listener->script.path, error->text);

    load_limit_for_handlers(script);
    vm_rest(script->vm);
    return loaded;
}

bool load_listener(struct script *script, const struct config *config, size_t index,
                   const char *name, struct error *error) {
    const struct listener_config *listener = &config->listeners[index];
    if (listener->block.state == BLOCK_GONE)
        return load_script(script, config, index, listener, "prepare_gone", 0, error);
    bool is_active = listener->block.state == BLOCK_ACTIVE;
    for (size_t i = 0; is_active && i < scripts_count(listener); i++)
        if (!load_script(script, config, index, scripts_at(listener, i), name, 0, error))
            return false;
    for (unsigned number = 0; number < NO_SCRIPT; number++) {
        const struct listener_config *it = listener_variant(listener, (uint8_t)number);
        bool is_removed = it->script_number == number && (it->is_removed || !is_active);
        if (is_removed && !load_script(script, config, index, it, "prepare_removed", 0, error))
            return false;
    }
    return true;
}

/* Takes the results of `deploy.survey`: sources, login types, defaults, where those stand, what
 * makes it a vendor protocol, its summary, its kind of protocol, and three options. */
static bool take_survey(struct listener_config *listener, lua_State *lua, struct error *error) {
    enum {
        SOURCES = 1,
        LOGIN_TYPES,
        DEFAULTS,
        PLACE,
        VENDOR,
        SUMMARY,
        KIND,
        CIPHERS,
        LENIENT,
        OPEN
    };
    struct slice sources = vm_check_slice(lua, SOURCES), summary = vm_check_slice(lua, SUMMARY);
    listener->sources = slice_of(memory_copy(sources.bytes, sources.size), sources.size);
    listener->summary = slice_of(memory_copy(summary.bytes, summary.size), summary.size);
    const char *ciphers = lua_tostring(lua, CIPHERS);
    if (!config_propose(listener, lua, DEFAULTS, error) ||
        (ciphers && !tls_add_ciphers(&listener->tls, ciphers, error)))
        return error_set(error, "%s: gw.protocol: %s", lua_tostring(lua, PLACE), error->text);
    size_t count = lua_objlen(lua, LOGIN_TYPES);
    listener->needs_login = count > 0;
    if (lua_istable(lua, VENDOR)) {
        count = 0; /* A vendor's types mean nothing to a reactor. */
        if (!(listener->framing = rules_read(lua, VENDOR, listener->max_frame, error)))
            return false;
    }
    if (count > CONFIG_LOGIN_TYPE_LIMIT)
        return error_set(error, "%s: gw.protocol: more than %d login types",
                         lua_tostring(lua, PLACE), CONFIG_LOGIN_TYPE_LIMIT);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(lua, LOGIN_TYPES, (int)i + 1);
        listener->login_types[listener->login_type_count++] = (uint16_t)lua_tointeger(lua, -1);
    }
    listener->lenient_utf8 = lua_toboolean(lua, LENIENT);
    listener->identity_only = lua_toboolean(lua, OPEN);
    const struct protocol *protocol = listener->protocol =
        protocol_named(luaL_checkstring(lua, KIND));
    listener->max_message = listener->max_frame + protocol->header_size;
    if (protocol->is_stream && listener_has_datagrams(listener))
        return error_set(error, "%s: gw.protocol: %s needs a stream, not transport = \"udp\"",
                         lua_tostring(lua, PLACE), protocol->title);
    return protocol->ping || !listener->ping_interval ||
           listener->transport == TRANSPORT_WEBSOCKET ||
           error_set(error, "%s: gw.protocol: %s has no ping for \"ping_interval\"; use conn:every",
                     lua_tostring(lua, PLACE), protocol->title);
}

struct survey {
    struct listener_config *listener;
    struct error *error;
    bool is_sound;
};

static int take_survey_in_lua(lua_State *lua) {
    struct survey *survey = lua_touserdata(lua, lua_upvalueindex(1));
    survey->is_sound = take_survey(survey->listener, lua, survey->error);
    return 0;
}

/* The results are tables that the script could reach, so reading them may raise. */
static bool take_survey_protected(struct vm *vm, struct listener_config *listener,
                                  struct error *error) {
    struct survey survey = {listener, error};
    lua_pushlightuserdata(vm->lua, &survey);
    lua_pushcclosure(vm->lua, take_survey_in_lua, 1);
    lua_insert(vm->lua, -1 - SURVEY_RESULTS);
    if (!vm_call(vm, SURVEY_RESULTS, 0, error))
        return error_set(error, "%s:1: %s", listener->script.path, error->text);
    return survey.is_sound;
}

bool load_survey(struct script *script, struct config *config, size_t index, struct error *error) {
    struct listener_config *listener = &config->listeners[index];
    scripts_make_variants(listener);
    if (listener->variants) /* A connection has this until its script is chosen. */
        listener->protocol = protocol_named("vendor");
    int top = lua_gettop(script->vm->lua);
    for (size_t i = 0; i < scripts_count(listener); i++) {
        struct listener_config *it = listener->variants ? &listener->variants[i] : listener;
        if (!load_script(script, config, index, it, "survey", SURVEY_RESULTS, error) ||
            !take_survey_protected(script->vm, it, error))
            return false;
        lua_settop(script->vm->lua, top);
    }
    return true;
}
