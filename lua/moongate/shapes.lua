-- Builds the value on the tape. A shape that keeps coming (core/wire/shape.h) gets a function made
-- for it, which is one table constructor and compiles to a few stores. Any other goes through C.
local core = require "moongate.core"
local ffi = require "ffi"
local native = require "moongate.native"
local new_table = require "table.new"
local values = require "moongate.values"

local C, Array = native.C, values.Array
local results = C.vm_results(native.vm)

local SIGHTINGS_FOR_BUILDER = 32
local SIGHTINGS_LIMIT = 256 -- shapes being counted
local BUILDER_LIMIT = 64 -- each is a branch in the compiled code of its callers
local RUN_LIMIT = 40 -- arrays of numbers in one shape, since each takes a local
local REFUSALS_FOR_RESET = 2 ^ 16 -- traffic has moved on to other shapes
local KEY = 0x80

---@param index integer
---@return moongate.Bin|moongate.Ext|ffi.cdata*
local function leaf(index)
  local item = results.items[index]
  if item.kind == C.TAPE_INT then
    return item.i64
  elseif item.kind == C.TAPE_UINT then
    return item.u64
  end
  local bytes = ffi.string(item.bytes, item.size)
  return item.kind == C.TAPE_BIN and values.bin(bytes) or values.ext(item.ext_type, bytes)
end

---@param items any The tape.
---@param at integer
---@return number[]
local function numbers(items, at)
  local size = items[at].size
  local array, first = new_table(size, 0), items + at
  for i = 1, size do
    array[i] = first[i].number
  end
  return setmetatable(array, Array)
end

local build_any = core.builder(Array, values.Map, leaf)

local BUILDER = [[
local text, numbers, leaf, mark, Array, null = ...
return function(items) local skipped0 = 0 %s return %s end]]
local RUN = "local skipped%d = skipped%d + items[%s].size"
local EXPRESSIONS = {
  [C.TAPE_NUMBER] = "items[@].number",
  [C.TAPE_BOOL] = "items[@].truth",
  [C.TAPE_STR] = "text(items[@].bytes, items[@].size)",
  [C.TAPE_NIL] = "null",
  [C.TAPE_NUMBERS] = "numbers(items, @)",
}

--- The source of a builder, or nil if the shape is not worth one.
---@param shape string
---@return string?
local function write_builder(shape)
  local at, index, runs = 1, 0, {}

  local function take(count)
    at = at + count
    return shape:sub(at - count, at - 1)
  end

  local function expression()
    -- An item's place is its index in the shape plus the sizes of the runs before it.
    local kind, place = take(1):byte(), ("%d + skipped%d"):format(index, #runs)
    index = index + 1
    if kind == C.TAPE_NUMBERS then
      runs[#runs + 1] = RUN:format(#runs + 1, #runs, place)
    elseif kind == C.TAPE_ARRAY or kind == C.TAPE_MAP then
      local parts = {}
      for i = 1, take(1):byte() do
        local key = ""
        if kind == C.TAPE_MAP then
          key = ("[%q] = "):format(take(take(1):byte() - KEY))
          index = index + 1
        end
        parts[i] = key .. expression()
      end
      local constructor = "{" .. table.concat(parts, ", ") .. "}"
      return kind == C.TAPE_MAP and constructor or "mark(" .. constructor .. ", Array)"
    end
    return ((EXPRESSIONS[kind] or "(leaf(@))"):gsub("@", place))
  end

  local value = expression()
  if #runs <= RUN_LIMIT then
    return BUILDER:format(table.concat(runs, " "), value == "null" and "nil" or value)
  end
end

---@type table<string, fun(items: any): any>
local builders = {}
---@type table<string, integer>
local sightings = {}
local builder_count, sighting_count, refusals = 0, 0, 0

local shapes = {}

--- Drops all builders and all compiled code, which would keep them and old scripts alive.
function shapes.reset()
  builders, sightings = {}, {}
  builder_count, sighting_count, refusals = 0, 0, 0
  jit.flush()
end

---@param shape string
local function add_builder(shape)
  local source = write_builder(shape)
  -- A deep shape can need more registers than a Lua function has.
  local chunk = source and load(source, "=moongate/shape")
  builders[shape] = chunk and chunk(ffi.string, numbers, leaf, setmetatable, Array, values.null)
    or build_any
  builder_count = builder_count + 1
end

---@param shape string
local function note_sighting(shape)
  local count = (sightings[shape] or 0) + 1
  if count == 1 then
    if sighting_count == SIGHTINGS_LIMIT then
      sightings, sighting_count = {}, 0
    end
    sighting_count = sighting_count + 1
  end
  sightings[shape] = count
  if count < SIGHTINGS_FOR_BUILDER then
    return
  elseif builder_count < BUILDER_LIMIT then
    add_builder(shape)
  elseif refusals < REFUSALS_FOR_RESET then
    refusals = refusals + 1
  else
    shapes.reset()
  end
end

--- The value that `vm_unpack` last read.
---@return any
function shapes.build()
  if results.shape_size == 0 then
    return (build_any())
  end
  local shape = ffi.string(results.shape, results.shape_size)
  local builder = builders[shape]
  if builder then
    return (builder(results.items))
  end
  note_sighting(shape)
  return (build_any())
end

return shapes
