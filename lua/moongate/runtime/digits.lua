-- Lua keeps 14 digits of a number that it turns into text, so an IMEI would become
-- "3.5684012345679e+14". These functions keep every digit of a whole number.
--
-- LuaJIT allows only a few tail calls in a trace. So a wrapper makes none where the function that
-- it wraps can be compiled. A search for a pattern needs one, or compiled code would not go on
-- after it. With unusual arguments `select(1, ...)` avoids it, so that an error names the function.
local values = require "moongate.api.values"

local concat = table.concat
local find, format, gmatch = string.find, string.format, string.gmatch
local gsub, match = string.gsub, string.match
local select, type = select, type

local digits = {
  --- A callback of `jit.attach` must use these. The methods that replace them may be compiled, and
  --- compiled code that runs in such a callback damages the trace that is being recorded.
  originals = { find = find, gsub = gsub, match = match },
}

---@param value any
---@return boolean
local function is_long(value)
  local kind = type(value)
  if kind == "number" then
    return (value >= 1e14 or value <= -1e14) and values.is_integer(value, -2 ^ 63, 2 ^ 64)
  end
  return kind == "cdata" and values.is_wide(value)
end

--- Turns a long whole number into text, and returns any other value as it is. Every operand of a
--- script's `..` passes through here.
---@param value any
---@return any
local function exact(value)
  if type(value) ~= "string" and is_long(value) then
    return (values.text(value))
  end
  return value
end
digits.exact = exact

---@param count integer Of the values that follow.
---@return boolean
local function has_long(count, a, b, c, ...)
  return is_long(a) or is_long(b) or is_long(c) or count > 3 and has_long(count - 3, ...)
end

--- Only the arguments of `%s` and `%q` become text, since the other directives keep every digit.
---@param template string
---@return string
local function format_long(template, ...)
  local arguments, place = { ... }, 0
  for directive in gmatch(template, "%%[-+ #%d.]*(.)") do
    place = place + (directive == "%" and 0 or 1)
    if directive == "s" or directive == "q" then
      arguments[place] = exact(arguments[place])
    end
  end
  return (format(template, unpack(arguments, 1, select("#", ...))))
end

--- Maps a table or function that was given to `gsub` to its wrapper.
---@type table<table|function, function>
local replacers = setmetatable({}, { __mode = "kv" })

---@param source table|function
---@return function
local function new_replacer(source)
  replacers[source] = type(source) == "table" and function(key) return (exact(source[key])) end
    or function(...) return (exact((source(...)))) end
  return replacers[source]
end

--- These replace the methods of all strings.
digits.methods = {}

function digits.methods.format(template, ...)
  if has_long(select("#", ...), ...)
    and (find(template, "s", 1, true) or find(template, "q", 1, true)) then
    return (format_long(template, ...))
  end
  return (format(template, ...))
end

function digits.methods.gsub(text, pattern, replacement, most)
  if type(replacement) == "table" or type(replacement) == "function" then
    replacement = replacers[replacement] or new_replacer(replacement)
  end
  local result, count = gsub(exact(text), exact(pattern), exact(replacement), most)
  return result, count
end

---@return boolean
local function are_usual(text, pattern, from)
  return type(text) == "string" and type(pattern) == "string"
    and (from == nil or type(from) == "number")
end

function digits.methods.find(text, pattern, from, is_plain)
  if not is_plain and are_usual(text, pattern, from) then
    return find(text, pattern, from)
  elseif not is_plain then
    return select(1, find(exact(text), exact(pattern), from))
  end
  local first, last = find(exact(text), exact(pattern), from, true)
  if first then
    return first, last
  end
  return nil
end

function digits.methods.match(text, pattern, from)
  if are_usual(text, pattern, from) then
    return match(text, pattern, from)
  end
  return select(1, match(exact(text), exact(pattern), from))
end

function digits.methods.gmatch(text, pattern)
  return (gmatch(exact(text), exact(pattern)))
end

--- Makes a script's own copies of the libraries keep every digit too.
---@param globals table
function digits.install(globals)
  -- Each is written out, so that an error has the function's name.
  local own = globals.string
  function own.len(text) return (string.len(exact(text))) end
  function own.lower(text) return (string.lower(exact(text))) end
  function own.rep(text, count, separator) return (string.rep(exact(text), count, separator)) end
  function own.reverse(text) return (string.reverse(exact(text))) end
  function own.sub(text, first, last) return (string.sub(exact(text), first, last)) end
  function own.upper(text) return (string.upper(exact(text))) end

  function globals.table.concat(list, separator, first, last)
    local text = concat(list, separator, first, last)
    if not find(text, "e+1", 1, true) then -- Each long number has that in it.
      return text
    end
    local items = {}
    first, last = first or 1, last or #list
    for i = first, last do
      items[i] = exact(list[i])
    end
    return (concat(items, separator, first, last))
  end
end

return digits
