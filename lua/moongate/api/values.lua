-- The values that msgpack has and Lua lacks, and text for any value that keeps every digit.
local c_api = require "moongate.runtime.c_api"
local core = require "moongate.core"
local ffi = require "ffi"

local C = c_api.C

local SPACE = 32

local values = {
  --- nil inside an array or a map.
  null = core.null,
}

---@class moongate.Bin Bytes that travel as bin even if they are UTF-8.
---@field bytes string

---@class moongate.Ext
---@field type integer
---@field bytes string

---@param a moongate.Bin|moongate.Ext
---@param b moongate.Bin|moongate.Ext
local function same_bytes(a, b)
  return getmetatable(a) == getmetatable(b) and a.bytes == b.bytes and a.type == b.type
end

---@param value moongate.Bin|moongate.Ext
local function bytes_of(value)
  return value.bytes
end

--- The `__concat` of objects that stand for text.
function values.concat(a, b)
  return tostring(a) .. tostring(b)
end

local Array, Map = {}, {}
local Bin = { __eq = same_bytes, __tostring = bytes_of, __concat = values.concat }
local Ext = { __eq = same_bytes, __tostring = bytes_of }

values.Array, values.Map, values.Bin, values.Ext = Array, Map, Bin, Ext

---@param name string
---@param value any
---@param expected type
local function check(name, value, expected)
  if type(value) ~= expected then
    error(("%s takes a %s, not %s"):format(name, expected, type(value)), 3)
  end
end

--- Marks a table as an array, so that it is one even when empty.
---@generic T: table
---@param items T?
---@return T
function values.array(items)
  check("gw.array", items or {}, "table")
  return (setmetatable(items or {}, Array))
end

--- Marks a table as a map, so that it is one even when its keys are 1 to n.
---@generic T: table
---@param entries T?
---@return T
function values.map(entries)
  check("gw.map", entries or {}, "table")
  return (setmetatable(entries or {}, Map))
end

--- Marks bytes as bin, even if they are UTF-8.
---@param bytes string
---@return moongate.Bin
function values.bin(bytes)
  check("gw.bin", bytes, "string")
  return (setmetatable({ bytes = bytes }, Bin))
end

--- The bytes of a string or a bin. Anything else is the fault of whoever called `name`.
---@param name string
---@param input any
---@return string
function values.bytes(name, input)
  if type(input) == "string" then
    return input
  elseif getmetatable(input) ~= Bin then
    error(("%s takes a string, not %s"):format(name, type(input)), 3)
  end
  return input.bytes
end

--- A string such as "\xff" travels as bin. This makes each bin in `value` that string again.
---@param value any
---@return any
function values.as_written(value)
  if getmetatable(value) == Bin then
    return value.bytes
  end
  for key, item in pairs(type(value) == "table" and value or {}) do
    value[key] = values.as_written(item)
  end
  return value
end

--- A value of one of msgpack's extension types.
---@param ext_type integer From -128 to 127.
---@param bytes string
---@return moongate.Ext
function values.ext(ext_type, bytes)
  check("gw.ext", bytes, "string")
  if not values.is_integer(ext_type, -128, 127) then
    error("gw.ext takes a type from -128 to 127", 2)
  end
  return (setmetatable({ type = ext_type, bytes = bytes }, Ext))
end

---@param value any
---@param least number
---@param most number
---@return boolean
function values.is_integer(value, least, most)
  return type(value) == "number" and value >= least and value <= most and value % 1 == 0
end

--- A decimal number that is written as text, as `string.match` gives it. Any other value, and text
--- too long for a number to keep its digits, comes back as it is.
---@param value any
---@return any
function values.from_digits(value)
  if type(value) ~= "string" or #value > 15 then
    return value
  end
  local text = value:byte(-1) == SPACE and value:match("^(.-) *$") or value
  local number = C.vm_number(text, #text, 1, #text, 0)
  return number == number and number or value
end

values.SECONDS_RULE = "a time is a number of seconds, from 0 to 20 days"

---@param value any
---@return boolean
function values.is_seconds(value)
  return type(value) == "number" and value >= 0 and value <= 20 * 86400
end

--- Whether HTTP takes it for one word, such as a header's name.
---@param value any
---@return boolean
function values.is_token(value)
  return type(value) == "string" and value:find("^[%w!#$%%&'*+.^_`|~-]+$") ~= nil
end

--- Whether this is a 64-bit integer that a Lua number could not hold.
---@param value any
---@return boolean
function values.is_wide(value)
  return type(value) == "cdata" and (ffi.istype("int64_t", value) or ffi.istype("uint64_t", value))
end

--- Compares decoded values, since equal tables need not encode their keys in one order.
---@param a any
---@param b any
---@return boolean
function values.same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return type(a) == type(b) and (a == b or a ~= a and b ~= b)
  end
  for key, value in pairs(a) do
    if not values.same(value, b[key]) then
      return false
    end
  end
  for key in pairs(b) do
    if type(a[key]) == "nil" then
      return false
    end
  end
  return getmetatable(a) == getmetatable(b)
end

--- Any value as a table key. As they are, two equal 64-bit integers or bins would be two keys.
---@param value any
---@return any
function values.as_key(value)
  if type(value) == "cdata" or type(value) == "table" or value ~= value then
    return "\0" .. tostring(value)
  end
  return value
end

---@param map table<string, any>
---@return string[]
function values.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

--- Copies the keys of the further tables into the first, and returns it. The last value wins.
---@param into table
---@param ... table
---@return any
function values.merge(into, ...)
  for _, each in ipairs { ... } do
    for key, value in pairs(each) do
      into[key] = value
    end
  end
  return into
end

--- Takes an item out of a list, if it is there.
---@param list any[]
---@param item any
function values.remove(list, item)
  for place = 1, #list do
    if list[place] == item then
      return table.remove(list, place)
    end
  end
end

---@param number number
---@return string
local function number_text(number)
  if values.is_integer(number, -2 ^ 63, 2 ^ 64) then
    return ("%.0f"):format(number)
  end
  local text = ("%.15g"):format(number)
  if tonumber(text) ~= number then
    text = ("%.16g"):format(number)
  end
  return tonumber(text) == number and text or ("%.17g"):format(number)
end

--- `tostring`, but where that keeps 14 digits of a number this keeps all.
---@param value any
---@return string
function values.text(value)
  if type(value) == "number" then
    return number_text(value)
  elseif values.is_wide(value) then
    return (tostring(value):gsub("U?LL$", ""))
  end
  return rawequal(value, core.null) and "null" or tostring(value)
end

--- A line of a text, counting from 1. It is empty if there is no such line.
---@param text string
---@param number number
---@return string
function values.line_of(text, number)
  local next_line, line = text:gmatch("([^\n]*)\n?"), nil
  for _ = 1, number do
    line = next_line()
  end
  return line or ""
end

return values
