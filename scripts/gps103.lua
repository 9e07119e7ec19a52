-- GPS103 trackers: Coban's and Xexun's TK102 to TK303, and their clones.
--
--   ##,imei:id,A;     logs in
--   id;               is a heartbeat
--   imei:id,keyword,local time,phone,F,hhmmss.sss,A,ddmm.mmmm,N,dddmm.mmmm,E,knots,course,...;
local gw = require "moongate"
local lib = gw.lib

local KNOT, DAY = 1.852, 86400
local ALARMS = { ["help me"] = "sos", ["low battery"] = "low_battery", stockade = "fence",
  move = "moved", speed = "overspeed", ["ac alarm"] = "power_cut", ["door alarm"] = "door",
  ["sensor alarm"] = "vibration", ["accident alarm"] = "collision", ["acc alarm"] = "ignition",
  ["bonnet alarm"] = "bonnet", ["footbrake alarm"] = "footbrake", DTC = "engine_fault" }
local IGNITION = { ["acc on"] = true, ["acc off"] = false }
local SWITCH = { ["0"] = false, ["1"] = true }

gw.declare_settings { "zone" }
local OFFSET = gw.settings.zone and gw.time.offset(gw.settings.zone)
--- Without a zone, the clock is taken to be within 12 hours of this: from -10:30 to +13:30.
local USUAL_OFFSET = 5400

--- Most models end a frame with a semicolon.
local ENDS = ";*\r\n"
local RULES = {
  { start = "imei:", stop_any = ENDS, max = 4096 },
  { name = "login", start = "##,imei:", stop_any = ENDS, max = 40 },
  { start = ";", drop = true },
  { start = "\r", drop = true },
  { start = "\n", drop = true },
}
-- A heartbeat has no marker, so its first digit serves as one, and the rule's name gives it back.
for digit in ("0123456789"):gmatch(".") do
  table.insert(RULES, { name = digit, start = digit, stop = ";", max = 16 })
end
local tracker = lib.tracker(RULES)

function tracker.recognize(text)
  return lib.digits(text, 1, 9) ~= nil
end

function tracker.decode(r, _, rule)
  local text = r:rest()
  if rule and rule ~= "login" then
    local is_id = #text >= 9 and lib.digits(text, 1, #text)
    return is_id and "heartbeat" or nil, { id = rule .. text, type = "heartbeat", text = text }
  end
  local f = gw.fields(text, ",")
  local kind = rule or f:text(2)
  return kind, { id = f:text(1), type = kind, text = text, fields = f, device = nil }
end

--- A report has the local date and time, but only the time of day in UTC.
---@param f moongate.Fields
---@return number?
local function read_time(f)
  local stamp = f:digits(3) and f:text(3) or f:text(3):gsub("[/ :]", "")
  local clock = #stamp == 12 and lib.digits(stamp, 7, 12)
    or #stamp == 10 and lib.digits(stamp .. "00", 7, 12) or nil
  local there = lib.timestamp("ymd", lib.digits(stamp, 1, 6), clock)
  local utc = lib.timestamp("ymd", 19700101, lib.digits(f:text(6), 1, 6))
  if not (there and utc) then
    return there and OFFSET and there - OFFSET
  end
  local near = there - (OFFSET or USUAL_OFFSET)
  return utc + math.floor((near - utc) / DAY + 0.5) * DAY
end

--- Some clones write each hemisphere before its coordinate.
---@param sign fun(degrees: number?, hemisphere: string): number?
---@param f moongate.Fields
---@param at integer
---@return number?
local function read_coordinate(sign, f, at)
  return sign(lib.degrees(f:number(at)), f:text(at + 1))
    or sign(lib.degrees(f:number(at + 1)), f:text(at))
end

--- One family has a layout of its own, in decimal degrees, km/h and UTC:
--- imei:id,name,event,sensor,volts,hhmmss,ddmmyy,signal,fix,lat,lon,km/h,course,altitude,hdop,...
---@param f moongate.Fields
---@return table
local function read_decimal(f)
  return {
    time = lib.timestamp("dmy", f:digits(7, 6), f:digits(6, 6)),
    lat = f:number(10),
    lon = f:number(11),
    valid = f:digits(9) ~= 0,
    speed = f:number(12),
    course = f:number(13),
    altitude = f:number(14),
    hdop = f:number(15),
    satellites = f:digits(16),
    ignition = SWITCH[f:text(17)],
  }
end

---@param message moongate.TrackerMessage
---@return table?
local function read_report(message)
  local f, kind = message.fields, message.type
  if f:text(5) == "L" then -- it knows only its cell tower
    return { type = kind, alarm = ALARMS[kind], valid = false }
  elseif f:text(5) ~= "F" then
    local is_decimal = f.count >= 19 and f:digits(9, 1) and f:digits(6, 6) and f:digits(7, 6)
    return is_decimal and read_decimal(f) or nil
  end
  local knots, ignition = f:number(12), IGNITION[kind]
  if ignition == nil then
    ignition = SWITCH[f:text(15)]
  end
  return {
    type = kind,
    time = read_time(f),
    lat = read_coordinate(lib.latitude, f, 8),
    lon = read_coordinate(lib.longitude, f, 10),
    valid = f:text(7) == "A",
    speed = knots and knots * KNOT,
    course = f:number(13),
    altitude = f:number(14),
    alarm = ALARMS[kind],
    ignition = ignition,
    driver = kind == "rfid" and f:text(4) or nil,
    extra = f:join(16),
  }
end

---@param conn moongate.Connection
---@param id string
---@param text string
---@return table
local function send(conn, id, text)
  return { sent = conn:write("**,imei:" .. id .. "," .. text .. ";") }
end

function tracker.on.login(conn)
  conn:write("LOAD")
end

function tracker.on.heartbeat(conn)
  conn:write("ON")
end

function tracker.on_unknown(conn, kind, message)
  lib.publish_report(message, read_report)
  if kind == "help me" then
    send(conn, message.id, "E") -- or it repeats the alarm for good
  end
end

tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  return send(conn, (device or conn).id, lib.check_text(args.text, ";*"))
end

tracker.arguments.locate = {}
function tracker.commands.locate(conn, _, device)
  return send(conn, (device or conn).id, "B")
end

tracker.arguments.set_interval = { seconds = "integer" }
function tracker.commands.set_interval(conn, args, device)
  local seconds = lib.check_range(args, "seconds", 1, DAY)
  for _, unit in ipairs { { 3600, "h" }, { 60, "m" }, { 1, "s" } } do
    if seconds % unit[1] == 0 and seconds / unit[1] < 100 then
      return send(conn, (device or conn).id, ("C,%02d%s"):format(seconds / unit[1], unit[2]))
    end
  end
  gw.fail("bad_arguments", "the tracker takes up to 99 whole seconds, minutes or hours")
end

tracker.arguments.cut_fuel = { cut = "boolean" }
function tracker.commands.cut_fuel(conn, args, device)
  return send(conn, (device or conn).id, args.cut and "J" or "K")
end

return tracker
