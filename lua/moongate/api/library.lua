-- `gw.lib`: what the scripts of many protocols need, so that their events have one form.
local authentication = require "moongate.api.authentication"
local calendar = require "moongate.bytes.calendar"
local checksum = require "moongate.bytes.checksum"
local connections = require "moongate.runtime.connections"
local encodings = require "moongate.bytes.encodings"
local errors = require "moongate.runtime.errors"
local events = require "moongate.api.events"
local log = require "moongate.runtime.log"
local packing = require "moongate.bytes.packing"
local protocol = require "moongate.api.protocol"
local scheduler = require "moongate.runtime.scheduler"
local text_fields = require "moongate.bytes.fields"
local values = require "moongate.api.values"

local floor = math.floor

--- `is_repeat` knows this many frames of a UDP peer, each by a fingerprint and a time.
local RECENT_FRAMES, FINGERPRINT_SIZE, ENTRY_SIZE = 16, 8, 12
--- Seconds. A tracker that has no clock and has restarted can send a new alarm in the same bytes.
local REPEAT_TIME = 600

local library = {}

--- Stores a frame that the script does not understand as a `raw` event. Raises as `publish` does.
---@async
---@param conn moongate.Sender
---@param frame string|moongate.Reader A reader stands for its whole frame, however far it has read.
---@param reason any Why, as text or as an error that was caught.
---@param frame_type integer|string|nil
---@param options { timeout: number }? As for `publish`.
function library.publish_raw(conn, frame, reason, frame_type, options)
  local bytes = type(frame) == "string" and frame or (frame --[[@as moongate.Reader]]):frame()
  local hex = encodings.hex.encode(bytes)
  conn:publish("raw", { type = frame_type, hex = hex, reason = tostring(reason) }, options)
end

---@param state table
---@param fingerprint string
---@param failure any
local function remember_frame(state, fingerprint, failure)
  if not failure then
    local earlier = (state.recent_frames or ""):sub(1, (RECENT_FRAMES - 1) * ENTRY_SIZE)
    state.recent_frames = fingerprint .. packing.pack(">I4", os.time()) .. earlier
  end
end

--- Whether a UDP peer repeats one of its last 16 frames, whose handler ended well within the last
--- 10 minutes. If so, only acknowledge it again. It is always false on other transports.
---@param conn moongate.Connection
---@param frame string It must hold a serial number or a time, so that no new frame equals it.
---@return boolean
function library.is_repeat(conn, frame)
  if connections.protocol(conn).transport ~= "udp" then
    return false
  end
  local fingerprint = packing.pack(">I4 I4", checksum.crc("crc32/iso-hdlc", frame),
    checksum.crc("crc32/iscsi", frame))
  local recent = conn.state.recent_frames or ""
  local at = recent:find(fingerprint, 1, true)
  if at and os.time() - packing.unpack(">I4", recent, at + FINGERPRINT_SIZE) < REPEAT_TIME then
    return true
  end
  scheduler.finally(remember_frame, conn.state, fingerprint)
  return false
end

--- Completes the data of a `position` event. It gives `lat` and `lon` their signs, and clears
--- `valid` if they lie off the globe. Raises `bad_body` if there is no `time`.
---@param fields table `time`, `lat`, `lon`, `valid`, and whatever else the device reports.
---@param south boolean? Whether to negate `lat`.
---@param west boolean? Whether to negate `lon`.
---@return table fields
function library.position(fields, south, west)
  if not fields.time then
    error(errors.refusal("bad_body", "no such date"))
  end
  local lat, lon = fields.lat, fields.lon
  -- Subtracting from 0 keeps the equator at 0, where `-lat` would give -0.
  fields.lat, fields.lon = south and 0 - lat or lat, west and 0 - lon or lon
  fields.valid = fields.valid and math.abs(lat) <= 90 and math.abs(lon) <= 180
  return fields
end

--- Names an alarm code. A code that has no name keeps its number, as in `"0x2a"`, but 0 is nil.
---@param names table<integer, string>
---@param code integer
---@return string?
function library.alarm(names, code)
  return names[code] or code ~= 0 and ("0x%02x"):format(code) or nil
end

--- Whether the value is a whole number in that range, ends included.
---@param value any
---@param least integer
---@param most integer
---@return boolean
function library.is_integer(value, least, most)
  return (values.is_integer(value, least, most))
end

--- Fails a command with `bad_arguments` unless the text can go into a frame: 1 to 1,000 bytes, with
--- no control character and none of the protocol's delimiters.
---@param text string
---@param delimiters string Each byte is one.
---@return string text
function library.check_text(text, delimiters)
  if #text < 1 or #text > 1000 or text:find("[%c" .. delimiters:gsub("%p", "%%%0") .. "]") then
    local usage = "give 1 to 1,000 bytes of text, with no control character"
    error(errors.refusal("bad_arguments", usage .. delimiters:gsub(".+", " and none of %0")))
  end
  return text
end

--- Returns a command's argument, or fails with `bad_arguments` unless it is an integer in range.
---@param args table
---@param name string
---@param least integer
---@param most integer
---@return integer
function library.check_range(args, name, least, most)
  if not values.is_integer(args[name], least, most) then
    error(errors.refusal("bad_arguments", ("%s must be from %d to %d"):format(name, least, most)))
  end
  return args[name]
end

--- The name of the first alarm that has any of its bits set.
---@param alarms [integer, string][] Masks and names, the most urgent first.
---@param bits integer?
---@return string?
function library.flagged_alarm(alarms, bits)
  for i = 1, bits and bits ~= 0 and #alarms or 0 do
    if bit.band(bits --[[@as integer]], alarms[i][1]) ~= 0 then
      return alarms[i][2]
    end
  end
end

--- Reads a part of a text as `f:number` reads a field. A part that is not all there gives nil.
---@param text string
---@param first integer From 1.
---@param last integer
---@return number?
function library.number(text, first, last)
  return (text_fields.number(text, first, last, 0))
end

--- The same for digits alone.
---@param text string
---@param first integer
---@param last integer
---@param base 10|16|nil 10 by default.
---@return integer?
function library.digits(text, first, last, base)
  return (text_fields.number(text, first, last, base or 10))
end

--- Turns degrees and minutes, as in 2230.0, into degrees: 22.5. Gives nil for nil, a negative
--- number, or over 60 minutes.
---@param value number?
---@return number?
function library.degrees(value)
  if value and value >= 0 and value % 100 <= 60 then
    -- Whole hundred-millionths of a minute are exact, so only the division rounds.
    return (floor(value / 100) * 60e8 + floor(value % 100 * 1e8 + 0.5)) / 60e8
  end
end

---@param degrees number?
---@param is_positive boolean
---@param is_negative boolean
---@return number?
local function signed(degrees, is_positive, is_negative)
  return degrees and (is_positive and degrees or is_negative and 0 - math.abs(degrees)) or nil
end

--- Gives degrees the sign of their hemisphere. Without degrees or a hemisphere it gives nil.
---@param degrees number? A negative number stays negative.
---@param hemisphere string "N" or "S".
---@return number?
function library.latitude(degrees, hemisphere)
  return (signed(degrees, hemisphere == "N", hemisphere == "S"))
end

--- The same for "E" and "W".
---@param degrees number?
---@param hemisphere string
---@return number?
function library.longitude(degrees, hemisphere)
  return (signed(degrees, hemisphere == "E", hemisphere == "W"))
end

--- Unix seconds for a date and a time in UTC, or nil if either is missing or impossible.
---@param order "dmy"|"ymd" A year of two digits lies from 1980 to 2079. "ymd" also takes four.
---@param date integer? Its digits as a number, such as 311224.
---@param clock integer? The same for hours, minutes and seconds, such as 235959.
---@return number?
function library.timestamp(order, date, clock)
  if not (date and clock) then
    return nil
  end
  local year, month, day = floor(date / 1e4), floor(date / 100) % 100, date % 100
  if order == "dmy" then
    year, day = day, year
  end
  year = year < 80 and year + 2000 or year < 100 and year + 1900 or year
  local hour, minute = floor(clock / 1e4), floor(clock / 100) % 100
  return (calendar.unix("UTC", year, month, day, hour, minute, clock % 100))
end

local clock_tick, clock_text

--- The time in UTC as "YYYYMMDDhhmmss", for an acknowledgement. It is cheaper than `os.date`.
---@return string
function library.clock()
  local tick = floor(scheduler.now() / 100)
  if tick ~= clock_tick then
    clock_tick, clock_text = tick, os.date("!%Y%m%d%H%M%S") --[[@as string]]
  end
  return clock_text
end

--- The body that a tracker's `decode` returns. It may have further fields. A constructor that ends
--- in `device = nil` leaves room for that key, so that the table need not grow.
---@class moongate.TrackerMessage
---@field id string? The id in the frame. Without one, the frame is the connection's.
---@field type string
---@field text string The frame, for a `raw` event.
---@field device any Set before the handler runs: the connection, or a further device behind it.
---@field [string] any

---@alias moongate.Sender moongate.Connection|moongate.Device

--- Puts a device online, for protocols in which every frame names its device. The first logs the
--- connection in. A further one, as from a proxy, is attached, so that its events have its own id.
---@async
---@param conn moongate.Connection
---@param id string
---@param secret string?
---@return moongate.Sender? # Nil if `gw.authenticate` refuses it, or it has another tenant.
---@return boolean? has_other_tenant
function library.admit(conn, id, secret)
  local row = authentication.authenticate(id, secret)
  if not row then
    return nil
  elseif not conn.id or conn.id == id then
    conn:login(id)
    return conn
  elseif (row.tenant or "") ~= (conn.tenant or "") then -- it would get the connection's
    local fields = connections.describe(conn, { id = id })
    log.write("warn", "a device of another tenant was refused", fields, "other tenant")
    return nil, true
  end
  local device, sessions = conn:attach(id), conn.state.admitted or {}
  conn.state.admitted, sessions[id] = sessions, device.session
  return device
end

--- The device, if `admit` has put it online on this connection and it has not been kicked since.
---@param conn moongate.Connection
---@param id string
---@return moongate.Sender?
function library.admitted(conn, id)
  if id == conn.id then
    return conn
  end
  local sessions = conn.state.admitted
  if sessions and sessions[id] then
    local device = conn:attach(id)
    if device.session == sessions[id] then
      return device
    end
    sessions[id] = nil
    device:detach("kicked")
  end
end

--- The key of a request and of its reply, so that no other device on the connection can answer it.
---@param conn moongate.Connection
---@param id string The device's. An empty one stands for the connection's own.
---@param name string|integer What else ties the two together, such as the command's name.
---@return string? # Nil before the login, so that such a frame goes to the handlers.
function library.reply_key(conn, id, name)
  return conn.id and (id ~= "" and id or conn.id) .. ":" .. name
end

--- Fails a command for an attached device, in a protocol whose commands do not name their device.
---@param device moongate.Device? The command's third argument.
function library.check_not_attached(device)
  if device then
    error(errors.refusal("unsupported", "another device on the connection could obey the command"))
  end
end

--- Who is to store a frame with that id.
---@async
---@param conn moongate.Connection
---@param id string
---@return moongate.Sender?
---@return boolean? has_other_tenant
local function admit(conn, id)
  if not conn.id and events.store_state(id) == "refusing" then
    return conn:close("not_stored") -- once logged in, it would send and erase what it has buffered
  end
  local device, has_other_tenant = library.admitted(conn, id), nil
  if not device and not id:find("%W") then
    device, has_other_tenant = library.admit(conn, id)
  end
  if not conn.id then
    conn:close("unauthorized")
  end
  return device, has_other_tenant
end

---@async
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param message moongate.TrackerMessage
---@return boolean # Whether the frame is to be handled.
local function identify(conn, frame_type, message)
  local id = message.id ~= "" and message.id or conn.id
  local device, has_other_tenant = id and conn, nil ---@type moongate.Sender?, boolean?
  if id and id ~= conn.id then
    device, has_other_tenant = admit(conn, id)
  end
  if device then
    message.id, message.device = id, device
  elseif conn.id and not has_other_tenant then -- this tenant must not see another's reports
    library.publish_raw(conn, message.text, "the id is not accepted", frame_type)
  end
  return device ~= nil
end

--- `gw.protocol` for trackers that put their id into every frame. Any frame logs its device in
--- before the handler runs, and a reply that nobody awaits goes to the handlers too.
---@param frame moongate.Rule[] Noise between frames is skipped.
---@param options moongate.ProtocolOptions? Further options, such as `wait_for_store = false`.
---@return moongate.Protocol # Its `decode` must return a `moongate.TrackerMessage` as the body.
function library.tracker(frame, options)
  local tracker = protocol.new(values.merge(
    { identity_only = true, garbage = "skip", after_timeout = 5, wait_for_store = true },
    options or {}, { frame = frame, login = identify }))

  function tracker.on_unmatched(conn, frame_type, message)
    if identify(conn, frame_type, message) then
      tracker.handler(frame_type)(conn, message)
    end
  end

  return tracker
end

---@param report table
---@return boolean
local function is_position(report)
  return report.time and report.lat and report.lon and library.position(report) and true
end

--- Stores a report that has no time or no place.
---@async
---@param message moongate.TrackerMessage
---@param report table
local function publish_without_position(message, report)
  if report.valid ~= nil then
    if not report.alarm then
      return library.publish_raw(message.device, message.text, "no time or place", message.type)
    end
    report.valid, report.lat, report.lon, report.speed, report.course = nil, nil, nil, nil, nil
    report.hex = encodings.hex.encode(message.text)
  end
  message.device:publish("status", report)
end

--- Stores what `read(message)` returns: a report, or a list of them. One with `time`, `lat` and
--- `lon` is a `position`. One that has an `alarm`, or does not say whether it is `valid`, is a
--- `status`. Otherwise, and if `read` returns nil or raises `bad_body`, the frame is stored `raw`.
---@async
---@param message moongate.TrackerMessage
---@param read fun(message: moongate.TrackerMessage): table?
function library.publish_report(message, read)
  local ok, result = pcall(read, message)
  if not ok and (type(result) ~= "table" or result.code ~= "bad_body") then
    error(result, 0)
  elseif not (ok and result) then
    library.publish_raw(message.device, message.text, result or "unknown message", message.type)
  elseif result[1] then
    local positions, other = {}, nil
    for _, report in ipairs(result) do
      if is_position(report) then
        positions[#positions + 1] = report
      elseif not other or report.alarm then
        other = report -- one event keeps the whole frame
      end
    end
    if other then
      publish_without_position(message, other)
    end
    message.device:publish_all("position", positions)
  elseif is_position(result) then
    message.device:publish("position", result)
  else
    publish_without_position(message, result)
  end
end

return library
