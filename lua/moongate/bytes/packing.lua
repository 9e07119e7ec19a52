-- `gw.pack` and `gw.unpack`, with the formats of Lua 5.3's `string.pack`. Each format becomes a
-- function without loops, which the JIT compiles into its caller.
local buffer = require "string.buffer"
local clear = require "table.clear"
local ffi = require "ffi"
local reader = require "moongate.bytes.reader"
local values = require "moongate.api.values"

local band, rshift, char = bit.band, bit.rshift, string.char

local FORMAT_LIMIT, OPTION_LIMIT, MAX_ALIGN = 256, 150, 8
local INT64, UINT64 = ffi.typeof("int64_t"), ffi.typeof("uint64_t")
local NATIVE = ffi.abi("le") and "le" or "be"
local ORDERS = { ["<"] = "le", [">"] = "be", ["="] = NATIVE }

--- The kind of each option, its size, and whether digits may change that.
local OPTIONS = {
  b = { "int", 1 }, B = { "uint", 1 }, h = { "int", 2 }, H = { "uint", 2 },
  l = { "int", 8 }, L = { "uint", 8 }, j = { "int", 8 }, J = { "uint", 8 }, T = { "uint", 8 },
  i = { "int", 4, true }, I = { "uint", 4, true }, s = { "counted", 8, true },
  f = { "float", 4 }, d = { "float", 8 }, n = { "float", 8 },
  c = { "fixed", nil, true }, z = { "ended", 1 }, x = { "pad", 1 },
}

---@class (private) moongate.Field
---@field kind string
---@field size integer
---@field order string
---@field align integer
---@field nth integer How many "c" options the format has up to here.

---@param format string
---@param complaint string
local function reject(format, complaint)
  error(('format "%s": %s'):format(format, complaint), 0)
end

---@param format string
---@param letter string
---@param digits string
---@return string kind
---@return integer size
local function read_option(format, letter, digits)
  local option = OPTIONS[letter]
  if not option or digits ~= "" and not option[3] then
    reject(format, ('there is no option "%s%s"'):format(letter, digits))
  end
  local size = tonumber(digits) or option[2]
  if letter == "c" and not values.is_integer(size, 0, 2 ^ 24) then
    reject(format, '"c" needs a size, up to 16 MiB')
  elseif letter ~= "c" and not values.is_integer(size, 1, 8) then
    reject(format, ('the size in "%s%s" is not 1 to 8'):format(letter, digits))
  end
  return option[1], size --[[@as integer]]
end

---@param format string
---@return moongate.Field[]
local function parse(format)
  local fields, order, max_align, only_align, nth = {}, NATIVE, 1, false, 0
  for letter, digits in format:gmatch("([^ ])(%d*)") do
    if only_align or not (letter == "!" or digits == "" and (ORDERS[letter] or letter == "X")) then
      local kind, size = read_option(format, letter, digits)
      local align = kind == "fixed" and 1 or math.min(size, max_align)
      if band(align, align - 1) ~= 0 then
        reject(format, ("it aligns to %d, which is no power of 2"):format(align))
      end
      kind, size, only_align = only_align and "pad" or kind, only_align and 0 or size, false
      nth = nth + (letter == "c" and 1 or 0)
      fields[#fields + 1] = { kind = kind, size = size, order = order, align = align, nth = nth }
    elseif letter == "!" then
      max_align = math.max(tonumber(digits) or MAX_ALIGN, 1) --[[@as integer]]
    else
      order, only_align = ORDERS[letter] or order, letter == "X"
    end
  end
  if only_align or #fields > OPTION_LIMIT then
    reject(format, only_align and '"X" needs an option after it' or "it has over 150 options")
  end
  return fields
end

local out = buffer.new()

--- By kind: appends one value, or returns what it should have been.
---@type table<string, fun(value: any, size: integer, order: string): string?>
local put = {}

---@type any
local pun = ffi.new("union { char bytes[8]; uint32_t u32; uint64_t u64; float f32; double f64; }")

--- Appends the lowest `size` bytes of an integer.
---@param value any
---@param size integer
---@param order string
local function put_integer(value, size, order)
  if size <= 2 and type(value) == "number" then -- most fields, and with no 64-bit arithmetic
    local high, low = band(rshift(value, 8), 0xff), band(value, 0xff)
    out:put(size == 1 and char(low) or order == "be" and char(high, low) or char(low, high))
  else
    ---@type any
    local word = ffi.cast(value < 0 and INT64 or UINT64, value)
    pun.u64 = order == NATIVE and word or bit.bswap(word)
    out:put(ffi.string(pun.bytes + (order == "be" and 8 - size or 0), size))
  end
end

---@param value any
---@param bits integer Without the sign.
---@param signed boolean
---@return boolean
local function fits(value, bits, signed)
  if type(value) == "number" then
    return value % 1 == 0 and value < 2 ^ bits and value >= (signed and -2 ^ bits or 0)
  elseif not values.is_wide(value) or value < 0 and not signed then
    return false
  end
  return bits == 64 or rshift(value < 0 and bit.bnot(value) or value, bits) == 0
end

function put.int(value, size, order)
  if not fits(value, size * 8 - 1, true) then
    return ("a signed integer of %d bits"):format(size * 8)
  end
  put_integer(value, size, order)
end

function put.uint(value, size, order)
  if not fits(value, size * 8, false) then
    return ("an unsigned integer of %d bits"):format(size * 8)
  end
  put_integer(value, size, order)
end

function put.float(value, size, order)
  if type(value) ~= "number" then
    return "a number"
  end
  pun[size == 4 and "f32" or "f64"] = value
  put_integer(size == 4 and pun.u32 or pun.u64, size, order)
end

function put.fixed(value, size)
  if type(value) ~= "string" or #value > size then
    return ("a string of up to %d bytes"):format(size)
  end
  out:put(value, ("\0"):rep(size - #value))
end

function put.counted(value, size, order)
  if type(value) ~= "string" or put.uint(#value, size, order) then
    return ("a string of under %.0f bytes"):format(2 ^ (size * 8))
  end
  out:put(value)
end

function put.ended(value)
  if type(value) ~= "string" or value:find("\0", 1, true) then
    return "a string without zero bytes"
  end
  out:put(value, "\0")
end

---@param number integer
---@param value any
---@param wanted string?
local function check(number, value, wanted)
  if wanted then
    local given = type(value) == "string" and ("a string of %d bytes"):format(#value)
      or values.text(value)
    error(("gw.pack: value %d must be %s, not %s"):format(number, wanted, given), 0)
  end
end

--- In these templates, @ becomes the value's number and $NAME comes from its field.
local PACK = {
  head = "local out, put, check = ... return function(sizes) return function(%s) out:reset()",
  align = "out:put(('\\0'):rep(-#out % $align))",
  pad = "out:put(('\\0'):rep($size))",
  fixed = "check(@, v@, put.fixed(v@, sizes[$nth]))",
  value = "check(@, v@, put.$kind(v@, $size, '$order'))",
  tail = "return (out:tostring()) end end",
}
local UNPACK = {
  head = "return function(sizes) return function(r) local %s",
  align = "r:skip(-r:offset() % $align)",
  pad = "r:skip($size)",
  int = "v@ = r:int($size, '$order')",
  uint = "v@ = r:uint($size, '$order')",
  float = "v@ = $size == 4 and r:f32('$order') or r:f64('$order')",
  fixed = "v@ = r:bytes(sizes[$nth])",
  counted = "v@ = r:bytes(r:uint($size, '$order'))",
  ended = "v@ = r:cstring()",
  tail = "last = r:offset() + 1 return %s end end",
}

---@param templates table<string, string>
---@param format string
---@return fun(sizes: integer[]): function # Takes the sizes of the "c" options.
local function compile(templates, format)
  local lines, names = {}, {}
  for _, field in ipairs(parse(format)) do
    if field.kind ~= "pad" then
      names[#names + 1] = "v" .. #names + 1
    end
    local line = (field.align > 1 and templates.align .. " " or "")
      .. (templates[field.kind] or templates.value)
    lines[#lines + 1] = line:gsub("@", #names):gsub("%$(%a+)", field)
  end
  names[#names + 1] = "last"
  local list = table.concat(names, ", ")
  local source = { templates.head:format(list), table.concat(lines, "\n"),
    templates.tail:format(list) }
  return assert(load(table.concat(source, "\n"), "=moongate/format"))(out, put, check)
end

--- Scripts write a length into a format, as in `"c" .. size`. Compiling each such format would take
--- ten times as long as this, which compiles once for all that differ only in those sizes.
---@param templates table<string, string>
---@param makers table<string, function> By the format without those sizes.
---@param format string
---@return function
local function make(templates, makers, format)
  local sizes = {}
  local key = format:gsub("c(%d+)", function(digits)
    sizes[#sizes + 1] = select(2, read_option(format, "c", digits))
    return "c0"
  end)
  sizes.maker = makers[key] or compile(templates, format) -- It lasts while a function has it.
  makers[key] = sizes.maker
  return sizes.maker(sizes)
end

--- The function for each format, made when first needed. A script that builds formats on the fly
--- cannot fill the memory with them.
---@param templates table<string, string>
---@return table<string, function>
local function cache(templates)
  local count, makers = 0, setmetatable({}, { __mode = "v" })
  return setmetatable({}, {
    __index = function(compiled, format)
      if type(format) ~= "string" then
        error("a format is a string, not " .. type(format), 0)
      elseif count == FORMAT_LIMIT then
        count = 0
        clear(compiled)
      end
      compiled[format], count = make(templates, makers, format), count + 1
      return compiled[format]
    end,
  })
end

local packers, unpackers = cache(PACK), cache(UNPACK)

local packing = {}

--- The values as bytes, like `string.pack`. Raises for a bad format or a value that does not fit.
---@param format string
---@param ... any
---@return string
function packing.pack(format, ...)
  return (packers[format](...))
end

--- The values in `bytes`, then the position after them. Raises `bad_body` if the bytes run out.
---@param format string
---@param bytes string|moongate.Bin
---@param position integer? From 1, or from the end if negative.
---@return any ...
function packing.unpack(format, bytes, position)
  local r = reader.new(values.bytes("gw.unpack", bytes))
  position = position or 1
  return unpackers[format](r:skip(position < 0 and r:left() + position or position - 1))
end

return packing
