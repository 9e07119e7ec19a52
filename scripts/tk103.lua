-- TK103 trackers. Some models use fixed widths, shown here with spaces, and some use commas:
--
--   (id BR00 yymmdd A ddmm.mmmmN dddmm.mmmmE km/h hhmmss course inputs Lmetres)
--   (id,BP05,ddmmyy,A,ddmm.mmmmN,dddmm.mmmmE,km/h,hhmmss,course,altitude,satellites)
local gw = require "moongate"
local lib = gw.lib

--- The alarms of BO01 and of BQ81, which have a digit for each.
local CODES = {
  BO01 = { [0] = "power_cut", "collision", "sos", "vibration", "low_speed", "overspeed",
    "fence_out" },
  BQ81 = { [0] = "low_battery", "overspeed", "idling", "harsh_acceleration", "harsh_braking",
    "temperature" },
}
--- Models with commas have three types for each alarm: two with a fix, and one with cell towers.
local ALARMS = {
  ZC11 = "moved", DW31 = "moved", DW51 = "moved",
  ZC12 = "low_battery", DW32 = "low_battery", DW52 = "low_battery",
  ZC13 = "power_cut", DW33 = "power_cut", DW53 = "power_cut",
  ZC17 = "removed", DW37 = "removed", DW57 = "removed",
  ZC25 = "sos", DW3E = "sos", DW5E = "sos",
  ZC26 = "tamper", DW3F = "tamper", DW5F = "tamper",
  ZC27 = "low_power", DW40 = "low_power", DW60 = "low_power",
}
local IGNITION = { ZC15 = true, DW35 = true, DW55 = true, ZC16 = false, DW36 = false, DW56 = false }
--- The replies to the commands below.
local REPLIES = { BS08 = true, BV01 = true, BT00 = true }

local tracker = lib.tracker {
  { start = "(", stop = ")", max = 2048 },
  { start = "\r", drop = true },
  { start = "\n", drop = true },
}

--- The size of the id before a type that follows it with no comma. A few phone numbers are short.
---@param text string
---@return integer?
local function id_size(text)
  if text:sub(13, 13) == "B" and text:sub(12, 12) ~= "," then
    return 12
  end
  local comma = text:find(",", 1, true)
  local id = not (comma and lib.digits(text, 1, comma - 1)) and text:match("^(%d+)B%u%w%w")
  return id and #id or nil
end

function tracker.recognize(text)
  return text:find("^%w+,%u%u%w%w") or id_size(text)
end

function tracker.decode(r, conn)
  local text = r:rest()
  local size = id_size(text)
  if size then
    local kind = text:sub(size + 1, size + 4)
    local message = { id = text:sub(1, size), type = kind, text = text, body = text:sub(size + 5),
      device = nil }
    return kind, message, REPLIES[kind] and lib.reply_key(conn, message.id, kind)
  end
  local f = gw.fields(text, ",")
  local id = f:size(2) == 4 and f:text(1) or nil
  return f:text(2), { id = id, type = f:text(2), text = text, fields = f, device = nil }
end

--- Where the first of two letters is, from `from` on.
---@param text string
---@param from integer
---@param one string
---@param other string
---@return integer # Past the end if there is neither.
local function find_either(text, from, one, other)
  local past = #text + 1
  return math.min(text:find(one, from, true) or past, text:find(other, from, true) or past)
end

--- Reads a coordinate that its hemisphere ends at `last`.
---@param sign fun(degrees: number?, hemisphere: string): number?
---@param text string
---@param first integer
---@param last integer
---@return number?
local function read_coordinate(sign, text, first, last)
  return (sign(lib.degrees(lib.number(text, first, last - 1)), text:sub(last, last)))
end

---@param message moongate.TrackerMessage
---@return table?
local function read_fixed(message)
  local body, kind = message.body, message.type
  local is_named = body:sub(1, 7) == ",ALARM,"
  if body:sub(1, 1) == "," and not is_named then
    return nil -- the fields after such a comma differ by model
  end
  local code = CODES[kind] and lib.digits(body, is_named and 8 or 1, is_named and 8 or 1)
  local alarm = code and (CODES[kind][code] or lib.alarm(CODES[kind], code))
  -- An IMEI or an alarm's digit may come first, so the fix is found by its letters.
  local fix = find_either(body, is_named and 8 or 1, "A", "V")
  local north = find_either(body, fix, "N", "S")
  local east = find_either(body, north, "E", "W")
  local inputs = body:find("L", east, true)
  local metres = inputs and lib.digits(body, inputs + 1, inputs + 8, 16)
  return {
    type = kind,
    time = lib.timestamp("ymd", lib.digits(body, fix - 6, fix - 1),
      lib.digits(body, east + 6, east + 11)),
    lat = read_coordinate(lib.latitude, body, fix + 1, north),
    lon = read_coordinate(lib.longitude, body, north + 1, east),
    valid = body:sub(fix, fix) == "A",
    speed = lib.number(body, east + 1, east + 5),
    course = lib.number(body, east + 12, east + 17),
    alarm = alarm,
    ignition = inputs and body:sub(inputs - 7, inputs - 7) == "1",
    io = inputs and body:sub(inputs - 8, inputs - 1),
    odometer = metres and metres / 1000,
    extra = metres and inputs + 8 < #body and body:sub(inputs + 9) or nil,
  }
end

---@param message moongate.TrackerMessage
---@return table?
local function read_delimited(message)
  local f, kind = message.fields, message.type
  local fix, lat, lon = f:text(4), f:text(5), f:text(6)
  if fix ~= "A" and fix ~= "V" then
    return ALARMS[kind] and { type = kind, alarm = ALARMS[kind], valid = false }
  end
  local has_height = f.count == 11 and f:digits(11) ~= nil
  return {
    type = kind,
    time = lib.timestamp("dmy", f:digits(3, 6), f:digits(8, 6)),
    lat = read_coordinate(lib.latitude, lat, 1, #lat),
    lon = read_coordinate(lib.longitude, lon, 1, #lon),
    valid = fix == "A",
    speed = f:number(7),
    course = f:number(9),
    altitude = has_height and f:number(10) or nil,
    satellites = has_height and f:digits(11) or nil,
    alarm = ALARMS[kind],
    ignition = IGNITION[kind],
    extra = not has_height and f:join(10) or nil,
  }
end

function tracker.on.BP00(conn, message)
  conn:send(message.id .. "AP01HSO")
end

function tracker.on_unknown(conn, kind, message)
  lib.publish_report(message, message.body and read_fixed or read_delimited)
  if message.body and kind == "BP05" then
    conn:send(message.id .. "AP05")
  elseif message.body and kind == "BO01" then
    conn:send(message.id .. "AS01" .. message.body:sub(1, 1))
  end
end

---@param conn moongate.Connection
---@param device moongate.Device?
---@param text string
---@param reply string? The type of the reply. Without it, none is awaited.
---@return table
local function send(conn, device, text, reply)
  local id = (device or conn).id --[[@as string]]
  if reply then
    return { text = reply .. conn:request(id .. text, lib.reply_key(conn, id, reply)).body }
  end
  return { sent = conn:send(id .. text) }
end

tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  return send(conn, device, lib.check_text(args.text, "()"))
end

tracker.arguments.locate = {}
function tracker.commands.locate(conn, _, device)
  return send(conn, device, "AP00")
end

tracker.arguments.set_interval = { seconds = "integer" }
function tracker.commands.set_interval(conn, args, device)
  local seconds = lib.check_range(args, "seconds", 1, 65535)
  return send(conn, device, ("AR00%04X0000"):format(seconds), "BS08")
end

tracker.arguments.cut_fuel = { cut = "boolean" }
function tracker.commands.cut_fuel(conn, args, device)
  return send(conn, device, args.cut and "AV010" or "AV011", "BV01")
end

tracker.arguments.reboot = {}
function tracker.commands.reboot(conn, _, device)
  return send(conn, device, "AT00", "BT00")
end

return tracker
