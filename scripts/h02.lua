-- H02 trackers, such as Sinotrack's and TKStar's. One connection may mix the two forms:
--
--   *HQ,id,V1,hhmmss,A,ddmm.mmmm,N,dddmm.mmmm,E,knots,course,ddmmyy,status,...#
--   | $ | id 5 or 8 | time 3 | date 3 | lat 4 | battery 1 | lon 5 | motion 3 | status 4 | ...
local gw = require "moongate"
local lib = gw.lib

local KNOT = 1.852
--- A status bit is 0 while its alarm is raised.
local ALARMS = { { 0x40002, "sos" }, { 0x80000, "power_cut" }, { 0x4, "overspeed" },
  { 0x1, "vibration" } }
local IGNITION = 0x400
local CELL_REPORTS = { NBR = true, V3 = true, LINK = true }
--- The bytes of a binary frame without its tail, with an id of 10 or of 15 digits.
local SHORT, LONG = 32, 42
--- The bytes of a binary frame with the most common tail, and with the longest.
local USUAL, BINARY_LIMIT = 45, 128
local DOLLAR = ("$"):byte()

--- Whether the hex of a binary frame has decimal digits wherever a fix from `at` on has them.
---@param hex string
---@param at integer
---@return boolean
local function has_fix_at(hex, at)
  return lib.digits(hex, at, at + 11) and lib.digits(hex, at + 12, at + 19)
    and lib.digits(hex, at + 22, at + 30) and lib.digits(hex, at + 32, at + 37) and true or false
end

--- The size of a binary frame without its tail. It has no length and no check, and a tail can hold
--- a `$`, so a frame is known by its digits.
---@param bytes string
---@param state table
---@return integer|false
local function fixed_size(bytes, state)
  local known = state.header and bytes:find(state.header, 1, true)
  if known and known < SHORT then
    return known == 1 and state.size -- the same tracker again, or a `$` in the tail before it
  end
  local hex = gw.hex.encode(bytes:sub(2, 28))
  local size = lib.digits(hex, 1, 15) and has_fix_at(hex, 17) and LONG
    or lib.digits(hex, 1, 10) and has_fix_at(hex, 11) and SHORT
  if size then
    state.header, state.size = bytes:sub(1, 6), size
  end
  return size or false
end

--- Whether a frame could start at that byte, judging by the bytes that have arrived.
---@param bytes string
---@param at integer
---@param state table
---@return boolean
local function may_start_at(bytes, at, state)
  local rest = bytes:sub(at, at + LONG)
  if rest:byte() ~= DOLLAR then
    return (rest:sub(1, 4) .. ("*HQ,"):sub(#rest + 1)):find("^%*%a%a,") ~= nil
  elseif #rest >= SHORT or rest:find(state.header, 1, true) then
    return fixed_size(rest, state) ~= false
  elseif #bytes == USUAL and at > SHORT + 1 then -- A few digits must not split the usual frame.
    return #rest > 1 and rest:sub(1, #state.header) == state.header:sub(1, #rest)
  end
  local hex = gw.hex.encode(rest:sub(2, 8))
  return hex == "" or lib.digits(hex, 1, #hex) ~= nil
end

--- Where the tail ends that begins at `from`: before the next frame, or with the last byte so far.
---@param bytes string
---@param from integer
---@param state table
---@return integer
local function end_of_tail(bytes, from, state)
  local past = math.min(#bytes, BINARY_LIMIT) + 1
  local at = math.min(bytes:find("$", from, true) or past, bytes:find("*", from, true) or past)
  if at >= past or may_start_at(bytes, at, state) then
    return math.min(at, past) - 1
  end
  return end_of_tail(bytes, at + 1, state)
end

--- Models add tails of various sizes. Nothing says whether more is to come, so a frame takes as
--- much of its tail as has arrived with it.
---@param size integer Without the tail.
---@return moongate.SizeFunction
local function binary_size(size)
  return function(bytes, conn)
    if #bytes >= SHORT and fixed_size(bytes, conn.state) ~= size then
      return false
    end
    return #bytes >= size and end_of_tail(bytes, size + 1, conn.state) or nil
  end
end

--- What TCP has cut off a tail.
---@param bytes string
---@param conn moongate.Connection
---@return integer|false
local function tail_size(bytes, conn)
  return conn.state.header ~= nil and end_of_tail(bytes, 2, conn.state)
end

--- The two letters after the `*` name the maker, and a few have their own.
---@param bytes string
---@return integer|false|nil
local function other_maker_size(bytes)
  if #bytes < 4 then
    return nil
  end
  return bytes:find("^%*%a%a,") ~= nil and bytes:find("#", 5, true)
end

local tracker = lib.tracker {
  { start = "*HQ,", stop = "#", max = 1024 },
  { name = "maker", start = "*", size = other_maker_size, stop = "#", max = 1024 },
  { name = "binary", start = "$", size = binary_size(SHORT), max = BINARY_LIMIT },
  { name = "long", start = "$", size = binary_size(LONG), max = BINARY_LIMIT },
  { start = "\r", drop = true },
  { start = "\n", drop = true },
  { name = "tail", size = tail_size },
}

function tracker.decode(r, conn, rule)
  if rule == "binary" or rule == "long" then
    local text = r:rest()
    local hex, is_long = gw.hex.encode(text), rule == "long"
    return "binary", { id = hex:sub(1, is_long and 15 or 10), type = "binary", text = text,
      hex = hex, id_size = is_long and 16 or 10 }
  elseif rule == "tail" then
    return "tail", { type = "binary", text = r:rest() }
  end
  local text = r:skip(rule == "maker" and 3 or 0):rest()
  local f = gw.fields(text, ",")
  local kind = f:text(2)
  local message = { id = f:text(1), type = kind, text = text, fields = f, device = nil }
  return kind, message, kind == "V4" and lib.reply_key(conn, message.id, f:text(3))
end

---@param status integer?
---@return boolean?
local function ignition_of(status)
  return status and bit.band(status, IGNITION) ~= 0
end

---@param status integer?
---@return string?
local function alarm_of(status)
  return status and lib.flagged_alarm(ALARMS, bit.band(bit.bnot(status), 0xc0007))
end

---@param message moongate.TrackerMessage
---@return table?
local function read_binary(message)
  local hex, at, digits = message.hex, message.id_size, lib.digits
  local flags, knots = digits(hex, at + 32, at + 32, 16) or 0, digits(hex, at + 33, at + 35)
  local lat, lon = digits(hex, at + 13, at + 20), digits(hex, at + 23, at + 31)
  local status = digits(hex, at + 39, at + 46, 16)
  return lat and lon and knots and {
    time = lib.timestamp("dmy", digits(hex, at + 7, at + 12), digits(hex, at + 1, at + 6)),
    lat = lib.latitude(lib.degrees(lat / 1e4), bit.band(flags, 4) ~= 0 and "N" or "S"),
    lon = lib.longitude(lib.degrees(lon / 1e4), bit.band(flags, 8) ~= 0 and "E" or "W"),
    valid = bit.band(flags, 2) ~= 0,
    speed = knots * KNOT,
    course = digits(hex, at + 36, at + 38),
    extra = hex:sub(at + 47),
    status = status,
    ignition = ignition_of(status),
    alarm = alarm_of(status),
  }
end

--- Most models write 2235.1777, and some 22351777 or -22-35.1777.
---@param f moongate.Fields
---@param at integer
---@return number?
local function read_degrees(f, at)
  local value = f:number(at)
  if not value then
    local degrees, minutes = f:text(at):match("^%-(%d%d?%d?)%-(%d%d?%.%d+)$")
    return degrees and lib.degrees(degrees * 100 + minutes)
  end
  return lib.degrees(f:size(at) >= 8 and f:digits(at) and value / 1e4 or value)
end

--- The field with the time of the fix. A reply repeats its command's arguments before that.
---@param f moongate.Fields
---@return integer?
local function find_fix(f)
  for at = 3, f:text(2) == "V4" and f.count - 8 or 3 do
    local has_hemispheres = lib.latitude(0, f:text(at + 3)) and lib.longitude(0, f:text(at + 5))
    if has_hemispheres or f:text(at + 1) == "V" then
      return at
    end
  end
end

---@param message moongate.TrackerMessage
---@return table?
local function read_text(message)
  local f = message.fields
  local at = message.type:sub(1, 1) == "V" and find_fix(f)
  if not at then
    -- Reports of cell towers have no place, but their status can hold an alarm.
    local status = CELL_REPORTS[message.type] and (f:hex(-1, 8) or f:hex(-2, 8))
    return status and { type = message.type, valid = false, status = status,
      ignition = ignition_of(status), alarm = alarm_of(status) }
  end
  local date = f:size(at + 8) < 6 and f:size(at + 9) == 6 and at + 9 or at + 8 -- after a battery
  local status_at = message.type == "V19" and date + 4 or date + 1 -- after the SIM card's numbers
  local knots, status = f:number(at + 6), f:hex(status_at, 8)
  return {
    type = message.type,
    time = lib.timestamp("dmy", f:digits(date, 6), f:digits(at, 6)),
    lat = lib.latitude(read_degrees(f, at + 2), f:text(at + 3)),
    lon = lib.longitude(read_degrees(f, at + 4), f:text(at + 5)),
    valid = f:text(at + 1) == "A" or f:digits(at + 1) ~= nil,
    speed = knots and knots * KNOT,
    course = f:number(at + 7),
    extra = f:join(status_at + 1),
    status = status,
    ignition = ignition_of(status),
    alarm = alarm_of(status),
  }
end

function tracker.on.binary(_, message)
  lib.publish_report(message, read_binary)
end

function tracker.on.tail(conn, message)
  lib.publish_raw(conn, message.text, "the rest of a binary frame", message.type)
end

function tracker.on.HTBT(conn, message)
  local battery = message.fields:digits(3)
  if battery then
    message.device:publish("status", { battery_percent = battery })
  end
  conn:send(message.id .. "," .. message.type)
end
tracker.on.V0 = tracker.on.HTBT

function tracker.on_unknown(conn, kind, message)
  lib.publish_report(message, read_text)
  if kind == "V1" or kind == "NBR" then
    conn:send(message.id .. ",V4," .. kind .. "," .. lib.clock())
  end
end

--- Sends a command such as "S20,1,1", and stores the position in its reply.
---@param conn moongate.Connection
---@param device moongate.Device?
---@param text string
---@return { text: string }
local function ask(conn, device, text)
  local name, arguments = lib.check_text(text, "*#"):match("^([^,]*)(.*)")
  local header = (device or conn).id .. "," .. name .. "," .. lib.clock():sub(9)
  local reply = conn:request(header .. arguments, lib.reply_key(conn, (device or conn).id, name))
  reply.device = device or conn
  lib.publish_report(reply, read_text)
  if reply.fields:text(4) == "ERROR" then
    gw.fail("failed", "the tracker refused " .. name)
  end
  return { text = reply.fields:join(3) }
end

tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  return ask(conn, device, args.text)
end

tracker.arguments.set_interval = { seconds = "integer" }
function tracker.commands.set_interval(conn, args, device)
  return ask(conn, device, "S71,22," .. lib.check_range(args, "seconds", 1, 65535))
end

tracker.arguments.cut_fuel = { cut = "boolean" }
function tracker.commands.cut_fuel(conn, args, device)
  return ask(conn, device, args.cut and "S20,1,1" or "S20,1,0")
end

return tracker
