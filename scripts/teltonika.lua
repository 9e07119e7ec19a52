-- Teltonika trackers: records in Codec 7, 8, 8 Extended and 16, and commands in Codec 12.
--
--   TCP  | zeros 4 | length 4 | codec 1 | count 1 | data | count 1 | CRC 4 |
--   UDP  | length 2 | packet 2 | 01 | number 1 | 00 0f | IMEI 15 | codec 1 | and so on, no CRC
local gw = require "moongate"
local io_elements = require "common.io_elements"

local COMMANDS, COMMAND, RESPONSE = 0x0c, 0x05, 0x06
local IMEI = ("%d"):rep(15)
local DATAGRAM_HEAD = "^......%z\15" .. IMEI .. ".."
--- No response to an SMS command has these bytes.
local NOT_TEXT = "[^\t\r\n -~\x80-\xbf\xc2-\xf4]"
local YEAR_2007 = 1167609600

--- By the AVL id that caused the record, as the FMB, FMC and FMM families number them.
local ALARMS = { [236] = { "sos" }, [246] = { "towed" }, [247] = "collision", [249] = { "jamming" },
  [252] = { "power_cut" }, [253] = { "harsh_acceleration", "harsh_braking", "harsh_cornering" },
  [255] = "overspeed" }

local FRAME = { name = "frame", start = "\0\0\0\0", length = { at = 4, type = "u32be", adjust = 4 },
  check = { "crc16/arc", from = 8, type = "u32be" }, max = 16384 }
local KEEPALIVE = { start = "\xff", drop = true }

local tracker = gw.protocol(gw.transport == "udp" and {
  login = "datagram",
  identity_only = true,
  frame = { FRAME, KEEPALIVE, { name = "datagram", length = { type = "u16be" }, max = 16384 } },
} or {
  login = "imei",
  identity_only = true,
  login_frame = { { name = "imei", start = "\0\15", size = 17 } },
  frame = { FRAME, KEEPALIVE },
  garbage = "skip",
})

---@class teltonika.Codec
---@field read fun(r: moongate.Reader, codec: teltonika.Codec): table Reads one record.
---@field id integer The bytes of an element's id.
---@field count integer The bytes of a count of elements.
---@field variable boolean? Whether elements of any size follow the others.
---@field generation boolean?
---@field wide boolean? Whether elements of 16 bytes follow the others.
---@field otherwise teltonika.Codec? To be tried if the records do not end where the frame does.

---@param r moongate.Reader
---@param codec teltonika.Codec
---@return table
local function read_record(r, codec)
  local record = {
    time = tonumber(r:u64be()) / 1000,
    priority = r:u8(),
    lon = r:i32be() / 1e7,
    lat = r:i32be() / 1e7,
    altitude = r:i16be(),
    course = r:u16be(),
    satellites = r:u8(),
    speed = r:u16be(),
    event = r:uint(codec.id),
    generation = codec.generation and r:u8(),
    io = gw.map(),
  }
  io_elements.read(r:skip(codec.count), codec, record.io) -- after their total
  for _ = 1, (codec.variable or codec.wide) and r:uint(codec.count) or 0 do
    local id = r:uint(codec.id)
    record.io[id] = r:hex(codec.wide and 16 or r:u16be())
  end
  record.valid, record.alarm = record.satellites > 0, io_elements.alarm(ALARMS, record)
  return gw.lib.position(record)
end

--- The fields of a Codec 7 fix. Each is there if its bit is set in a mask, from the lowest on.
---@type fun(r: moongate.Reader, into: table)[]
local MASKED_FIELDS = {
  function(r, into) into.lat, into.lon, into.valid = r:f32(), r:f32(), true end,
  function(r, into) into.altitude = r:i16be() end,
  function(r, into) into.course = r:u8() * 360 / 256 end,
  function(r, into) into.speed = r:u8() end,
  function(r, into) into.satellites = r:u8() end,
  function(r, into) into.cell = { lac = r:u16be(), id = r:u16be() } end,
  function(r, into) into.signal = r:u8() end,
  function(r, into) into.operator = r:u32be() end,
}

--- Codec 7, of the GH personal trackers. A first mask says whether the record has a fix, and
--- which groups of elements.
---@param r moongate.Reader
---@param codec teltonika.Codec
---@return table
local function read_masked_record(r, codec)
  local priority, seconds, _, four, two, one, has_fix = r:bits(2, 30, 4, 1, 1, 1, 1)
  local record = { time = YEAR_2007 + seconds, priority = priority, lat = 0, lon = 0,
    valid = false, io = gw.map() }
  local mask = has_fix == 1 and r:u8() or 0
  for i, read in ipairs(MASKED_FIELDS) do
    if bit.band(mask, 2 ^ (i - 1)) ~= 0 then
      read(r, record)
    end
  end
  for i, is_there in ipairs { one, two, four } do
    if is_there == 1 then
      io_elements.read_group(r, codec, 2 ^ (i - 1), record.io)
    end
  end
  record.valid = record.valid and record.satellites ~= 0
  record.alarm = record.io[222] == 1 and "sos" or nil
  return gw.lib.position(record)
end

---@type table<integer, teltonika.Codec>
local CODECS = {
  [0x07] = { read = read_masked_record, id = 1, count = 1 },
  [0x08] = { read = read_record, id = 1, count = 1,
    otherwise = { read = read_record, id = 1, count = 1, wide = true } },
  [0x8e] = { read = read_record, id = 2, count = 2, variable = true },
  [0x10] = { read = read_record, id = 2, count = 1, generation = true },
}

---@param r moongate.Reader
---@param codec teltonika.Codec?
---@return table[]
local function read_records(r, codec)
  if not codec then
    error("unknown codec", 0)
  end
  local records = {}
  for i = 1, r:u8() do
    records[i] = codec.read(r, codec)
  end
  if r:u8() ~= #records or r:left() > 0 then
    gw.fail("bad_body", "the records do not end where the frame does")
  end
  return records
end

--- Stores the records, and returns the count that acknowledges them.
---@param device moongate.Sender
---@param r moongate.Reader
---@return integer
local function store_records(device, r)
  local codec, count, start = CODECS[r:u8()], r:peek(), r:offset()
  local ok, records = pcall(read_records, r, codec)
  if not ok and codec and codec.otherwise then
    ok, records = pcall(read_records, gw.reader(r:frame()):skip(start), codec.otherwise)
  end
  if ok then
    device:publish_all("position", records)
  else
    gw.lib.publish_raw(device, r, records)
  end
  return count --[[@as integer]]
end

--- Codecs 12 to 15 carry messages, which are never acknowledged.
---@param r moongate.Reader
---@return boolean
local function has_records(r)
  return r:left() >= 2 and (r:peek() < COMMANDS or r:peek() > 0x0f)
end

--- Data from the serial port comes in the same frames as a response. It is binary, or a whole line.
---@param bytes string
---@return boolean
local function is_serial_data(bytes)
  return bytes:find(NOT_TEXT) ~= nil or bytes:sub(-1):find("[\r\n]") ~= nil
end

function tracker.recognize(content, rule)
  return rule == "frame" or content:find(rule == "imei" and IMEI or DATAGRAM_HEAD) ~= nil
end

function tracker.decode(r, conn, rule)
  if rule == "imei" then
    return "imei", r:rest()
  elseif rule == "datagram" then
    return r:frame():find(DATAGRAM_HEAD) and "datagram" or "other", r
  elseif has_records(r:skip(4)) then
    return "records", r
  elseif r:peek() == COMMANDS and r:left() >= 8 then
    local kind, size = r:skip(2):u8(), r:u32be()
    if kind == RESPONSE and size == r:left() - 1 then
      local bytes = r:bytes(size)
      local may_answer = conn.state.serial_commands or not is_serial_data(bytes)
      return may_answer and "response" or "serial", bytes, may_answer and "response"
    end
  end
  return "other", r
end

function tracker.on.imei(conn, imei)
  if not gw.authenticate(imei) then
    conn:write("\0")
    return conn:close("unauthorized")
  end
  conn:login(imei)
  conn:write("\1")
end

function tracker.on.records(conn, r)
  conn:write(gw.pack(">I4", store_records(conn, r))) -- the tracker now deletes them
end

function tracker.on.datagram(conn, r)
  local packet, number, imei = r:skip(2):u16be(), r:skip(1):u8(), r:skip(2):bytes(15)
  local device = gw.lib.admitted(conn, imei) or gw.lib.admit(conn, imei)
  if device and has_records(r) then
    local frame, start = r:frame(), r:offset()
    local count = gw.lib.is_repeat(conn, imei .. frame:sub(start + 1)) and frame:byte(start + 2)
      or store_records(device, r)
    conn:write(gw.pack(">I2 I2 B B B", 5, packet, 1, number, count))
  elseif device then
    gw.lib.publish_raw(device, r, "unknown message")
  elseif not conn.id then
    conn:close("unauthorized")
  end
end

function tracker.on.other(conn, r)
  gw.lib.publish_raw(conn, r, "unknown message")
end

function tracker.on.serial(conn, bytes)
  conn:publish("serial", { hex = gw.hex.encode(bytes) })
end

--- A response that no command awaits is from the serial port too.
function tracker.on_unmatched(conn, _, bytes)
  tracker.on.serial(conn, bytes)
end

--- A command that is itself binary or a whole line may be meant for the serial port, so any data
--- may answer it. `conn.state.serial_commands` counts those that are under way.
---@param conn moongate.Connection
---@param request string
---@return string
local function ask_serial_port(conn, request)
  local state = conn.state
  state.serial_commands = (state.serial_commands or 0) + 1
  local ok, result = pcall(conn.request, conn, request, "response")
  state.serial_commands = state.serial_commands > 1 and state.serial_commands - 1 or nil
  return ok and result or error(result, 0)
end

--- { text = "getinfo" }: whatever the tracker takes by SMS.
tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args, device)
  gw.lib.check_not_attached(device)
  local request = gw.pack(">s4", gw.pack(">B B B s4 B", COMMANDS, 1, COMMAND, args.text, 1))
  return { text = is_serial_data(args.text) and ask_serial_port(conn, request)
    or conn:request(request, "response") }
end

return tracker
