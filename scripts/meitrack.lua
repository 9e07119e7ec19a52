-- Meitrack trackers. A frame is text, but the reports CCC and CCE have a binary body.
--
--   $$ | flag 1 | length | ,imei,TYPE,body | * | sum 2 | 0d 0a        to the tracker: @@ for $$
local gw = require "moongate"
local lib = gw.lib

local YEAR_2000 = 946684800
local ALARMS = { "sos", [17] = "low_battery", [18] = "low_power", [19] = "overspeed",
  [20] = "fence_in", [21] = "fence_out", [23] = "power_cut", [36] = "towed", [44] = "jamming",
  [78] = "collision", [90] = "harsh_cornering", [91] = "harsh_cornering", [129] = "harsh_braking",
  [130] = "harsh_acceleration" }
local REPORTS = { AAA = true, AAC = true, AFF = true, CCC = true, CCE = true }

local CHECK = { "sum8", from = 0, type = "hex2" }
local RULES = { { name = "command", start = "@@", check = CHECK, stop = "\r\n", max = 1100 } }
-- The length has as many digits as it needs. A comma ends them, so only one of these can match.
for digits = 4, 2, -1 do
  table.insert(RULES, { start = "$$", length = { at = 3, type = "ascii" .. digits }, check = CHECK,
    stop = "\r\n", max = 10010 })
end
local tracker = lib.tracker(RULES)

function tracker.decode(r, conn, rule)
  if rule == "command" then
    return -- the echo of a modem
  end
  local text = r:rest():sub(1, -2)
  local f = gw.fields(text:sub(2), ",") -- the flag can be any letter or sign
  local kind = f:text(3)
  local message = { id = f:text(2), type = kind, text = text, fields = f, device = nil }
  return kind, message, not REPORTS[kind] and lib.reply_key(conn, message.id, kind)
end

---@param id string
---@param body string
---@param flag string?
---@return string
local function frame(id, body, flag)
  return (flag or "A") .. #id + #body + 7 .. "," .. id .. "," .. body .. "*"
end

--- event,lat,lon,yymmddhhmmss,A,satellites,signal,km/h,course,hdop,altitude,metres,run time,...
---@param message moongate.TrackerMessage
---@return table?
local function read_text(message)
  local f = message.fields
  local at = f:size(7) == 12 and 4 or 5 -- AFF starts with the number of reports that are left
  local event, stamp, metres = f:digits(at), f:digits(at + 3, 12), f:digits(at + 11)
  return event and stamp and {
    time = lib.timestamp("ymd", math.floor(stamp / 1e6), stamp % 1e6),
    lat = f:number(at + 1),
    lon = f:number(at + 2),
    valid = f:text(at + 4) == "A",
    satellites = f:digits(at + 5),
    signal = f:digits(at + 6),
    speed = f:number(at + 7),
    course = f:number(at + 8),
    hdop = f:number(at + 9),
    altitude = f:number(at + 10),
    odometer = metres and metres / 1000,
    event = event,
    alarm = ALARMS[event],
    extra = f:join(at + 12),
  }
end

--- CCC has records of a fixed layout.
---@param message moongate.TrackerMessage
---@return table[]?
local function read_records(message)
  local r, reports = gw.reader(message.fields:join(4) or ""), {}
  local size = r:skip(2):u16le()
  r:skip(4) -- how many the tracker has left
  while r:left() > 0 do
    local record = r:sub(size)
    local event = record:u8()
    reports[#reports + 1] = { event = event, alarm = ALARMS[event], lat = record:i32le() / 1e6,
      lon = record:i32le() / 1e6, time = record:u32le() + YEAR_2000, valid = record:u8() == 1,
      satellites = record:u8(), signal = record:u8(), speed = record:u16le(),
      course = record:u16le(), hdop = record:u16le() / 10, altitude = record:i16le(),
      odometer = record:u32le() / 1000, extra = record:hex(record:left()) }
  end
  message.count = #reports
  return reports[1] and reports
end

--- A record of CCE lists its elements in four groups: those of 1, 2 and 4 bytes, and the rest.
---@param r moongate.Reader
---@return table<integer, integer|string> # By id. Those of the last group are hex.
local function read_elements(r)
  local elements = gw.map()
  for group = 1, 4 do
    for _ = 1, r:u8() do
      local id = r:peek() == 0xfe and r:u16be() or r:u8()
      elements[id] = group == 1 and r:u8() or group == 2 and r:u16le() or group == 3 and r:u32le()
        or r:hex(r:u8())
    end
  end
  return elements
end

--- Takes a number out of the elements, so that it is not published twice.
---@param elements table<integer, integer|string>
---@param id integer
---@param divisor number
---@param bits integer? Its size, if it is signed.
---@return number?
local function take(elements, id, divisor, bits)
  local value = elements[id]
  if type(value) ~= "number" then
    return nil
  end
  elements[id] = nil
  return (bits and bit.arshift(bit.lshift(value, 32 - bits), 32 - bits) or value) / divisor
end

---@param message moongate.TrackerMessage
---@return table[]?
local function read_tagged_records(message)
  local r, reports = gw.reader(message.fields:join(4) or ""), {}
  for i = 1, r:skip(4):u16le() do
    local io = read_elements(r:sub(r:u16le()):skip(2)) -- after the count of all its elements
    local event, seconds = take(io, 0x01, 1) or take(io, 0x40, 1), take(io, 0x04, 1)
    reports[i] = { time = seconds and seconds + YEAR_2000, lat = take(io, 0x02, 1e6, 32),
      lon = take(io, 0x03, 1e6, 32), valid = take(io, 0x05, 1) == 1, satellites = take(io, 0x06, 1),
      signal = take(io, 0x07, 1), speed = take(io, 0x08, 1), course = take(io, 0x09, 1),
      hdop = take(io, 0x0a, 10), altitude = take(io, 0x0b, 1, 16), odometer = take(io, 0x0c, 1000),
      event = event, alarm = ALARMS[event], io = io }
  end
  return reports[1] and reports
end

---@param conn moongate.Connection
---@param message moongate.TrackerMessage
---@param count integer
local function acknowledge(conn, message, count)
  conn:send(frame(message.id, message.type .. "," .. count, message.text:sub(1, 1)))
end

function tracker.on.CCC(conn, message)
  if lib.is_repeat(conn, message.text) then
    pcall(read_records, message) -- to count them
  else
    lib.publish_report(message, read_records)
  end
  if message.count then
    acknowledge(conn, message, message.count) -- the tracker now deletes so many
  end
end

function tracker.on.CCE(_, message)
  lib.publish_report(message, read_tagged_records)
end

function tracker.on.AAC(conn, message)
  acknowledge(conn, message, 1)
end

function tracker.on_unknown(conn, kind, message)
  if not (kind == "AFF" and lib.is_repeat(conn, message.text)) then
    lib.publish_report(message, read_text)
  end
  if kind == "AFF" then
    acknowledge(conn, message, 1)
  end
end

--- Sends a command such as "A12,6". Its reply has the same code.
---@param conn moongate.Connection
---@param device moongate.Device?
---@param text string
---@return { text: string }
local function ask(conn, device, text)
  local id = (device or conn).id --[[@as string]]
  local f = conn:request(frame(id, text), lib.reply_key(conn, id, text:sub(1, 3))).fields
  if f:text(4):lower() == "error" then
    gw.fail("failed", "the tracker refused " .. f:text(3))
  end
  return { text = f:join(3) }
end

tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  return ask(conn, device, lib.check_text(args.text, "*"))
end

tracker.arguments.locate = {}
function tracker.commands.locate(conn, _, device)
  return { sent = conn:send(frame((device or conn).id, "A10")) }
end

tracker.arguments.set_interval = { seconds = "integer" }
function tracker.commands.set_interval(conn, args, device)
  if lib.check_range(args, "seconds", 10, 655350) % 10 ~= 0 then
    gw.fail("bad_arguments", "seconds must be a multiple of 10")
  end
  return ask(conn, device, "A12," .. args.seconds / 10)
end

tracker.arguments.cut_fuel = { cut = "boolean" }
function tracker.commands.cut_fuel(conn, args, device)
  return ask(conn, device, args.cut and "C01,0,12222" or "C01,0,02222")
end

return tracker
