-- GPS watches and pendants of the SeTracker family.
--
--   [maker*id*length*TYPE,fields]    some models put a serial number before the length
--   UD,ddmmyy,hhmmss,A,lat,N,lon,E,km/h,course,altitude,satellites,signal,battery,steps,...
--
-- Many models miscount the length, so the brackets delimit a frame.
local gw = require "moongate"
local lib = gw.lib

--- The high half of the status holds alarms. The low half holds lasting states, which are none.
local ALARMS = { { 0x10000, "sos" }, { 0x600000, "fall" }, { 0x100000, "removed" },
  { 0x40000, "fence_out" }, { 0x80000, "fence_in" }, { 0x20000, "low_battery" } }
--- Makers add to the names of these, as in UD2 and AL_LTE.
local LOCATIONS = { UD = true, AL = true, WT = true }
local ANSWERS = { INIT = "INIT,1", TKQ = "TKQ", TKQ2 = "TKQ2", JXTK = "JXTKR,1" }
--- For each measurement, what its fields are. False marks one that is not read.
local MEASUREMENTS = {
  heart = { "pulse" },
  pulse = { "pulse" },
  blood = { "systolic", "diastolic", "pulse" },
  bphrt = { "systolic", "diastolic", "pulse" },
  temp = { "temperature" },
  btemp2 = { false, "temperature" },
  oxygen = { false, "oxygen" },
}

local tracker = lib.tracker {
  { start = "[", stop = "]", max = 65536 },
  { start = "\r", drop = true },
  { start = "\n", drop = true },
}

function tracker.recognize(text)
  return text:find("^%w%w%*%w+%*%x%x%x%x%*") ~= nil
end

function tracker.decode(r, conn)
  local text = r:rest()
  local header = gw.fields(text, "*")
  if header.count < 4 or header:size(1) ~= 2 then
    return "other", { type = "other", text = text }
  end
  local serial = header.count > 4 and header:hex(4, 4) and header:text(3) or nil
  local f = gw.fields(header:join(serial and 5 or 4) or "", ",")
  local kind = f:text(1)
  local message = { id = header:text(2), type = kind, text = text, fields = f,
    maker = header:text(1), serial = serial }
  conn.state.maker, conn.state.serial = message.maker, serial
  -- A watch answers a command with its name, so whatever is no report may be a reply.
  local is_report = LOCATIONS[kind:sub(1, 2)] or kind == "LK" or ANSWERS[kind] or kind == "TK"
    or MEASUREMENTS[kind:lower()]
  return kind, message, not is_report and lib.reply_key(conn, message.id, kind)
end

--- The content of a frame to the watch, in the form that the watch itself uses.
---@param form { maker: string, serial: string? }
---@param id string
---@param body string
---@return string
local function frame(form, id, body)
  local serial = form.serial and form.serial .. "*" or ""
  return form.maker .. "*" .. id .. "*" .. serial .. bit.tohex(#body, -4) .. "*" .. body
end

---@param message moongate.TrackerMessage
---@return table
local function read_location(message)
  local f = message.fields
  local status = f:hex(17)
  local alarm = lib.flagged_alarm(ALARMS, status and bit.band(status, 0xffff0000))
  return {
    type = message.type,
    time = lib.timestamp("dmy", f:digits(2, 6), f:digits(3, 6)),
    lat = lib.latitude(f:number(5), f:text(6)),
    lon = lib.longitude(f:number(7), f:text(8)),
    valid = f:text(4) == "A",
    speed = f:number(9),
    course = f:number(10),
    altitude = f:number(11),
    satellites = f:digits(12),
    signal = f:digits(13),
    battery_percent = f:digits(14),
    steps = f:digits(15),
    status = status,
    alarm = alarm or message.type:sub(1, 2) == "AL" and "unspecified" or nil,
    buffered = message.type == "UD2",
    extra = f:join(18),
  }
end

---@param message moongate.TrackerMessage
---@return table?
local function read_measurement(message)
  local report = {}
  for i, name in ipairs(MEASUREMENTS[message.type:lower()] or {}) do
    if name then
      report[name] = message.fields:number(i + 1)
    end
  end
  return next(report) and report or nil
end

function tracker.on.LK(conn, message)
  local f = message.fields
  if f.count >= 4 then
    message.device:publish("status", { steps = f:digits(2), battery_percent = f:digits(4) })
  end
  conn:send(frame(message, message.id, "LK"))
end

function tracker.on_unknown(conn, kind, message)
  local family = kind:sub(1, 2)
  lib.publish_report(message, LOCATIONS[family] and read_location or read_measurement)
  local answer = family == "AL" and "AL" or ANSWERS[kind]
  -- TK is a voice message, unless it is the watch's one-digit answer to ours.
  answer = answer or kind == "TK" and message.fields:size(2) > 1 and "TK,1"
  if answer then
    conn:send(frame(message, message.id, answer))
  end
end

---@param conn moongate.Connection
---@param device moongate.Device?
---@param text string
---@return { text: string }
local function ask(conn, device, text)
  local name = lib.check_text(text, "[]*"):match("^[^,]*")
  local form = { maker = conn.state.maker or "3G", serial = conn.state.serial }
  local id = (device or conn).id --[[@as string]]
  local reply = conn:request(frame(form, id, text), lib.reply_key(conn, id, name))
  return { text = reply.fields:join(1) }
end

tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  return ask(conn, device, args.text)
end

tracker.arguments.locate = {}
function tracker.commands.locate(conn, _, device)
  return ask(conn, device, "CR")
end

tracker.arguments.set_interval = { seconds = "integer" }
function tracker.commands.set_interval(conn, args, device)
  return ask(conn, device, "UPLOAD," .. lib.check_range(args, "seconds", 1, 65535))
end

tracker.arguments.reboot = {}
function tracker.commands.reboot(conn, _, device)
  return ask(conn, device, "RESET")
end

return tracker
