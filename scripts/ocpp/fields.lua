-- Reads the fields of a payload as chargers really send them. Each reader gives nil if the meaning
-- is not clear.
local gw = require "moongate"

local digits = gw.lib.digits

local fields = {}

--- A timestamp before 2010 comes from a clock that was never set.
fields.EARLIEST = 1262304000

---@param value any
---@return boolean
function fields.is_object(value)
  return type(value) == "table" and value[1] == nil
end

--- The value if it is an object, and else an empty one, so that its members can be read.
---@param value any
---@return table
function fields.object(value)
  return fields.is_object(value) and value or {}
end

--- Some chargers leave the brackets off a list of one object.
---@param value any
---@return any[]?
function fields.list(value)
  if type(value) == "table" then
    return value[1] == nil and next(value) ~= nil and { value } or value
  end
end

--- A finite number, which may have come in quotes.
---@param value any
---@return number?
function fields.number(value)
  -- The first is several times as fast, but takes only plain decimals.
  local number = type(value) == "string" and gw.lib.number(value, 1, #value) or tonumber(value)
  return number and number - number == 0 and number or nil
end

--- A string that is not empty, or the digits of a whole number.
---@param value any
---@return string?
function fields.text(value)
  if value == nil or type(value) == "string" then
    return value ~= "" and value or nil
  end
  local number = fields.number(value)
  return number and number % 1 == 0 and gw.json.encode(value) or nil
end

--- The offset at the end of a timestamp, as `+02:00`, `+0200` or `+02`. No offset means UTC.
---@param text string
---@return number? seconds
---@return integer size
local function read_offset(text)
  local last = text:sub(-1)
  if last == "Z" or last == "z" or #text == 19 then
    return 0, #text == 19 and 0 or 1
  end
  local whole, sign, hours, minutes = text:sub(20):match("(([+-])(%d%d):?(%d?%d?))$")
  if not whole then
    return 0, 0
  end
  return (sign == "-" and -60 or 60) * (hours * 60 + (tonumber(minutes) or 0)), #whole
end

--- Unix seconds, from a timestamp such as `2030-01-02T03:04:05.678Z`.
---@param text any
---@return number?
function fields.time(text)
  if type(text) ~= "string" or #text < 19 then
    return nil
  end
  local offset, size = read_offset(text)
  local year, month, day = digits(text, 1, 4), digits(text, 6, 7), digits(text, 9, 10)
  local hour, minute = digits(text, 12, 13), digits(text, 15, 16)
  local second = gw.lib.number(text, 18, #text - size)
  local time = year and month and day and hour and minute and second
    and gw.time.unix("UTC", year, month, day, hour, minute, second)
  return time and time - offset
end

local clock, clock_text

---@param seconds number? Unix seconds; now by default.
---@return string
function fields.timestamp(seconds)
  if seconds then
    return os.date("!%Y-%m-%dT%H:%M:%SZ", seconds) --[[@as string]]
  end
  local now = gw.lib.clock() -- `os.date` is too slow for every heartbeat
  if now ~= clock then
    clock, clock_text = now, now:gsub("(....)(..)(..)(..)(..)(..)", "%1-%2-%3T%4:%5:%6Z")
  end
  return clock_text
end

--- The value as text that does not depend on the order of an object's members.
---@param value any
---@return string
function fields.flatten(value)
  if type(value) ~= "table" then
    return gw.json.encode(value)
  end
  local members = {}
  for name, member in pairs(value) do
    members[#members + 1] = gw.json.encode(name) .. ":" .. fields.flatten(member)
  end
  table.sort(members)
  return "{" .. table.concat(members, ",") .. "}"
end

--- What a table of messages can ask of a field. Each gives the value with the right type, or nil.
---@type table<string, fun(value: any): any>
local KINDS = {
  number = function(value)
    return type(value) == "cdata" and value or fields.number(value) -- a long integer stays whole
  end,
  list = fields.list,
  string = function(value)
    return type(value) == "string" and value or nil
  end,
  text = function(value)
    return type(value) == "string" and value or fields.text(value)
  end,
  object = function(value)
    return fields.is_object(value) and value or nil
  end,
}

---@class ocpp.Need
---@field name string
---@field read fun(value: any): any
---@field is_optional boolean

--- Parses a description such as `"connectorId:number idTag:text?"`.
---@param description string
---@return ocpp.Need[]
function fields.needs(description)
  local needs = {}
  for name, kind, mark in description:gmatch("(%w+):(%a+)(%??)") do
    needs[#needs + 1] = { name = name, read = assert(KINDS[kind], kind), is_optional = mark == "?" }
  end
  return needs
end

--- Gives the needed fields their types, in place. Returns the first fault, if there is one.
---@param request table
---@param needs ocpp.Need[]
---@return "missing"|"wrong_type"|nil fault
---@return string? text
function fields.check(request, needs)
  for i = 1, #needs do
    local need = needs[i]
    local given = request[need.name]
    local value = need.read(given)
    if value then
      request[need.name] = value
    elseif given ~= nil and given ~= gw.null then
      return "wrong_type", need.name .. " has the wrong type"
    elseif not need.is_optional then
      return "missing", need.name .. " is missing"
    end
  end
end

return fields
