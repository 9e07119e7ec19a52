-- `gw.fields`: text that a separator divides.
--
-- Lua's patterns and `tonumber` would serve, but patterns are never compiled, and `tonumber` takes
-- "1e5", "0x10" and "nan". Results are in parentheses, since a trace may hold only 15 tail calls.
local c_api = require "moongate.runtime.c_api"
local ffi = require "ffi"
local values = require "moongate.api.values"

local C = c_api.C
local slice = string.sub

local FIELD_LIMIT, POINT = 1024, 46
local scratch = ffi.new("uint32_t[?]", FIELD_LIMIT + 1)
local Offsets = ffi.typeof("const uint32_t *")

--- The fields of a text. They count from 1, or from the end if negative. One that is not there is
--- empty, so no call raises for what a device sent.
---@class moongate.Fields
---@field count integer At most 1,024: the last field then holds the rest of the text.
---@field package source string
---@field package starts string The offsets, in a string so that a script cannot change them.
local Fields = {}
Fields.__index = Fields

local fields = {}

--- Divides text into fields, without making a string of each.
---@param text string|moongate.Bin
---@param separator string One byte.
---@return moongate.Fields
function fields.new(text, separator)
  text = values.bytes("gw.fields", text)
  if type(separator) ~= "string" or #separator ~= 1 then
    error("gw.fields: the separator is one byte, such as a comma", 2)
  end
  local offsets = C.vm_split(text, #text, separator:byte(), scratch, FIELD_LIMIT + 1)
  local starts = ffi.string(scratch, 4 * offsets)
  return setmetatable({ source = text, starts = starts, count = offsets - 1 }, Fields)
end

--- The number in the bytes `first` to `last` of a text.
---@param text string
---@param first integer
---@param last integer
---@param base integer 10 or 16 for plain digits, or 0 for a decimal number with a sign and a point.
---@return number?
function fields.number(text, first, last, base)
  local value = C.vm_number(text, #text, first, last, base)
  return value == value and value or nil
end
local number = fields.number

---@param f moongate.Fields
---@param index integer
---@return integer first
---@return integer last
local function bounds(f, index)
  local starts = f.starts
  local offsets = bit.rshift(#starts, 2)
  index = index < 0 and offsets + index or index
  if index >= 1 and index < offsets then
    ---@type any
    local list = ffi.cast(Offsets, starts)
    return list[index - 1] + 1, list[index] - 1
  end
  return #f.source + 1, #f.source
end

--- A field as it was sent.
---@param index integer
---@return string
function Fields:text(index)
  return (slice(self.source, bounds(self, index)))
end

--- The bytes in a field.
---@param index integer
---@return integer
function Fields:size(index)
  local first, last = bounds(self, index)
  return last - first + 1
end

--- The index of the first field that has `size` bytes, or nil. It is faster than a loop.
---@param size integer
---@param first integer? The field to start at, 1 by default.
---@param last integer? The field to end at, the last by default.
---@return integer?
function Fields:find(size, first, last)
  local starts, past = self.starts, self.count + 1
  first, last = first or 1, last or -1
  local index = C.vm_find_field(starts, #starts, size, first < 0 and past + first or first,
    last < 0 and past + last or last)
  return index > 0 and index or nil
end

--- A decimal number, which may have leading spaces, a sign and a point. Anything else is nil.
---@param index integer
---@return number?
function Fields:number(index)
  local first, last = bounds(self, index)
  return (number(self.source, first, last, 0))
end

--- The same, but only if the number has so many digits after its point.
---@param index integer
---@param decimals integer
---@return number?
function Fields:fixed(index, decimals)
  local first, last = bounds(self, index)
  local has_point = last - decimals >= first and self.source:byte(last - decimals) == POINT
  return has_point and number(self.source, first, last, 0) or nil
end

--- A field of decimal digits alone as a number, or else nil.
---@param index integer
---@param size integer? How many digits it must have.
---@return integer?
function Fields:digits(index, size)
  local first, last = bounds(self, index)
  return (not size or last - first + 1 == size) and number(self.source, first, last, 10) or nil
end

--- A field of hex digits alone as a number, or else nil.
---@param index integer
---@param size integer? How many digits it must have.
---@return integer?
function Fields:hex(index, size)
  local first, last = bounds(self, index)
  return (not size or last - first + 1 == size) and number(self.source, first, last, 16) or nil
end

--- Several fields with their separators, or nil if that is no text at all.
---@param first integer
---@param last integer? The last field by default.
---@return string?
function Fields:join(first, last)
  local from, _, to = bounds(self, first), bounds(self, last or -1)
  return from <= to and slice(self.source, from, to) or nil
end

return fields
