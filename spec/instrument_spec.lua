local check = require "spec.support.check"
local core = require "moongate.core"
local sandbox = require "moongate.runtime.sandbox"
local test = require "moongate.test"

local function compile(source)
  return assert(sandbox.compile(source, "=t", (sandbox.environment())))
end

local SOURCES = {
  ["nothing"] = "",
  ["a last comment"] = "return 1 -- do",
  ["long strings"] = "return [[ do ]], [==[\n function() ]] ]=] repeat ]==], [[]], [=[]]=]",
  ["quoted strings"] = [[return "do \" do", 'do \' do', "\\", "do\]] .. '\n do", "a\\z\n do"',
  ["comments"] = "--[[ do ]] local a = 1 --[=[ \n ]] do ]=] --[ do\n--[=x do\nerror(a - -a .. '')",
  ["a comment in a signature"] = "local function f(a --[[ ) ]], -- )\n b) error(b) end f(1, 'x')",
  ["words that hold keywords"] = "local undo, do_, éfunction = 1, 2, 3 return (undo), éfunction",
  ["numbers"] = "local n = 0 for i = 0x1p0, 3., 1e-0 do n = n + i end return n, 1ULL, .5",
  ["an index that is a long string"] = "local t = { [ [[do]] ] = 1 } return t[ [=[do]=] ]",
  ["a call in brackets after do"] = "local n do (function() n = 1 end)() end return n",
  ["methods"] = "local t = { u = {} } function t.u:f(a) return self == t.u, a end return t.u:f(2)",
  ["goto continue"] = [[
    local n = 0
    for i = 1, 1000 do
      if i % 2 == 0 then goto continue end
      local odd = i
      n = n + odd
      ::continue::
    end
    error(n .. "")]],
  ["a label before until"] = "local n = 0 repeat n = n + 1 goto a ::a:: until n == 500 return n",
  ["a label before else"] = "if ... then goto a local x ::a:: else goto b local y ::b:: end",
  ["labels in a row"] = "local n = 0 ::a::::b:: :: c :: n = n + 1 if n < 500 then goto a end"
    .. " do goto d local x ::d:: ::e:: end return n",
  ["a label that ends the file"] = "goto done local x = 1 ::done::",
  ["until that sees a local"] = "local n = 0 repeat local m = n n = n + 1 until m > 300 return n",
  ["varargs"] = "local function f(...) return select('#', ...), ... end return f(...)",
  ["deep tail calls"] = "local function f(n) if n == 0 then return 0 end return f(n - 1) end"
    .. " return f(1e5)",
  ["an error at level 2"] = "local function f()\nerror('x', 2)\nend\n\nf()",
  ["a byte order mark"] = "\xef\xbb\xbfdo\nerror('x') end",
  ["a shebang"] = "#!/bin/do [[ '\ndo\nerror('x') end",
  ["both of those"] = "\xef\xbb\xbf#! do\r\ndo\nerror('x') end",
  ["only a shebang"] = "#!do",
  ["CRLF"] = "do -- a\r\nlocal s = [[\r\n\r\n]] .. 'a\\\r\nb'\r\nerror(s) end\r\n",
  ["operands of every form"] = "local t = { f = function(...) return ... end, 2 } return"
    .. " -1 .. 2 ^ -t[1] * 3 .. #t .. t.f 'a' .. t.f { 1 }[1] .. (1 .. .5e+1 .. 0x1p-1 .. 0xe-1)"
    .. " .. ('a'):rep(2) .. ..., 1 .. 2 < 1 .. 3, not t and 1 .. 2 or 3 .. 4, { 1 .. 2; 3 .. 4 }",
  ["a bracket after an operand"] = "local n = 1 .. 2\n;(function() n = n .. 3 end)() n = n .. 4"
    .. " (function() n = n .. 5 end)() return n",
  ["a keyword before a bracket"] = "local n = 1; if (n) .. 2 then n = 2; return (n) .. 3 end",
  ["a nil local in a concatenation"] = "local id\nreturn 'a' ..\n id .. 1",
  ["a nil field in a concatenation"] = "local body = {} return body.id .. body.name",
  ["a table in a concatenation"] = "local body = {} return 'a' .. body",
  ["a __concat of its own"] = "local t = setmetatable({}, { __concat = function(a, b)"
    .. " return type(a) .. type(b) end }) return t .. false, nil .. t, 1 .. t, t .. function() end",
  ["CR alone"] = "-- a\rdo\rerror('x') end",
}

describe("an instrumented script keeps its results and line numbers with", function()
  for name, source in pairs(SOURCES) do
    it(name, function()
      local plain = assert(load(source, "=t"))
      local expected = { pcall(plain, 1, nil, 3) }
      check.same(expected, { pcall(compile(source), 1, nil, 3) })
      check.same(expected, { pcall(load(core.instrument(source, true), "=t"), 1, nil, 3) })
    end)
  end
end)

-- Each "@" becomes a further expression.
local FORMS = { "@ .. @", "@..(@)", "@ .. @ .. @", "@ + @", "- @", "not @", "#@", "@ < @", "@ ~= @",
  "@ and @", "@ or @", "(@)", "f(@, @)", "f { @; [@] = @ }", "t[@]", "t:m(@)", "@ --[[ .. ]]\n.. @",
  "(function() local v = @; if @ then return @ end return v end)()" }
local ATOMS = { "1 ", "2.5e-1 ", "0xe ", "'3'", "[[4]]", "n", "t.s", "f 's'", "... ", "nil", "{}" }

local function random_expression(depth)
  if depth == 0 or math.random(5) == 1 then
    return ATOMS[math.random(#ATOMS)]
  end
  return (FORMS[math.random(#FORMS)]:gsub("@", function() return random_expression(depth - 1) end))
end

it("wrapping the operands of .. changes no random expression", function()
  local function outcome(chunk)
    local ok, result = pcall(chunk, 5)
    return ok and (type(result) == "table" and "a table" or tostring(result))
  end
  check.seed()
  local results = 0
  for _ = 1, 1000 do
    local source = "local n, t, f = 7, { s = '8', m = rawequal }, type return "
      .. random_expression(math.random(4))
    local plain = load(source) -- It fails where "..." has landed in a function.
    if plain then
      assert(outcome(plain) == outcome(compile(source)), source)
      results = results + (outcome(plain) and 1 or 0)
    end
  end
  assert.is_true(results > 300)
end)

-- "a1, a2, a3" for ("a", 3, ", ").
local function numbered(prefix, count, separator)
  local items = {}
  for i = 1, count do
    items[i] = prefix .. i
  end
  return table.concat(items, separator)
end

local function with_upvalues(count, body)
  return ("local %s = %s local function f() local sum = %s %s return sum end return (f())"):format(
    numbered("a", count, ", "), numbered("", count, ", "), numbered("a", count, " + "), body)
end

describe("instrumenting leaves room for", function()
  for name, source in pairs {
    ["59 upvalues"] = with_upvalues(59, ""),
    ["60 upvalues"] = with_upvalues(60,
      "for _ = 1, 1000 do sum = sum + (function() return 1 end)() end"),
    ["200 locals"] = ("local %s = 7 do end return a1"):format(numbered("a", 200, ", ")),
    ["200 parameters"] = ("return (function(%s) return a1 end)(7)"):format(
      numbered("a", 200, ", ")),
    ["a loop around 4,000 blocks"] = ("local n = 0 while n == 0 do %s end return n"):format(
      ("do n = n + 1 end "):rep(4000)),
    ["195 nested blocks"] = ("do "):rep(195) .. "return 7" .. (" end"):rep(195),
    ["the wrapper's name"] = "local __exact = 'a' return __exact .. 1",
    ["a chain of 190 operands"] = "local a = 1 return a" .. (" .. a"):rep(190),
    ["the counter's names"] = "local __fuel, __refuel = 'a', 'b' do return __fuel .. __refuel end",
  } do
    it(name, function()
      assert.equal(assert(load(source))(), compile(source)())
    end)
  end
end)

local LOOPS = {
  "while true do end",
  "repeat until false",
  "for _ = 1, math.huge do end",
  "for _ in rawequal, 1, true do end",
  "local t = { 1, a = 2 } while true do for _ in pairs(t) do end end",
  "::again:: goto again",
  "::a:: ::b:: goto a",
  "local function f() return f() end f()",
}

describe("fuel is burnt by", function()
  for _, source in ipairs(LOOPS) do
    it(source, function()
      local calls = 0
      local main = assert(load(core.instrument(source)))(function()
        calls = calls + 1
        return calls < 100 and 200 or error("out of fuel")
      end)
      check.raises("out of fuel", main)
    end)
  end
end)

describe("the limits stop", function()
  local EVALUATE = 0x0100

  local function stopped(limits, source)
    local gateway = test.load("spec/support/evaluate.lua", { gateway = limits })
    local device = gateway:connect()
    return gateway:expect_error("stopped", function()
      device:request(EVALUATE, "\n" .. source)
    end), device
  end

  for _, source in ipairs {
    "while true do pcall(function() while true do end end) end",
    "while true do xpcall(error, function() while true do end end) end",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "table.sort({ 1, 2 }, function() while true do end end)",
    "local t, s = {}, ('x'):rep(1e5) for i = 1, 5e4 do t[i] = i end "
      .. "for _, n in pairs(t) do t[n] = #s:sub(n):upper() end",
    "load('\\nwhile true do end', '=t')()",
    with_upvalues(60, "while true do end"),
    "local __fuel = math.huge while true do end",
    unpack(LOOPS),
  } do
    it(source:sub(-80), function()
      local err = stopped({ handler_cpu = 0.02 }, source)
      assert.matches("^t:2: stopped: .*%(handler_cpu%)$", err)
    end)
  end

  it("endless allocation, and the memory comes back", function()
    local err, device = stopped({ handler_cpu = 60, worker_memory = 2 ^ 24 },
      "local t = {} while true do t = { t } end")
    assert.matches("^t:2: stopped: .*%(worker_memory%)$", err)
    local kilobytes = device:request(EVALUATE, 'collectgarbage() return collectgarbage("count")')
    assert.is_true(kilobytes * 1024 < 2 ^ 22)
  end)
end)
