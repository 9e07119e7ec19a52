-- The part of `moongate replay --profile` that runs in the script's own Lua state. It counts
-- samples by line, and notes where the compiler gives up.
local digits = require "moongate.runtime.digits"
local profiler = require "jit.profile"
local util = require "jit.util"
local vmdef = require "jit.vmdef"

local attach = rawget(jit, "attach")
local find, gsub, match = digits.originals.find, digits.originals.gsub, digits.originals.match

--- Time in these modules counts for the line that called them. The others send, store and wait,
--- which the test kit only plays, at a cost of its own.
local HELPERS = { "bytes/", "api/library", "api/values", "runtime/codec", "runtime/shapes", "shape",
  "runtime/digits", "runtime/sandbox", "luajit/", "table." }

--- LuaJIT's names for the instructions that it cannot compile.
local INSTRUCTIONS = { FNEW = "closure", UCLO = "captured", VARG = "varargs" }

---@class (private) moongate.test.ProfiledLine
---@field file string
---@field line integer
---@field samples table<string, integer> By LuaJIT's letter for what it was doing.
---@field obstacle string? A key of the advice in profile.lua.
---@field detail string?

local sampler = {}

---@type table<string, moongate.test.ProfiledLine>
local lines = {}

--- The function and the instruction that the compiler has read last.
local recorded, recorded_at

---@param source string?
---@return boolean
local function is_script(source)
  return source ~= nil and source:sub(1, 1) == "@"
end

---@param source string
---@return boolean
local function is_helper(source)
  for _, name in ipairs(HELPERS) do
    if find(source, "=moongate/" .. name, 1, true) then
      return true
    end
  end
  return source == "=[C]"
end

---@param info { source: string, currentline: integer }
---@return moongate.test.ProfiledLine
local function line_of(info)
  local key = info.source .. ":" .. info.currentline
  lines[key] = lines[key] or { file = info.source:sub(2), line = info.currentline, samples = {} }
  return lines[key]
end

---@param thread thread
---@param count integer
---@param activity string
local function on_sample(thread, count, activity)
  for level = 0, math.huge do
    local frame = debug.getinfo(thread, level, "Sl")
    if frame and is_script(frame.source) and activity ~= "J" then
      local samples = line_of(frame).samples
      samples[activity] = (samples[activity] or 0) + count
      return
    elseif not (frame and is_helper(frame.source)) then
      return
    end
  end
end

local function on_record(_, fn, at)
  -- A library function has no source, and a wrapper of one counts as part of it.
  local source = at >= 0 and util.funcinfo(fn).source
  if source and source ~= "=moongate/runtime/digits.lua" then
    recorded, recorded_at = fn, at
  end
end

--- Most reasons to give up a trace pass, since the compiler tries again from another place.
---@param code any
---@return string? obstacle
---@return string? detail
local function read_abort(code)
  local reason = vmdef.traceerr[code] or ""
  if find(reason, "^NYI: bytecode") then
    local at = 6 * bit.band(util.funcbc(recorded, recorded_at) or 0, 0xff)
    local name = match(vmdef.bcnames:sub(at + 1, at + 6), "%S+")
    return INSTRUCTIONS[name] or "other", "instruction " .. name
  elseif find(reason, "too long") or find(reason, "too many") or find(reason, "too deep") then
    return "size"
  elseif find(reason, "^NYI") and not find(reason, "lower frame") then
    return "other", (gsub(gsub(reason, "^NYI: ", ""), " %%.", ""))
  end
end

local function on_trace(what, number, fn, _, code)
  local place = recorded and util.funcinfo(recorded, recorded_at)
  if not (place and is_script(place.source)) then
    return
  end
  local obstacle, detail
  if what == "abort" then
    obstacle, detail = read_abort(code)
  elseif what == "stop" and util.traceinfo(number).linktype == "stitch" then
    obstacle, detail = "library", vmdef.ffnames[util.funcinfo(fn).ffid]
  end
  if obstacle and (detail or obstacle ~= "library") then
    local line = line_of(place)
    line.obstacle, line.detail = obstacle, detail
  end
end

function sampler.start()
  attach(on_record, "record")
  attach(on_trace, "trace")
  profiler.start("l", on_sample)
end

---@return moongate.test.ProfiledLine[]
function sampler.stop()
  profiler.stop()
  attach(on_record)
  attach(on_trace)
  local list = {}
  for _, line in pairs(lines) do
    list[#list + 1] = line
  end
  return list
end

return sampler
