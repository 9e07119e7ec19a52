local check = require "spec.support.check"
local modules = require "moongate.runtime.modules"

-- Loads `text` as a script, with the given modules beside it.
local function run(text, files)
  local sources = { [""] = { path = "main.lua", text = text } }
  for name, source in pairs(files or {}) do
    sources[name] = { path = name .. ".lua", text = source }
  end
  return modules.load("main.lua", sources, {}, {})
end

describe("the sandbox", function()
  it("lets LuaJIT compile a loop over pairs", function()
    local sum = run [[return function(t)
      local sum = 0
      for _, n in pairs(t) do sum = sum + n end
      return sum
    end]]
    local numbers, kinds = {}, {}
    for i = 1, 1e5 do
      numbers[i] = i
    end
    local function note(event, trace)
      kinds[event == "stop" and require("jit.util").traceinfo(trace).linktype] = true
    end
    jit.flush()
    jit.attach(note, "trace")
    local result = sum(numbers)
    jit.attach(note)
    assert.equal(5000050000, result)
    assert.is_true(kinds.loop)
  end)

  it("has nothing that blocks, ends the process or leaves the limits", function()
    for name in ([[dofile loadfile getfenv setfenv newproxy jit ffi module os.exit os.execute
        os.remove os.rename os.setlocale debug.sethook debug.getinfo package.loadlib table.foreach
      ]]):gmatch("%S+") do
      assert.is_true(run("return " .. name .. " == nil"), name)
    end
    for _, name in ipairs { "jit", "string.buffer", "moongate.core" } do
      local source = ("require %q"):format(name)
      check.raises(('main.lua:1: module "%s" not found'):format(name), run, source)
    end
    check.raises("needs allow_ffi", run, 'require "ffi"')
    check.raises("main.lua:1: io needs allow_io", run, 'require("io").open("x")')
    check.raises("main.lua:1: io needs allow_io", run, 'io.stdout:write("x")')
    assert.is_true(run "return require 'debug' == debug")
    assert.is_true(run "return require 'os' == os and require 'coroutine' == coroutine")
  end)

  it("refuses to set a global, by file and line", function()
    check.raises('main.lua:2: cannot set the global "count"', run, "\ncount = 1")
    check.raises('main.lua:1: cannot set the global "f"', run, "function f() end")
    check.raises('cannot set the global "type"', run, "_G.type = 1")
    check.raises('cannot set the global "x"', run, "load('x = 1')()")
    check.raises('m.lua:1: cannot set the global "x"', run, "require 'm'", { m = "x = 1" })
  end)

  it("has a tostring that keeps every digit", function()
    assert.equal("359769031878322", run "return tostring(359769031878322)")
  end)

  it("loads text, in a given environment, and no bytecode", function()
    assert.equal(5, run "return load('return x', 'x', 't', { x = 5 })()")
    assert.is_true(run "return load(string.dump(function() end)) == nil")
    check.raises("load takes a string", run, "load(function() end)")
  end)

  it("lets a script use only its own coroutines", function()
    assert.equal(2, run "return coroutine.wrap(function(n) coroutine.yield(n + 1) end)(1)")
    assert.is_true(run "return coroutine.running() == nil")
    check.raises("main.lua:1: coroutine.yield needs", run, "coroutine.yield()")
  end)

  it("does not let the collector be stopped", function()
    assert.is_number(run "return collectgarbage('count')")
    check.raises('collectgarbage takes "collect" or "count"', run, "collectgarbage('stop')")
  end)

  it("reports faults in the script's own words, with file and line", function()
    check.raises("main.lua:2: unexpected symbol near '='", run, "do\n= end")
    check.raises("main.lua:1: '<eof>' expected near 'end'", run, "end, function()")
    check.raises("main.lua:2: plain", run, "\nerror('plain', 0)")
    check.raises("main.lua:1: the file is saved as UTF-16", run, "\xff\xfer\0")
  end)

  it("keeps a long path whole", function()
    local path = ("folder/"):rep(20) .. "main.lua"
    local sources = { [""] = { path = path, text = "error('x')" } }
    assert.equal(path .. ":1: x", check.raises("x", modules.load, path, sources, {}, {}))
  end)
end)

describe("require", function()
  it("runs a module once in a load, and anew in the next", function()
    local files = { m = "return { name = ... }" }
    local first = run("assert(require 'm' == require('m')) return require 'm'", files)
    assert.equal("m", first.name)
    assert.not_equal(first, run("return require 'm'", files))
  end)

  it("checks a module that only a handler would load", function()
    for _, name in ipairs { "'m'", '("m")', "[[m]]", "([==[m]==])" } do
      local source = ("return function() require %s end"):format(name)
      check.raises("m.lua:1: unexpected symbol", run, source, { m = "=" })
    end
  end)

  it("lets a library choose among modules for several versions of Lua", function()
    local files = { bits53 = "return 1 & 3", bits = "return 'portable'" }
    for _, source in ipairs {
      "return pcall(require, 'bits53') or require 'bits'",
      "return pcall(function() if true then end return require 'bits53' end) or require 'bits'",
      "if bit then return require 'bits' else return require 'bits53' end",
      "local function f() return _VERSION > 'Lua 5.2' and require 'bits53' or require 'bits' end"
        .. " return f()",
    } do
      assert.equal("portable", run(source, files))
    end
    check.raises("bits53.lua:1:", run, "require 'bits53'", files)
    check.raises("bits53.lua:1:", run, "require 'm'",
      { m = "pcall(function() end) return function() require 'bits53' end", bits53 = files.bits53 })
  end)

  it("takes a module from package.preload", function()
    assert.equal("m", run "package.preload.m = function(name) return name end return require 'm'")
  end)

  it("loads Penlight, which comes with busted", function()
    assert.equal("a-b", run "return require('pl.stringx').split('a b'):concat('-')")
    assert.equal("{1,2}", run "return require('pl.pretty').write({ 1, 2 }, '')")
    for name in ("Date List Set array2d class lexer seq tablex template xml"):gmatch("%S+") do
      assert.is_table(run(("return require 'pl.%s'"):format(name)))
    end
  end)

  it("gives what a module put in package.loaded, or else true", function()
    assert.equal(7, run("return require 'm'", { m = "package.loaded[...] = 7" }))
    assert.is_true(run("return require 'm'", { m = "" }))
  end)

  it("sorts as LuaJIT does", function()
    local sort = run "return table.sort"
    local function is_more(a, b) return a > b end
    math.randomseed(1)
    for size = 0, 300 do
      local ours, theirs, less = {}, {}, size % 2 == 0 and is_more or nil
      for i = 1, size < 300 and size or 20000 do
        ours[i] = size % 3 == 0 and tostring(math.random(size)) or math.random(size * size)
        theirs[i] = ours[i]
      end
      sort(ours, less)
      table.sort(theirs, less)
      assert.equal(table.concat(theirs, " "), table.concat(ours, " "))
    end
  end)

  it("loses no item when a sort fails", function()
    local sort, list = run "return table.sort", { 3, 2, "x", 1 }
    check.raises("attempt to compare", sort, list)
    assert.same({ 2, 3, "x", 1 }, list)
    check.raises("table expected", sort)
    check.raises("function expected", sort, {}, 1)
  end)

  it("names a module that requires itself", function()
    local files = { a = "require 'b'", b = "require 'a'" }
    check.raises('b.lua:1: module "a" requires itself', run, "require 'a'", files)
  end)
end)
