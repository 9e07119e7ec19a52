-- Reads the fields of a frame in order, and never past its end.
--
-- Fields are loaded with `string.byte`, which compiles to plain loads, is quick in the interpreter
-- too, and stays inside the string whatever a script does to the reader. Results are in
-- parentheses, since a trace may hold only 15 tail calls.
local c_api = require "moongate.runtime.c_api"
local encodings = require "moongate.bytes.encodings"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local values = require "moongate.api.values"

local C = c_api.C
local byte, slice = string.byte, string.sub
local arshift, band, bxor, lshift, tobit = bit.arshift, bit.band, bit.bxor, bit.lshift, bit.tobit

--- Where the bytes of the number 0xAABBCCDD lie. The last two swap 16-bit words, as Modbus does.
---@alias moongate.ByteOrder "be"|"le"|"cdab"|"badc"

--- A number up to 2^53, and beyond that a 64-bit integer that keeps every digit.
---@alias moongate.Integer integer|ffi.cdata*

--- A cursor over bytes. A read past the end raises `bad_body`, with its offset, and takes nothing.
---@class moongate.Reader
---@field package source string
---@field package at integer
---@field package stop integer
local Reader = {}
Reader.__index = Reader

local reader = {}

--- A reader at the start of `bytes`. Raises unless they are a string or a `gw.bin`.
---@param bytes string|moongate.Bin
---@return moongate.Reader
function reader.new(bytes)
  bytes = values.bytes("gw.reader", bytes)
  return (setmetatable({ source = bytes, at = 0, stop = #bytes }, Reader))
end

---@param r moongate.Reader
---@param size integer
local function run_short(r, size)
  local message = "too short: %.0f byte%s wanted at offset %d, %d left"
  error(errors.failure("bad_body", message:format(size, size == 1 and "" or "s", r.at, r:left())))
end

--- Moves on by `size` bytes.
---@param r moongate.Reader
---@param size integer
---@return integer # The offset of the first.
local function take(r, size)
  local at = r.at
  if at + size > r.stop then
    run_short(r, size)
  end
  r.at = at + size
  return at
end

--- `take`, for a size that the script worked out, perhaps from the device's bytes.
---@param r moongate.Reader
---@param size any
---@return integer
local function take_any(r, size)
  size = values.from_digits(size)
  if not values.is_integer(size, 0, 2 ^ 53) then
    local message = "%s is no number of bytes, at offset %d"
    error(errors.failure("bad_body", message:format(values.text(size), r.at)))
  end
  return (take(r, size))
end

--- How many bytes are left.
---@return integer
function Reader:left()
  return self.stop - self.at
end

--- The offset of the next byte, from 0. A sub-reader counts as its parent does.
---@return integer
function Reader:offset()
  return self.at
end

--- The next byte without taking it, or nil at the end.
---@return integer?
function Reader:peek()
  return self.at < self.stop and byte(self.source, self.at + 1) or nil
end

--- Passes over `size` bytes. Raises if they are not there.
---@param size integer
---@return moongate.Reader self
function Reader:skip(size)
  take_any(self, size)
  return self
end

--- The next `size` bytes. Raises if they are not there.
---@param size integer
---@return string
function Reader:bytes(size)
  local at = take_any(self, size)
  return (slice(self.source, at + 1, at + size))
end

--- All the bytes that are left, if any.
---@return string
function Reader:rest()
  return (self:bytes(self.stop - self.at))
end

--- The whole string that the reader, or a sub-reader's parent, was made over. Takes nothing.
---@return string
function Reader:frame()
  return self.source
end

--- What is left, as hex, for traces and `moongate replay`.
---@param r moongate.Reader
Reader.__tostring = function(r)
  local hex = encodings.hex.encode(slice(r.source, r.at + 1, r.stop))
  return "<" .. hex:gsub("..", "%0 "):sub(1, -2) .. ">"
end

--- Takes `size` bytes and returns a reader over only those. Raises if they are not there.
---@param size integer
---@return moongate.Reader
function Reader:sub(size)
  local at = take_any(self, size)
  return (setmetatable({ source = self.source, at = at, stop = at + size }, Reader))
end

--- A padded field of `size` bytes, up to its first zero byte. Raises if it is not there.
---@param size integer
---@return string
function Reader:text(size)
  local field = self:bytes(size)
  return (slice(field, 1, (field:find("\0", 1, true) or 0) - 1))
end

--- The bytes up to the next zero byte, which is taken too. Raises if there is none.
---@return string
function Reader:cstring()
  local zero = self.source:find("\0", self.at + 1, true)
  if not zero or zero > self.stop then
    error(errors.failure("bad_body", ("no zero byte ends the text at offset %d"):format(self.at)))
  end
  return (self:text(zero - self.at))
end

--- `size` bytes as lower-case hex. Raises if they are not there.
---@param size integer
---@return string
function Reader:hex(size)
  return (encodings.hex.encode(self:bytes(size)))
end

--- `size` bytes of BCD as digits, leading zeros kept. Raises on a half byte over 9.
---@param size integer
---@return string
function Reader:bcd(size)
  local bytes = self:bytes(size)
  local digits = encodings.hex.encode(bytes)
  if not C.vm_is_bcd(bytes, #bytes) then
    self.at = self.at - #bytes
    error(errors.failure("bad_body", ("%s at offset %d is not BCD"):format(digits, self.at)))
  end
  return digits
end

--- One byte of BCD as a number from 0 to 99. Raises on a half byte over 9.
---@return integer
function Reader:bcd8()
  local value = self:u8()
  if value > 0x99 or band(value, 0xf) > 9 then
    self.at = self.at - 1
    self:bcd(1) -- for its error
  end
  return value - 6 * arshift(value, 4)
end

--- An unsigned byte. Like every number below, it raises if its bytes are not there.
---@return integer
function Reader:u8()
  return (byte(self.source, take(self, 1) + 1))
end

--- Unsigned, 2 bytes, big-endian.
---@return integer
function Reader:u16be()
  local at = take(self, 2)
  local a, b = byte(self.source, at + 1, at + 2)
  return a * 0x100 + b
end

--- Unsigned, 2 bytes, little-endian.
---@return integer
function Reader:u16le()
  local at = take(self, 2)
  local b, a = byte(self.source, at + 1, at + 2)
  return a * 0x100 + b
end

--- Unsigned, 3 bytes, big-endian.
---@return integer
function Reader:u24be()
  local at = take(self, 3)
  local a, b, c = byte(self.source, at + 1, at + 3)
  return a * 0x10000 + b * 0x100 + c
end

--- Unsigned, 3 bytes, little-endian.
---@return integer
function Reader:u24le()
  local at = take(self, 3)
  local c, b, a = byte(self.source, at + 1, at + 3)
  return a * 0x10000 + b * 0x100 + c
end

--- Unsigned, 4 bytes, big-endian.
---@return integer
function Reader:u32be()
  local at = take(self, 4)
  local a, b, c, d = byte(self.source, at + 1, at + 4)
  return a * 2 ^ 24 + (b * 0x10000 + c * 0x100 + d)
end

--- Unsigned, 4 bytes, little-endian.
---@return integer
function Reader:u32le()
  local at = take(self, 4)
  local d, c, b, a = byte(self.source, at + 1, at + 4)
  return a * 2 ^ 24 + (b * 0x10000 + c * 0x100 + d)
end

--- A signed byte.
---@return integer
function Reader:i8()
  return (arshift(lshift(self:u8(), 24), 24))
end

--- Signed, 2 bytes, big-endian.
---@return integer
function Reader:i16be()
  return (arshift(lshift(self:u16be(), 16), 16))
end

--- Signed, 2 bytes, little-endian.
---@return integer
function Reader:i16le()
  return (arshift(lshift(self:u16le(), 16), 16))
end

--- Signed, 3 bytes, big-endian.
---@return integer
function Reader:i24be()
  return (arshift(lshift(self:u24be(), 8), 8))
end

--- Signed, 3 bytes, little-endian.
---@return integer
function Reader:i24le()
  return (arshift(lshift(self:u24le(), 8), 8))
end

--- Signed, 4 bytes, big-endian.
---@return integer
function Reader:i32be()
  return (tobit(self:u32be()))
end

--- Signed, 4 bytes, little-endian.
---@return integer
function Reader:i32le()
  return (tobit(self:u32le()))
end

---@param high integer The upper 32 bits, negative if the number is.
---@param low integer
---@return moongate.Integer
local function widen(high, low)
  if high >= -2 ^ 21 and high < 2 ^ 21 or high == 2 ^ 21 and low == 0 then
    return high * 2 ^ 32 + low
  end
  return high * (high < 0 and 0x100000000LL or 0x100000000ULL) + low
end

--- Unsigned, 8 bytes, big-endian.
---@return moongate.Integer
function Reader:u64be()
  return (self:uint(8))
end

--- Unsigned, 8 bytes, little-endian.
---@return moongate.Integer
function Reader:u64le()
  return (self:uint(8, "le"))
end

--- Signed, 8 bytes, big-endian.
---@return moongate.Integer
function Reader:i64be()
  return (self:int(8))
end

--- Signed, 8 bytes, little-endian.
---@return moongate.Integer
function Reader:i64le()
  return (self:int(8, "le"))
end

--- From one byte to the next higher one, before words are swapped.
local STEPS = { be = -1, le = 1, cdab = 1, badc = -1 }
local SWAPPED = { be = 0, le = 0, cdab = 1, badc = 1 }

--- Up to 4 bytes as an unsigned number. A loop here would keep the caller from being compiled.
---@param source string
---@param first integer The position of the field.
---@param lowest integer The offset in the field of the lowest byte.
---@param step integer
---@param swapped integer
---@param count integer
---@return integer
local function word(source, first, lowest, step, swapped, count)
  return byte(source, first + bxor(lowest, swapped))
    + (count > 1 and byte(source, first + bxor(lowest + step, swapped)) * 0x100 or 0)
    + (count > 2 and byte(source, first + bxor(lowest + 2 * step, swapped)) * 0x10000 or 0)
    + (count > 3 and byte(source, first + bxor(lowest + 3 * step, swapped)) * 2 ^ 24 or 0)
end

---@param value integer
---@param size integer Its bytes, up to 4.
---@return integer
local function extend_sign(value, size)
  return (arshift(lshift(value, 32 - 8 * size), 32 - 8 * size))
end

--- The upper and lower 32 bits of a number of any size and order. Of up to 4 bytes, the lower are
--- all of it, with its sign.
---@param r moongate.Reader
---@param size integer
---@param order moongate.ByteOrder?
---@param signed boolean?
---@return integer high
---@return integer low
local function halves(r, size, order, signed)
  local step, swapped = STEPS[order or "be"], SWAPPED[order or "be"]
  if not swapped then
    error(('the byte order is "be", "le", "cdab" or "badc", not "%s"'):format(order), 0)
  elseif not values.is_integer(size, 1, 8) or band(size, swapped) == 1 then
    error(('a number in the order "%s" cannot have %s bytes'):format(order or "be", size), 0)
  end
  local first, lowest = take(r, size) + 1, step == 1 and 0 or size - 1
  local low = word(r.source, first, lowest, step, swapped, size)
  if size > 4 then
    local high = word(r.source, first, lowest + 4 * step, step, swapped, size - 4)
    return signed and extend_sign(high, size - 4) or high, low
  end
  return 0, signed and extend_sign(low, size) or low
end

--- Unsigned, of 1 to 8 bytes.
---@param size integer
---@param order moongate.ByteOrder? Big-endian by default.
---@return moongate.Integer
function Reader:uint(size, order)
  return (widen(halves(self, size, order)))
end

--- Signed, of 1 to 8 bytes.
---@param size integer
---@param order moongate.ByteOrder? Big-endian by default.
---@return moongate.Integer
function Reader:int(size, order)
  return (widen(halves(self, size, order, true)))
end

---@type any
local pun = ffi.new("union { uint32_t u32; float f32; uint64_t u64; double f64; }")

--- An IEEE 754 float of 4 bytes.
---@param order moongate.ByteOrder? Big-endian by default.
---@return number
function Reader:f32(order)
  local _, low = halves(self, 4, order)
  pun.u32 = low
  -- A NaN's payload could pass for one of LuaJIT's tagged values, so none is ever loaded.
  return low % 2 ^ 31 > 0x7F800000 and 0 / 0 or pun.f32
end

--- An IEEE 754 float of 8 bytes.
---@param order moongate.ByteOrder? Big-endian by default.
---@return number
function Reader:f64(order)
  local high, low = halves(self, 8, order)
  pun.u64 = high * 0x100000000ULL + low
  return pun.u64 % 0x8000000000000000ULL > 0x7FF0000000000000ULL and 0 / 0 or pun.f64
end

---@param width integer?
---@return integer
local function total(width, ...)
  return width and width + total(...) or 0
end

---@param number integer
---@param left integer Its bits.
---@param width integer?
---@return any ...
local function split(number, left, width, ...)
  if width then
    local unit = 2 ^ (left - width)
    return math.floor(number / unit), split(number % unit, left - width, ...)
  end
end

--- Splits 1 to 6 whole bytes into fields of these widths, highest bits first: `r:bits(3, 1, 12)`.
---@param ... integer
---@return integer ...
function Reader:bits(...)
  local width = total(...)
  if not values.is_integer(width / 8, 1, 6) then
    error(("the widths of r:bits must fill 1 to 6 bytes, not %s bits"):format(width), 2)
  end
  return split(self:uint(width / 8) --[[@as integer]], width, ...)
end

return reader
