/* Lua source, and the parsers that are written in Lua. */
#include <luajit.h>

#include "fuzz.h"
#include "vm/instrument.h"
#include "vm/lexer.h"
#include "vm/vm.h"

FUZZ(lexer) {
    struct lexer lexer = lexer_start(input);
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        CHECK(token.text.size && lexer.at <= lexer.end);
    CHECK(lexer_find_key(input, "stop", 1) <= lexer.line);
    CHECK(lexer_find_item(input, "frame", 1, 2, "stop") <= lexer.line);
}

static struct { size_t steps, step_limit, refuels; } script;

static int refuel(lua_State *lua) {
    script.steps = 0;
    if (++script.refuels > 20)
        return luaL_error(lua, "stopped");
    lua_pushinteger(lua, 0);
    return 1;
}

static void on_step(lua_State *lua, lua_Debug *unused) {
    (void)unused;
    CHECK(++script.steps < script.step_limit);
    if (lua_gc(lua, LUA_GCCOUNT, 0) > 1024)
        luaL_error(lua, "too large");
}

static bool compiles(lua_State *lua, struct slice source) {
    return !luaL_loadbufferx(lua, (const char *)source.bytes, source.size, "=fuzz", "t");
}

/* What compiled still does, and cannot loop without burning fuel. It runs with no globals. */
FUZZ(instrument) {
    lua_State *lua = luaL_newstate();
    struct buffer **out = fuzz_buffer();
    if (compiles(lua, input)) {
        instrument(out, input, false);
        if (compiles(lua, buffer_slice(*out))) {
            script.steps = script.refuels = 0;
            script.step_limit = 100 + 50 * input.size;
            lua_pushcfunction(lua, refuel);
            luaL_loadstring(lua, "return (...)");
            lua_call(lua, 2, 1);
            lua_sethook(lua, on_step, LUA_MASKCOUNT, 1);
            lua_pcall(lua, 0, 0, 0);
        } else {
            CHECK(strstr(lua_tostring(lua, -1), "syntax levels")); /* we add a few */
        }
        buffer_clear(*out);
        instrument(out, input, true);
        CHECK(compiles(lua, buffer_slice(*out)) || strstr(lua_tostring(lua, -1), "syntax levels"));
    }
    lua_close(lua);
}

/* `source` returns the function that takes each input. One state serves all the runs. */
static void run_lua(const char *source, lua_Hook on_line, struct slice input) {
    static struct vm *vm;
    struct error error;
    if (!vm) {
        vm = vm_new();
        CHECK(!luaL_dostring(vm->lua, source));
        if (on_line) {
            luaJIT_setmode(vm->lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF);
            lua_sethook(vm->lua, on_line, LUA_MASKLINE, 0);
        }
    }
    lua_pushvalue(vm->lua, -1);
    vm_push_slice(vm->lua, input);
    if (!vm_call(vm, 1, 0, &error))
        fuzz_fail(__FILE__, __LINE__, error.text);
    vm_rest(vm);
}

/* Often enough for the shape to get a builder, which must agree with the one in C. The order of a
 * map's keys is free, so the sizes are compared. */
FUZZ(values) {
    run_lua("local msgpack = require('moongate.runtime.codec').msgpack\n"
            "return function(bytes)\n"
            "  local ok, value = pcall(msgpack.decode, bytes)\n"
            "  if not ok then return assert(value.code == 'bad_body', value) end\n"
            "  local size = #msgpack.encode(value)\n"
            "  for _ = 1, 33 do value = msgpack.decode(bytes) end\n"
            "  local again = msgpack.encode(value)\n"
            "  assert(#again == size and #msgpack.encode(msgpack.decode(again)) == size)\n"
            "end",
            NULL, input);
}

/* libFuzzer cannot see into Lua, but it follows the counters in this section. */
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t line_counts[512];

static void count_line(lua_State *lua, lua_Debug *place) {
    (void)lua;
    line_counts[(size_t)place->currentline % sizeof line_counts]++;
}

/* A bad file gets a cause in words, with its line, and never one of Lua's own errors. */
FUZZ(replay) {
    run_lua("local capture = require 'moongate.test.capture'\n"
            "return function(text)\n"
            "  local steps, cause, line = capture.read(text)\n"
            "  assert(steps or line and not cause:find('attempt to')\n"
            "    and not cause:find('bad argument'), cause)\n"
            "end",
            count_line, input);
}
