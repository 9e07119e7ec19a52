-- Builds the value on the tape. Each cached shape gets a generated function of table constructors,
-- which compiles to a few stores. C builds any other value.
local c_api = require "moongate.runtime.c_api"
local core = require "moongate.core"
local ffi = require "ffi"
local fence = require("moongate.luajit.workarounds").fence
local new_table = require "table.new"
local values = require "moongate.api.values"

local C, vm, Array = c_api.C, c_api.vm, values.Array
local results = C.vm_results(vm)

local SHAPE_LIST, FIXSTR, STR8 = C.TAPE_MAP + 1, 0xa0, 0xd9

--- To LuaJIT true and false are two types, so each boolean doubles the traces that a builder needs.
--- A few more would use up those of the whole worker.
local BOOLEAN_LIMIT = 4

--- Code that was compiled before a shape had its builder reaches the builder only by a detour, and
--- inside a `pcall` only through the interpreter. So each of the first shapes drops all such code.
local EARLY_SHAPES = 8

--- A list of up to this many numbers, such as a position, usually keeps its length. A loop would
--- end the trace, so the builder has a constructor for the length that it first saw.
local SHORT_LIST = 16

---@param item any On the tape.
---@return moongate.Bin|moongate.Ext|ffi.cdata*
local function leaf(item)
  if item.kind == C.TAPE_INT then
    return item.i64
  elseif item.kind == C.TAPE_UINT then
    return item.u64
  end
  local bytes = ffi.string(item.bytes, item.size)
  return item.kind == C.TAPE_BIN and values.bin(bytes) or values.ext(item.ext_type, bytes)
end

local build_any = core.builder(Array, values.Map, function(index)
  return leaf(results.items[index])
end)

local BUILDER = [[
local text, leaf, new_table, mark, Array, null = ...
return function(at0) %s return %s end]]

local LEAVES = {
  [C.TAPE_NUMBER] = "@.number",
  [C.TAPE_BOOL] = "@.truth",
  [C.TAPE_STR] = "text(@.bytes, @.size)",
  [C.TAPE_NIL] = "null",
}

--- `#` becomes the list's number. `at#` points to an element on the tape, and `after#` past the
--- list. An element that contains a list has no fixed size. The `break` keeps a list of one from
--- counting as a hot loop, which LuaJIT would fail to compile and then blacklist.
local LIST = "local first#, size#, list# = $base + $offset, $base[$offset - 1].size "
local LOOP = [[
  list# = new_table(size#, 0)
  for i = 0, size# - 1 do
    local at# = first# + i * $stride list#[i + 1] = $element if size# == 1 then break end
  end ]]
local FIXED_SIZE = LIST .. LOOP .. "local after# = first# + size# * $stride "
local SHORT_NUMBERS = LIST .. "if size# == $usual then list# = {$numbers} else " .. LOOP
  .. "end local after# = first# + size# "
local VARIABLE_SIZE = LIST .. [[
  local used# = 0 list# = new_table(size#, 0)
  for i = 1, size# do
    local at# = first# + used# $inner list#[i] = $element used# = $last - first# + $stride
    if size# == 1 then break end
  end
  local after# = first# + used# ]]

--- A map with a repeated key can have fewer members than its shape.
---@param value any
---@param key string|integer
---@return any
local function member(value, key)
  return type(value) == "table" and value[key] or nil
end

--- The source of a builder, unless the shape is better off without one.
---@param shape any Its bytes, as in core/wire/shape.h.
---@param example any A value of that shape.
---@return string?
local function write_builder(shape, example)
  local read, lists, booleans = 0, 0, 0
  local base, offset = "at0", 0 -- the next item's place on the tape

  local function take(count)
    read = read + count
    return shape + (read - count)
  end

  local expression

  local function list(statements, value)
    lists = lists + 1
    local number, inner, parts = lists, {}, { base = base, offset = offset }
    take(2)
    base, offset = "at" .. number, 0
    local has_numbers = shape[read] == C.TAPE_NUMBER
    parts.element = expression(inner, member(value, 1))
    parts.inner, parts.last, parts.stride = table.concat(inner), base, offset
    local template = #inner == 0 and FIXED_SIZE or VARIABLE_SIZE
    if has_numbers and member(value, 1) and #value <= SHORT_LIST then
      template, parts.usual, parts.numbers = SHORT_NUMBERS, #value, ""
      for i = 0, #value - 1 do
        parts.numbers = ("%sfirst%d[%d].number, "):format(parts.numbers, number, i)
      end
    end
    statements[#statements + 1] = template:gsub("#", number):gsub("%$(%l+)", parts)
    base, offset = "after" .. number, 0
    return ("mark(list%d, Array)"):format(number)
  end

  ---@param statements string[] Gets what must run before the expression.
  ---@param value any The example's part at this place.
  function expression(statements, value)
    local kind, place = take(1)[0], ("%s[%d]"):format(base, offset)
    offset = offset + 1
    if kind == SHAPE_LIST then
      return list(statements, value)
    elseif kind < C.TAPE_ARRAY then
      booleans = booleans + (kind == C.TAPE_BOOL and 1 or 0)
      return ((LEAVES[kind] or "(leaf(@))"):gsub("@", place))
    end
    local parts = {}
    for i = 1, take(1)[0] do
      local key, name = "", nil
      if kind == C.TAPE_MAP then
        local head = take(1)[0]
        local size = head == STR8 and take(1)[0] or head - FIXSTR
        name = ffi.string(take(size), size)
        key, offset = ("[%q] = "):format(name), offset + 1
      end
      parts[i] = key .. expression(statements, member(value, name or i))
    end
    local constructor = "{" .. table.concat(parts, ", ") .. "}"
    return kind == C.TAPE_MAP and constructor or "mark(" .. constructor .. ", Array)"
  end

  local statements = {}
  local value = expression(statements, example)
  if booleans <= BOOLEAN_LIMIT then
    return BUILDER:format(table.concat(statements), value == "null" and "nil" or value)
  end
end

--- By the shape's number.
---@type table<integer, fun(items: any): any>
local builders = {}

local shapes = {}

--- Drops all builders and all compiled code, which would keep them and old scripts alive.
function shapes.reset()
  builders = {}
  C.vm_forget_shapes(vm)
  jit.flush()
end

---@param number integer
---@return fun(items: any): any
local function add_builder(number)
  local source = write_builder(C.vm_shape(vm, number), build_any())
  -- A deep shape, or one with many lists, can need more registers than a Lua function has.
  local chunk = source and load(source, "=moongate/shape")
  builders[number] = chunk and chunk(ffi.string, leaf, new_table, setmetatable, Array, values.null)
    or build_any
  if number <= EARLY_SHAPES then
    jit.flush()
  end
  return builders[number]
end

--- The value that `vm_unpack` last read.
---@return any
function shapes.build()
  local number = results.shape
  if number ~= 0 then
    local value = (builders[number] or add_builder(number))(results.items)
    fence[0] = 0
    return value
  elseif results.is_outdated then
    shapes.reset()
  end
  return (build_any())
end

return shapes
