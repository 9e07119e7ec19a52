-- JT/T 808 vehicle terminals, in the 2013 and the 2019 form. In jt808/, frames.lua has the header,
-- reports.lua reads the bodies, and commands.lua has the commands.
local add_commands = require "jt808.commands"
local frames = require "jt808.frames"
local gw = require "moongate"
local reports = require "jt808.reports"

gw.declare_settings { "zone" }

local acknowledge = frames.acknowledge

local HEARTBEAT, ASK_TIME, REGISTER, AUTHENTICATE = 0x0002, 0x0004, 0x0100, 0x0102
local LOCATION, LOCATED, PASS_THROUGH, TIME, REGISTERED = 0x0200, 0x0201, 0x0900, 0x8004, 0x8100
local SUCCESS, FAILURE, UNKNOWN_TERMINAL = frames.SUCCESS, 1, 4
local IS_UDP = gw.transport == "udp"

-- Logging in

---@param conn moongate.Connection
---@param message jt808.Message
---@param code string?
---@return moongate.Sender?
local function admit(conn, message, code)
  local device = gw.lib.admit(conn, message.phone, code)
  if device then
    device.state.address = message.address
  end
  return device
end

--- Sets `message.device`. A terminal that has not authenticated is admitted if it needs no secret.
---@param conn moongate.Connection
---@param message jt808.Message
---@return any is_admitted
local function identify(conn, message)
  local phone, state = message.phone or conn.id, conn.state
  local device = phone and gw.lib.admitted(conn, phone)
  -- Asking again for each report would count as so many failed logins, and lock the terminal out.
  if not device and phone and state.refused ~= phone then
    device = admit(conn, message)
    state.refused = not device and phone or nil
  end
  message.device = device --[[@as moongate.Sender]]
  return device
end

--- Many terminals report at once after they redial, so any frame may log in.
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param message jt808.Message
---@return any is_to_be_handled
local function check_sender(conn, frame_type, message)
  if frame_type == REGISTER or frame_type == AUTHENTICATE or identify(conn, message) then
    return true
  elseif message.phone then
    acknowledge(conn, message, FAILURE)
  end
end

local terminal = gw.protocol {
  login = check_sender,
  identity_only = true,
  frame = {
    { start = "\x7e", stop = "\x7e", escape = { ["\x7e"] = "\x7d\x02", ["\x7d"] = "\x7d\x01" },
      check = { "xor8", from = 1 }, max = 4096 },
  },
  garbage = "skip",
  inflight = 8,
  after_timeout = 0, -- replies are matched by serial number
}

terminal.decode = frames.decode
add_commands(terminal)

--- Two 7e with a byte or two between them pass an XOR, but have no header.
function terminal.recognize(content)
  return #content >= 12
end

--- Anybody who knows the phone number can register, so the code that this hands out is no secret,
--- and registering logs in: a terminal does it only once, so it is stored before the answer.
--- A terminal whose row has a secret is refused here, and must be set up with it as its code.
terminal.on[REGISTER] = function(conn, message)
  local admitted = admit(conn, message)
  local device = admitted or gw.lib.admitted(conn, message.phone)
  if device then
    local ok, fields = pcall(reports.registration, message.body, #message.address > 6)
    device:publish("registration", ok and fields or { hex = gw.hex.encode(message.body:frame()) })
  end
  local body = gw.pack(">I2 B", message.serial, admitted and SUCCESS or UNKNOWN_TERMINAL)
  body = admitted and body .. message.phone or body
  conn:send((frames.build(conn, message.address, REGISTERED, body)))
end

--- A terminal that is refused here registers anew.
terminal.on[AUTHENTICATE] = function(conn, message)
  local r = message.body
  local size = #message.address > 6 and r:left() > 0 and r:u8() or r:left()
  local device = admit(conn, message, r:text(math.min(size, r:left())))
  acknowledge(conn, message, device and SUCCESS or FAILURE)
end

-- Reports

--- Stores a location that cannot be read. If only its time is at fault, its alarm still counts.
---@param message jt808.Message
---@param location string
---@param reason any
local function publish_unreadable(message, location, reason)
  local status = reports.alarm(location)
  if status then
    message.device:publish("status", status)
  end
  gw.lib.publish_raw(message.device, message.body, reason, message.type)
end

--- A location that cannot be read does not cost the others.
---@param message jt808.Message
---@param locations string[]
---@param buffered boolean?
local function publish_batch(message, locations, buffered)
  local positions, alarms, fault = {}, {}, nil
  for _, location in ipairs(locations) do
    local ok, result = pcall(reports.position, gw.reader(location))
    if ok then
      positions[#positions + 1], result.buffered = result, buffered
    else
      fault, alarms[#alarms + 1] = result, reports.alarm(location)
    end
  end
  message.device:publish_all("position", positions)
  if fault then
    message.device:publish_all("status", alarms)
    gw.lib.publish_raw(message.device, message.body, fault, message.type)
  end
end

--- By type: each reads one position.
local POSITIONS = { [LOCATION] = reports.position, [LOCATED] = reports.position,
  [PASS_THROUGH] = reports.obd_position }

---@param message jt808.Message
local function publish(message)
  local r, read_batch, start = message.body, reports.BATCHES[message.type], message.body:offset()
  local read = POSITIONS[message.type] or read_batch
  if not read then
    return gw.lib.publish_raw(message.device, r, "unknown message", message.type)
  end
  local ok, result, buffered = pcall(read, r)
  if not ok then
    publish_unreadable(message, read == reports.position and r:frame():sub(start + 1) or "", result)
  elseif read_batch then
    publish_batch(message, result, buffered)
  else
    message.device:publish("position", result)
  end
end

--- A terminal repeats a frame with the same serial number if it misses the acknowledgement.
---@param conn moongate.Connection
---@param message jt808.Message
---@return boolean
local function is_repeat(conn, message)
  return IS_UDP
    and gw.lib.is_repeat(conn, message.address .. message.serial .. message.body:frame())
end

function terminal.on_unknown(conn, _, message)
  if not is_repeat(conn, message) then
    publish(message)
  end
  acknowledge(conn, message, SUCCESS)
end

--- The types without a serial number also come unasked, and then await an acknowledgement.
function terminal.on_unmatched(conn, frame_type, message)
  if identify(conn, message) then
    publish(message)
    if frames.IS_UNNUMBERED[frame_type] then
      acknowledge(conn, message, SUCCESS)
    end
  end
end

terminal.on[HEARTBEAT] = function(conn, message)
  acknowledge(conn, message, SUCCESS)
end

terminal.on[ASK_TIME] = function(conn, message)
  conn:send((frames.build(conn, message.address, TIME, gw.hex.decode(gw.lib.clock():sub(3)))))
end

function terminal.on.confirmation() end

function terminal.on.unreadable(conn, message)
  gw.lib.publish_raw(message.device, message.body, "the header is cut short, or the body encrypted",
    message.type)
  if message.type then
    acknowledge(conn, message, SUCCESS)
  end
end

--- The terminal awaits an acknowledgement of each part, so each is stored before it is joined.
function terminal.on.part(conn, message)
  if is_repeat(conn, message) then
    return acknowledge(conn, message, SUCCESS)
  end
  local r, device, state = message.body, message.device, message.device.state
  local part = { count = r:u16be(), index = r:u16be(), bytes = r:rest() }
  -- Parts should have serial numbers in a row, but some terminals send other frames in between.
  local is_next = part.index > 1 and state.joining and state.joining.type == message.type
  part.key = is_next and state.joining.key
    or ("%s %d %d"):format(device.id, message.type, (message.serial - part.index + 1) % 0x10000)
  state.joining = { type = message.type, key = part.key }

  device:publish("part", { type = message.type, index = part.index, count = part.count,
    hex = gw.hex.encode(r:frame()) })
  local ok, whole = pcall(gw.join_parts, conn.state, part)
  if not ok then
    gw.lib.publish_raw(device, message.body, whole, message.type)
  elseif whole then
    state.joining, message.body = nil, gw.reader(whole)
    publish(message)
  end
  acknowledge(conn, message, SUCCESS)
end

return terminal
