-- Concox GT06 trackers and their many clones. gt06/layouts.lua lists the reports.
--
--   | 78 78 | length 1 | type 1 | body | serial 2 | CRC 2 | 0d 0a |    or 79 79 and length 2
local gw = require "moongate"
local layouts = require "gt06.layouts"

local LOGIN, CLOCK, COMMAND, REPLY, LONG_REPLY = 0x01, 0x8a, 0x80, 0x15, 0x21

--- The types that the tracker sends again, or reconnects over, unless they are acknowledged.
local ACKNOWLEDGED = {}
for _, frame_type in ipairs { 0x13, 0x16, 0x19, 0x23, 0x26, 0x27, 0x2c, 0x2d, 0x32, 0x33, 0x36,
  0x40, 0x41, 0x61, 0x70, 0x95, 0xa2, 0xa3, 0xa4, 0xa5, 0xf2 } do
  ACKNOWLEDGED[frame_type] = true
end

--- How a tracker answers the SMS command that asks where it is.
local PLACE_AS_TEXT = "^Current position!Lat:([NS])(%d+%.%d+),Lon:([EW])(%d+%.%d+),"
  .. "Course:(%d+%.?%d-),Speed:(%d+%.?%d-),DateTime:(%d+)%-(%d+)%-(%d+) +(%d+):(%d+):(%d+)"

gw.declare_settings { "zone" }
local ZONE = gw.settings.zone
gw.time.offset(ZONE or "UTC")
local UTF16 = gw.charset("UTF-16BE")

local CHECK = { "crc16/x-25", from = 2, type = "u16be" }

local tracker = gw.protocol {
  login = LOGIN,
  identity_only = true,
  wait_for_store = true, -- a tracker never repeats a position
  frame = {
    { start = "xx", length = { at = 2, type = "u8", adjust = 2 }, check = CHECK, stop = "\r\n" },
    { name = "long", start = "yy", length = { at = 2, type = "u16be", adjust = 2 }, check = CHECK,
      stop = "\r\n", max = 4096 },
    -- A login with a zone may have a wrong CRC, as the protocol's own example has.
    { name = "login", start = "xx\x11\x01", size = 22, stop = "\r\n",
      check = { "crc16/x-25", from = 2, verify = false } },
    -- Some clones miscount their length, most often by 2. The CRC shows where such a frame ends.
    { start = "xx", check = CHECK, stop = "\r\n", max = 260 },
    { start = "xx", length = { at = 2, type = "u8", adjust = 4 }, check = CHECK, stop = "\r\n" },
  },
  garbage = "skip",
  after_timeout = 0, -- each command has a number of its own, which its reply repeats
}

---@class gt06.Message
---@field type integer
---@field body moongate.Reader
---@field serial integer
---@field is_lock boolean?
---@field text string? Of a reply.

local UNSET = nil ---@type any

local function nothing() end

--- It reads four parts at a time, because compiled code cannot leave a `pcall` after a loop.
---@param layout gt06.Layout
---@param first integer
---@param r moongate.Reader
---@param into table
---@param zone moongate.Zone
local function read_parts(layout, first, r, into, zone)
  local a, b = layout[first], layout[first + 1] or nothing
  local c, d = layout[first + 2] or nothing, layout[first + 3] or nothing
  a(r, into, zone)
  b(r, into, zone)
  c(r, into, zone)
  d(r, into, zone)
  if layout[first + 4] then
    read_parts(layout, first + 4, r, into, zone)
  end
end

---@param message gt06.Message
---@return gt06.Layout
local function layout_of(message)
  local r, reports = message.body, message.is_lock and layouts.LOCK_REPORTS or layouts.REPORTS
  local by_size = reports[message.type]
  local layout = by_size and (by_size[r:left()] or by_size.any) ---@type gt06.Layout?
  if layout and layout.test and not layout.test(r:frame(), r:offset(), r:left()) then
    layout = layout.otherwise
  end
  return layout or error("unknown message", 0)
end

---@param message gt06.Message
---@param zone moongate.Zone Of the tracker's clock, which only the older types go by.
---@return string topic
---@return table data
local function read_event(message, zone)
  local r, layout = message.body, layout_of(message)
  -- Naming the usual keys here is cheaper than adding them one by one. A plain nil would not count.
  local data = { time = UNSET, satellites = UNSET, lat = UNSET, lon = UNSET, speed = UNSET,
    valid = UNSET, course = UNSET, cell = UNSET, ignition = UNSET }
  read_parts(layout, 1, r, data, message.type < 0x20 and zone or "UTC")
  if r:left() > 0 then
    data.type, data.extra = message.type, r:hex(r:left())
  end
  if layout.topic then
    return layout.topic, data
  elseif data.time and data.lat and math.abs(data.lat) <= 90 and math.abs(data.lon) <= 180 then
    return "position", data
  elseif not data.alarm then
    gw.fail("bad_body", "no such time or place")
  end
  -- The alarm counts although the tracker has never had a fix.
  data.lat, data.lon, data.speed, data.course, data.valid = nil, nil, nil, nil, nil
  data.hex = gw.hex.encode(r:frame())
  return "status", data
end

--- After its IMEI and model, a login may have the zone: 12 bits of hhmm, and then a bit for west.
---@param r moongate.Reader
---@return moongate.Zone?
local function read_zone(r)
  if r:left() >= 4 then
    local hhmm, west = r:skip(2):bits(12, 1, 3)
    local hours, minutes = math.floor(hhmm / 100), hhmm % 100
    return hours <= 14 and minutes < 60
      and ("%s%02d:%02d"):format(west == 1 and "-" or "+", hours, minutes) or nil
  end
end

---@param conn moongate.Connection
---@return moongate.Zone
local function zone_of(conn)
  return ZONE or conn.state.zone or "UTC"
end

---@param frame_type integer
---@param body string
---@param serial integer
---@return string
local function frame(frame_type, body, serial)
  return gw.pack("BB", #body + 5, frame_type) .. body .. gw.pack(">I2", serial)
end

function tracker.decode(r, _, rule)
  if rule == "login" then
    return LOGIN, { type = LOGIN, body = r:sub(12), serial = r:u16be() }
  elseif r:skip(rule == "long" and 2 or 1):left() < 3 then
    return "short", { body = r }
  end
  local message = { type = r:u8(), body = r:sub(r:left() - 2), serial = r:u16be() }
  local body, number = message.body, nil
  if message.type == REPLY and body:left() >= 5 then
    number = body:skip(1):u32be()
    message.text = body:text(body:left())
  elseif message.type == LONG_REPLY and body:left() >= 5 then
    number = body:u32be()
    message.text = body:u8() == 2 and UTF16.decode(body:rest()) or body:rest()
  elseif rule == "long" and layouts.LOCK_REPORTS[message.type] then
    message.is_lock = true
  end
  return message.type, message, number
end

tracker.on[LOGIN] = function(conn, message)
  local imei = message.body:left() >= 8 and message.body:hex(8):gsub("^0", "")
  if conn.id and conn.id ~= imei then
    return gw.lib.publish_raw(conn, message.body, "a login with another id", LOGIN)
  elseif not (imei and gw.authenticate(imei)) then
    return conn:close("unauthorized")
  elseif gw.store_state(imei) == "refusing" then
    return conn:close("not_stored") -- once logged in, it would send and erase what it has buffered
  end
  conn:login(imei)
  conn.state.zone = read_zone(message.body)
  conn:send(frame(LOGIN, "", message.serial))
end

tracker.on[CLOCK] = function(conn, message)
  local year, month, day, hour, minute, second = gw.time.date("UTC")
  local now = string.char(year % 100, month, day, hour, minute, second)
  conn:send(frame(CLOCK, now, message.serial))
end

function tracker.on_unknown(conn, _, message)
  local ok, topic, data = pcall(read_event, message, zone_of(conn))
  if not ok then
    gw.lib.publish_raw(conn, message.body, topic, message.type)
  elseif not (data.alarm and gw.lib.is_repeat(conn, message.body:frame())) then
    conn:publish(topic, data)
  end
  if message.is_lock then
    conn:send("\0" .. frame(message.type, "", message.serial), { rule = "long" })
  elseif ACKNOWLEDGED[message.type] then
    conn:send(frame(message.type, "", message.serial))
  end
end

--- The position in a reply, from the captures of PLACE_AS_TEXT.
---@param zone moongate.Zone
---@return table?
local function place_in_text(zone, north_south, lat, east_west, lon, course, speed, ...)
  local time = lat and gw.time.unix(zone, ...)
  return time and gw.lib.position({ time = time, lat = tonumber(lat), lon = tonumber(lon),
    course = tonumber(course), speed = tonumber(speed), valid = true },
    north_south == "S", east_west == "W")
end

function tracker.on_unmatched(conn, _, message)
  local position = place_in_text(zone_of(conn), message.text:sub(1, 160):match(PLACE_AS_TEXT))
  if position then
    conn:publish("position", position)
  end
  conn:publish("reply", { text = message.text })
end

--- { text = "RELAY,1#" }: whatever the tracker takes by SMS.
tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args)
  if #args.text > 245 then
    gw.fail("bad_arguments", "a text has at most 245 bytes")
  end
  local number = (conn.state.commands or 0) % 0xffff + 1
  conn.state.commands = number
  local body = gw.pack("s1", gw.pack(">I4", number) .. args.text)
  return { text = conn:request(frame(COMMAND, body, number), number).text }
end

return tracker
