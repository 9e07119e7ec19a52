-- Ruptela trackers, over TCP or UDP. There is no login: every frame has the IMEI.
--
--   From the tracker  | length 2 | IMEI 8 | command 1 | payload | CRC 2 |
--   To the tracker    | length 2 | command 1 | payload | CRC 2 |
local gw = require "moongate"
local io_elements = require "common.io_elements"

local RECORDS, EXTENDED_RECORDS, TROUBLE_CODES, IDENTIFICATION, HEARTBEAT = 1, 68, 9, 15, 16
local HEADER_SIZE, PAYLOAD_LIMIT, NO_COORDINATE = 11, 1019, -2 ^ 31

--- The command that acknowledges each of the tracker's. 5 and 6 carry a tachograph card.
local ACKNOWLEDGEMENTS = { [RECORDS] = 100, [EXTENDED_RECORDS] = 100, [5] = 107, [6] = 107,
  [TROUBLE_CODES] = 109, [IDENTIFICATION] = 115, [HEARTBEAT] = 116 }
--- The gateway's requests, and the command of each one's reply.
local GET_VERSION, TEXT, SET_IO = 103, 108, 117
local REPLY_TO = { [GET_VERSION] = 3, [TEXT] = 7, [SET_IO] = 17 }
local IS_REPLY = { [3] = true, [7] = true, [17] = true }

--- By the id of the element that caused the record.
local ALARMS = { [88] = "jamming", [134] = "harsh_braking", [136] = "harsh_acceleration",
  [410] = "towed", [411] = "collision" }

local tracker = gw.lib.tracker({
  { length = { type = "u16be", adjust = 2 }, check = { "crc16/kermit", from = 2 }, max = 2052 },
}, { wait_for_store = false }) -- it repeats the records that are not acknowledged

--- Without a fix, a tracker sends its last place with no satellites, or the lowest number there is.
---@param fields table `lat` and `lon` are as they were sent.
---@return table
local function position(fields)
  if fields.lat == NO_COORDINATE or fields.lon == NO_COORDINATE then
    fields.lat, fields.lon, fields.valid, fields.speed = 0, 0, false, nil
    fields.altitude, fields.course, fields.satellites, fields.hdop = nil, nil, nil, nil
  else
    fields.lat, fields.lon = fields.lat / 1e7, fields.lon / 1e7
    fields.valid = fields.satellites ~= 0
  end
  return (gw.lib.position(fields))
end

---@param r moongate.Reader
---@param time integer
---@param form { id: integer, count: integer }
---@return table
local function read_fix(r, time, form)
  return (position {
    time = time,
    priority = r:u8(),
    lon = r:i32be(),
    lat = r:i32be(),
    altitude = ((r:u16be() + 5000) % 0x10000 - 5000) / 10, -- from 500 m below the sea
    course = r:u16be() / 100,
    satellites = r:u8(),
    speed = r:u16be(),
    hdop = r:u8() / 10,
    event = r:uint(form.id),
    io = gw.map(),
  })
end

--- An extended record with many elements comes in parts, which all repeat its time and fix.
---@param r moongate.Reader
---@param form { id: integer, count: integer, in_parts: boolean? }
---@return table[]
local function read_records(r, form)
  local records = {}
  for _ = 1, r:skip(1):u8() do -- after the flag that says whether more are to come
    local time, _, part = r:u32be(), r:u8(), form.in_parts and r:u8() % 16 or 0
    local record, last = read_fix(r, time, form), records[#records]
    if part > 0 and last and last.time == time then
      record = last
    else
      records[#records + 1] = record
    end
    io_elements.read(r, form, record.io)
    record.alarm = io_elements.alarm(ALARMS, record)
  end
  return records
end

---@param r moongate.Reader
---@return table[]
local function read_trouble_codes(r)
  local records = {}
  for i = 1, r:u8() do
    records[i] = position { time = r:skip(1):u32be(), lon = r:i32be(), lat = r:i32be(),
      buffered = r:u8() == 2, trouble_code = r:text(5) }
  end
  return records
end

--- The commands that hold positions.
local LAYOUTS = {
  [RECORDS] = { read = read_records, id = 1, count = 1 },
  [EXTENDED_RECORDS] = { read = read_records, id = 2, count = 1, in_parts = true },
  [TROUBLE_CODES] = { read = read_trouble_codes },
}

---@param r moongate.Reader
---@param layout table?
---@return table[]
local function read_positions(r, layout)
  local positions = layout and layout.read(r, layout) or error("unknown message", 0)
  if r:left() > 0 then
    gw.fail("bad_body", "the records do not end where the frame does")
  end
  return positions
end

--- An IMEI has 15 digits, so its highest byte is 0.
function tracker.recognize(content)
  return #content >= HEADER_SIZE and content:byte(3) == 0
end

function tracker.decode(r, conn)
  if tracker.recognize(r:frame()) then
    local id, command = ("%015d"):format(r:skip(2):u64be()), r:u8()
    local key = IS_REPLY[command] and gw.lib.reply_key(conn, id, command)
    return command, { id = id, type = command, text = r:frame(), body = r, device = false }, key
  end
end

---@param command moongate.Type
---@return string?
local function acknowledgement(command)
  return ACKNOWLEDGEMENTS[command] and gw.pack(">I2 B B", 2, ACKNOWLEDGEMENTS[command], 1)
end

tracker.on[HEARTBEAT] = function()
  return acknowledgement(HEARTBEAT)
end

function tracker.on_unknown(conn, command, message)
  if LAYOUTS[command] and gw.lib.is_repeat(conn, message.text) then
    return (acknowledgement(command))
  end
  local ok, positions = pcall(read_positions, message.body, LAYOUTS[command])
  if ok then
    message.device:publish_all("position", positions)
  else
    gw.lib.publish_raw(message.device, message.body, positions, command)
  end
  return (acknowledgement(command)) -- the tracker now deletes them
end

--- A reply that no command awaits.
local function publish_reply(_, message)
  message.device:publish("reply", { text = message.body:rest() })
end
tracker.on[REPLY_TO[TEXT]], tracker.on[REPLY_TO[GET_VERSION]] = publish_reply, publish_reply

---@param conn moongate.Connection
---@param device moongate.Device?
---@param command integer
---@param payload string
---@return string # The reply's payload.
local function ask(conn, device, command, payload)
  gw.lib.check_not_attached(device)
  if #payload > PAYLOAD_LIMIT then
    gw.fail("bad_arguments", "a text has at most 1019 bytes")
  end
  local request = gw.pack(">s2", string.char(command) .. payload)
  return conn:request(request, gw.lib.reply_key(conn, conn.id, REPLY_TO[command])).body:rest()
end

--- { text = " coords" }: whatever the tracker takes by SMS, with its password and a space in front.
tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  return { text = ask(conn, device, TEXT, args.text) }
end

tracker.arguments.version = {}
function tracker.commands.version(conn, _, device)
  return { text = ask(conn, device, GET_VERSION, "") }
end

--- Sets an IO element, such as an output: { id = 405, value = 1 }
tracker.arguments.set_io = { id = "integer", value = "integer" }
function tracker.commands.set_io(conn, args, device)
  local id, value = gw.lib.check_range(args, "id", 0, 0xffff),
    gw.lib.check_range(args, "value", 0, 0xffffffff)
  local result = ask(conn, device, SET_IO, gw.pack(">I4 I4", id, value)):byte()
  if result ~= 0 then
    gw.fail("failed", ("the tracker answered with result %s"):format(result))
  end
  return { ok = true }
end

return tracker
