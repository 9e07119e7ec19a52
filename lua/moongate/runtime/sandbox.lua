-- The sandbox runs a user's Lua so that it can be stopped, cannot block or end the process, and
-- sets no globals.
local c_api = require "moongate.runtime.c_api"
local core = require "moongate.core"
local digits = require "moongate.runtime.digits"
local errors = require "moongate.runtime.errors"
local load_hints = require "moongate.runtime.load_hints"
local values = require "moongate.api.values"
local workarounds = require "moongate.luajit.workarounds"

local C, vm = c_api.C, c_api.vm

-- A handler that reads a few dozen fields is one long trace. With the default limits, above all on
-- constants, LuaJIT gives up on it. Longer traces also need more room for machine code, and
-- `r:bits` calls itself once a field.
jit.opt.start("maxirconst=2000", "maxrecord=16000", "maxsnap=2000", "maxmcode=8192",
  "callunroll=16")

-- The loop over jobs must be compiled before any side exit is, which takes 56 jobs. Otherwise a
-- side trace runs on from job to job until it is too long, and its exit is interpreted for good.
jit.opt.start("hotexit=100")

--- The limits are checked after this many loop turns and calls.
local FUEL = 200

local sandbox = {
  --- The scheduler's coroutines, which scripts must not get hold of.
  ---@type table<thread, true>
  reserved = setmetatable({}, { __mode = "k" }),
}

getmetatable("").__metatable = "string"

values.merge(string, digits.methods)

--- One call could otherwise take gigabytes before any limit is checked.
local rep = string.rep
rawset(string, "rep", function(text, count, separator)
  local size = (#tostring(text) + #tostring(separator or "")) * (tonumber(count) or 0)
  if size > C.vm_memory_limit(vm) then
    error("string.rep: the result would be larger than worker_memory", 2)
  end
  return rep(text, size == 0 and tonumber(count) and 0 or count, separator)
end)

local function refuel()
  if C.vm_alarmed(vm) then
    core.enforce()
  end
  return FUEL
end

local shared_fuel = 0

local function burn_fuel()
  shared_fuel = shared_fuel - 1
  if shared_fuel < 0 then
    shared_fuel = refuel()
  end
end

--- Gives a job a full counter, so that most jobs never run out. Each place at which compiled code
--- does run out gets a trace of its own for the whole rest of the job.
function sandbox.fill_fuel()
  shared_fuel = C.vm_alarmed(vm) and 0 or FUEL
end

-- Code instrumented by call uses these. A metatable keeps them out of scripts' copies of `string`.
setmetatable(string, { __index = { ["burn fuel"] = burn_fuel, ["exact digits"] = digits.exact } })

--- Makes all chunks burn one counter. With one each, recursion through many chunks could overflow
--- the C stack before any of them ran out.
---@param main function
---@return function
local function share_fuel(main)
  for i = 1, 3 do
    if debug.getupvalue(main, i) == "__fuel" then
      debug.upvaluejoin(main, i, burn_fuel, 1)
    end
  end
  return main
end

---@param source string
---@param name string
---@param environment table
---@return function? chunk
---@return string? error
function sandbox.compile(source, name, environment)
  -- The source is first loaded unchanged, so that a syntax error quotes the user's words.
  local chunk, err = load(source, name, "t")
  if not chunk then
    return nil, err
  end
  local uses_our_names = source:find("__fuel", 1, true) or source:find("__refuel", 1, true)
    or source:find("__exact", 1, true)
  chunk = not uses_our_names and load(core.instrument(source), name, "t", environment) or nil
  if chunk then
    return share_fuel(chunk(refuel, digits.exact))
  end
  -- This form needs no upvalues, but is slower until it is compiled.
  return load(core.instrument(source, true), name, "t", environment)
end

---@param path string
---@param source string
---@param environment table
---@return function
function sandbox.compile_file(path, source, environment)
  if source:find("^\255\254") or source:find("^\254\255") then
    error(path .. ":1: the file is saved as UTF-16; save it as UTF-8", 0)
  end
  errors.note_path(path)
  local chunk, err = sandbox.compile(source, "@" .. path, environment)
  return chunk or error(load_hints.add(errors.located(err, path .. ":1"), source), 0)
end

---@param path string
---@return string? text
---@return string? error
function sandbox.read(path)
  local file, err = io.open(path, "rb")
  if not file then
    return nil, err
  end
  local text, read_error = file:read("*a")
  file:close()
  return text, read_error and path .. ": " .. read_error
end

--- Calls a file's top level. An error comes out as text that starts with a file and line.
---@param chunk function
---@param path string
---@param source string? It lets the error give better advice.
---@return any
function sandbox.run(chunk, path, source)
  local thread = coroutine.create(chunk)
  sandbox.reserved[thread] = true
  local ok, result = coroutine.resume(thread)
  if ok and C.vm_stopped(vm) then
    ok, result = pcall(core.enforce)
  end
  if not ok then
    local message = errors.located(result, errors.place(thread) or path .. ":1")
    error(load_hints.add(message, source or ""), 0)
  end
  return result
end

--- LuaJIT's `table.move` and `table.foreach` are loops that burn no fuel, so they could not be
--- stopped. Scripts get this `move`, and no `foreach`.
local MOVE = [[
return function(from, first, last, at, to)
  to = to or from
  local forwards = at > last or at <= first or to ~= from
  for i = forwards and 0 or last - first, forwards and last - first or 0, forwards and 1 or -1 do
    to[at + i] = from[first + i]
  end
  return to
end]]
local move = assert(sandbox.compile(MOVE, "=moongate/table.move", {}))()

--- LuaJIT's `table.sort` is never compiled, and calls the comparison from C. Scripts get this Shell
--- sort, which is up to three times as fast. It only swaps, so an error in between loses no item.
local SORT = [[
local library_sort, floor, type = ...
local function is_less(a, b) return a < b end
return function(list, less)
  if type(list) ~= "table" or less ~= nil and type(less) ~= "function" then
    return library_sort(list, less) -- for its error
  end
  less = less or is_less
  local size = #list
  local gap = size
  repeat
    gap = gap > 12 and floor(gap / 4.5) * 2 + 1 or gap > 5 and gap < size and 4 or 1
    for i = gap + 1, size do
      local item, at = list[i], i
      while at > gap and less(item, list[at - gap]) do
        list[at], list[at - gap], at = list[at - gap], item, at - gap
      end
    end
  until gap == 1
end]]
local sort = assert(sandbox.compile(SORT, "=moongate/table.sort", {}))(table.sort, math.floor, type)

---@param library table
---@param names string
---@return table
local function pick(library, names)
  local picked = {}
  for name in names:gmatch("%S+") do
    picked[name] = library[name]
  end
  return picked
end

---@return thread?
local function own_coroutine()
  local thread = coroutine.running()
  return not sandbox.reserved[thread] and thread or nil
end

local function own_yield(...)
  if not own_coroutine() then
    error("coroutine.yield needs a coroutine of the script's own; to wait, use gw.sleep", 2)
  end
  return coroutine.yield(...)
end

--- A chain of coroutines nests on the C stack, and may do so without burning any fuel.
---@param thread thread
local function own_resume(thread, ...)
  refuel()
  return coroutine.resume(thread, ...)
end

---@param ok boolean
local function results_or_raise(ok, ...)
  if not ok then
    error((...), 0)
  end
  return ...
end

--- LuaJIT's `wrap` prefixes the error at each level, which is quadratic in a deep chain.
---@param body function
---@return function
local function own_wrap(body)
  local thread = coroutine.create(body)
  return function(...)
    return results_or_raise(own_resume(thread, ...))
  end
end

local function refuse_global(_, name)
  error(('cannot set the global "%s": declare it local'):format(tostring(name)), 2)
end

--- A new environment, and the table behind it to add globals to.
---@return table environment
---@return table globals
function sandbox.environment()
  local globals = pick(_G, [[
    _VERSION assert error getmetatable ipairs next pairs pcall rawequal rawget rawset select
    setmetatable tonumber type unpack]])
  -- A script gets copies, so that its changes reach neither the runtime nor the next reload.
  for _, library in ipairs { "bit", "math", "string", "table" } do
    globals[library] = values.merge({}, _G[library])
  end
  local environment = setmetatable({}, { __index = globals, __newindex = refuse_global })
  globals._G = environment
  digits.install(globals)
  globals.table.move, globals.table.sort, globals.table.foreach = move, sort, nil
  globals.tostring, globals.xpcall = values.text, workarounds.xpcall
  globals.os = pick(os, "clock date difftime getenv time")
  globals.debug = pick(debug, "traceback")
  globals.coroutine = pick(coroutine, "create status")
  globals.coroutine.resume, globals.coroutine.wrap = own_resume, own_wrap
  globals.coroutine.running, globals.coroutine.yield = own_coroutine, own_yield

  function globals.collectgarbage(option)
    if option ~= nil and option ~= "collect" and option ~= "count" then
      error('collectgarbage takes "collect" or "count"', 2)
    end
    return collectgarbage(option or "collect")
  end

  function globals.load(source, name, _, own_environment)
    if type(source) ~= "string" then
      error("load takes a string", 2)
    end
    return sandbox.compile(source, name or source, own_environment or environment)
  end
  globals.loadstring = globals.load
  return environment, globals
end

return sandbox
