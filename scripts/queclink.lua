-- Queclink trackers, in the text form of the @Track protocol.
--
--   +RESP:GTFRI,version,imei,name,...,LOCATION,...,send time,count$
--
-- Each model and type puts other fields around a location, but the location is the same in all:
--
--   accuracy,km/h,course,altitude,lon,lat,YYYYMMDDhhmmss,mcc,mnc,lac,cell
local gw = require "moongate"
local lib = gw.lib

gw.declare_settings { "password" }

local ALARMS = { GTSOS = "sos", GTSPD = "speed", GTTOW = "towed", GTMPF = "power_cut",
  GTEPF = "power_cut", GTPFA = "power_off", GTBPL = "low_battery", GTCRA = "collision",
  GTJDR = "jamming", GTTEM = "temperature", GTIDN = "idling", GTGIN = "fence_in",
  GTGOT = "fence_out" }
--- These say which alarm it is in the last digit of their report type.
local ALARMS_BY_DIGIT = {
  GTGEO = { ["0"] = "fence_out", ["1"] = "fence_in" },
  GTHBM = { ["0"] = "harsh_braking", ["1"] = "harsh_acceleration", ["2"] = "harsh_cornering" },
}
local IGNITION = { GTIGN = true, GTVGN = true, GTIGF = false, GTVGF = false }

local tracker = lib.tracker {
  { name = "report", start = "+RESP:", stop = "$", max = 8192 },
  { name = "buffered", start = "+BUFF:", stop = "$", max = 8192 },
  { name = "reply", start = "+ACK:", stop = "$", max = 1024 },
  { name = "command", start = "AT+GT", stop = "$", max = 1024 },
  { start = "\r", drop = true },
  { start = "\n", drop = true },
}

function tracker.decode(r, conn, rule)
  if rule == "command" then
    return -- the echo of a modem
  end
  local text = r:rest()
  local f = gw.fields(text, ",")
  local kind, has_version = f:text(1), f:size(2) < 14 -- the oldest models start with the IMEI
  local message = { id = f:text(has_version and 3 or 2), type = kind, text = text, fields = f,
    has_version = has_version, buffered = rule == "buffered" }
  if rule == "reply" and kind ~= "GTHBD" then
    return "reply", message, conn.id and kind .. f:text(-3):upper()
  end
  return kind, message
end

--- The first of these fields that is the time of a location. Only coordinates have 6 decimals.
---@param f moongate.Fields
---@param first integer
---@param last integer
---@return integer?
local function find_location(f, first, last)
  local at = f:find(14, first, last)
  if not at or f:fixed(at - 1, 6) and f:fixed(at - 2, 6) then
    return at
  end
  return find_location(f, at + 1, last)
end

---@param message moongate.TrackerMessage
---@param at integer The field with its time.
---@param detail string?
---@return table
local function read_location(message, at, detail)
  local f, kind = message.fields, message.type
  local stamp, lon, lat = f:digits(at), f:number(at - 2), f:number(at - 1)
  local hdop, by_digit = f:number(at - 6), ALARMS_BY_DIGIT[kind]
  local mcc, mnc, lac, cell = f:digits(at + 1), f:digits(at + 2), f:hex(at + 3), f:hex(at + 4)
  return {
    type = kind,
    time = stamp and lib.timestamp("ymd", math.floor(stamp / 1e6), stamp % 1e6),
    lat = lat,
    lon = lon,
    valid = lat ~= 0 or lon ~= 0,
    speed = f:number(at - 5),
    course = f:number(at - 4),
    altitude = f:number(at - 3),
    hdop = hdop ~= 0 and hdop or nil,
    last_known = hdop == 0 or nil, -- it has no fix now, and repeats its last with that one's time
    buffered = message.buffered,
    alarm = by_digit and by_digit[f:text(at - 8):sub(-1)] or ALARMS[kind],
    ignition = IGNITION[kind],
    cell = mcc and mnc and lac and cell and { mcc = mcc, mnc = mnc, lac = lac, id = cell },
    detail = detail,
    extra = nil,
  }
end

---@param message moongate.TrackerMessage
---@return table?
local function read_report(message)
  local f, kind = message.fields, message.type
  local at = message.has_version and find_location(f, 10, -1)
  if not at then
    local is_event = ALARMS[kind] or IGNITION[kind] ~= nil
    return is_event and { type = kind, alarm = ALARMS[kind], ignition = IGNITION[kind],
      buffered = message.buffered, extra = f:join(4) } or nil
  end
  local report = read_location(message, at, f:join(4, at - 7))
  local reports, following = nil, find_location(f, at + 11, -4)
  while following do
    reports = reports or { report }
    at, report = following, read_location(message, following)
    reports[#reports + 1], following = report, find_location(f, at + 11, -4)
  end
  report.extra = f:join(report.cell and at + 5 or at + 1, -2)
  return reports or report
end

function tracker.on.GTHBD(conn, message)
  local version = message.has_version and message.fields:text(2) or ""
  conn:write("+SACK:GTHBD," .. version .. "," .. message.fields:text(-1) .. "$")
end

function tracker.on.reply(_, message)
  message.device:publish("reply", { text = message.text })
end

function tracker.on_unknown(conn, _, message)
  if not lib.is_repeat(conn, message.text) then
    lib.publish_report(message, read_report)
  end
  if message.fields:hex(-1, 4) then
    conn:write("+SACK:" .. message.fields:text(-1) .. "$")
  end
end

--- Sends "AT+GTNAME=password,parameters,serial$". The reply repeats the name and the serial.
---@param conn moongate.Connection
---@param args { password: string? }
---@param device moongate.Device?
---@param name string
---@param parameters string
---@return { text: string }
local function ask(conn, args, device, name, parameters)
  lib.check_not_attached(device)
  local password = args.password or gw.settings.password
  if not password then
    gw.fail("bad_arguments", "give the tracker's password, or set settings.password")
  end
  conn.state.commands = (conn.state.commands or 0) % 0xffff + 1
  local serial = ("%04X"):format(conn.state.commands)
  local text = ("%s=%s,%s,%s"):format(name, lib.check_text(tostring(password), ",$"), parameters,
    serial)
  return { text = conn:request(text, "GT" .. name .. serial, { rule = "command" }).text }
end

tracker.arguments.text = { text = "string", password = "string?" }
function tracker.commands.text(conn, args, device)
  local name, parameters = lib.check_text(args.text, "$"):match("^GT(%u%w%w)=(.*)")
  if not name then
    gw.fail("bad_arguments", 'give text such as "GTRTO=8,,,,,", without password and serial')
  end
  return ask(conn, args, device, name, parameters)
end

tracker.arguments.locate = { password = "string?" }
function tracker.commands.locate(conn, args, device)
  return ask(conn, args, device, "RTO", "1,,,,,")
end

tracker.arguments.reboot = { password = "string?" }
function tracker.commands.reboot(conn, args, device)
  return ask(conn, args, device, "RTO", "3,,,,,")
end

tracker.arguments.cut_fuel = { cut = "boolean", password = "string?" }
function tracker.commands.cut_fuel(conn, args, device)
  return ask(conn, args, device, "OUT", (args.cut and "1" or "0") .. ",,,0,0,0,0,0,0,0,,,,,,")
end

return tracker
