-- DL/T 645 electricity meters, of 1997 and of 2007, behind a serial bridge.
--
--   | 68 | address 6 | 68 | control 1 | length 1 | data | sum 1 | 16 |
--
-- Fields go lowest byte first, and 0x33 is added to each byte of the data. A data identifier of 4
-- digits is asked for as in 1997, and one of 8 as in 2007.
--
--   settings = { units = { ["000012345678"] = { voltage = { id = "02010100" } } } }
local gw = require "moongate"
local polling = require "common.polling"

gw.declare_settings(polling.SETTINGS)
gw.declare_settings { "password", "operator", "zone" }
local settings = gw.settings
local ZONE = settings.zone or "+08:00"
gw.time.offset(ZONE)

--- The functions, by the digits of the data identifier.
local READ, WRITE = { [4] = 0x01, [8] = 0x11 }, { [4] = 0x04, [8] = 0x14 }
local SET_TIME, READ_ADDRESS, RELAY = 0x08, 0x13, 0x1c
local EVERY_METER, ANY_METER = "999999999999", "aaaaaaaaaaaa"
local TRIP, ALLOW_CLOSING = 0x1a, 0x1b
local RELAY_VALIDITY = 3600 -- seconds, by the meter's clock

--- The formats of the everyday identifiers. With "-", the highest bit is the sign.
local FORMATS = {
  { "^000[034]....$", "-XXXXXX.XX" }, -- 2007: combined energy, kWh or kvarh
  { "^000[125-9a]....$", "XXXXXX.XX" }, -- other energy
  { "^02010[1-3]00$", "XXX.X" }, -- voltage, V
  { "^02020[1-3]00$", "-XXX.XXX" }, -- current, A
  { "^020[3-5]0[0-3]00$", "-XX.XXXX" }, -- power, kW, kvar or kVA
  { "^02060[0-3]00$", "-X.XXX" }, -- power factor
  { "^02800002$", "XX.XX" }, -- frequency, Hz
  { "^9...$", "XXXXXX.XX" }, -- 1997: energy
  { "^b61[1-3]$", "XXX" }, -- voltage
  { "^b62[1-3]$", "XX.XX" }, -- current
  { "^b63[0-3]$", "-XX.XXXX" }, -- active power
  { "^b64[0-3]$", "-XX.XX" }, -- reactive power
  { "^b65[0-3]$", "-X.XXX" }, -- power factor
}

---@alias dlt645.Point { name: string?, id: string, size: integer?, unit: number, signed: boolean }

local ADD, SUBTRACT = {}, {}
for byte = 0, 255 do
  local plain, sent = string.char(byte), string.char((byte + 0x33) % 256)
  ADD[plain], SUBTRACT[sent] = sent, plain
end

local bridge = gw.protocol(polling.options {
  frame = {
    { preamble = "\xfe\xfe\xfe\xfe", start = "\x68", length = { at = 9, type = "u8", adjust = 2 },
      check = { "sum8", from = 0 }, stop = "\x16" },
    { start = "\xfe", drop = true },
  },
  garbage = "skip",
  gap = 0.05,
  after_timeout = 1, -- one dead meter must not drop the link
})

---@param text any
---@param digits integer
---@return boolean
local function is_hex(text, digits)
  return type(text) == "string" and #text == digits and not text:find("%X")
end

--- Digits as people write them, to the bytes of a field.
---@param digits string
---@return string
local function field(digits)
  return gw.hex.decode(digits):reverse()
end

--- A reply names its meter, which the request for the address cannot.
---@param address string
---@param code integer
---@return string
local function key_of(address, code)
  return (code == READ_ADDRESS and "" or address) .. ":" .. code
end

---@type moongate.Decoder
local function decode(r)
  local address = gw.hex.encode(r:bytes(6):reverse())
  local is_reply, failed, more, code = r:skip(1):bits(1, 1, 1, 5)
  -- Anything else is a request: our own, which some RS-485 bridges echo.
  if is_reply == 1 then
    return "reply", { failed = failed == 1, more = more == 1, data = r:skip(1), address = address },
      key_of(address, code)
  end
end

---@param address string
---@param code integer
---@param data string
---@return string
local function frame(address, code, data)
  return field(address) .. gw.pack("B B s1", 0x68, code, (data:gsub(".", ADD)))
end

--- Raises `timeout`, or `exception` if the meter refuses.
---@param conn moongate.Connection
---@param address string
---@param code integer
---@param data string
---@return string data
---@return table reply
local function ask(conn, address, code, data)
  local reply = conn:request(frame(address, code, data), key_of(address, code))
  data = reply.data:rest():gsub(".", SUBTRACT)
  if reply.failed then
    gw.fail("exception", "DL/T 645 error 0x" .. gw.hex.encode(data))
  end
  return data, reply
end

--- The digits of an identifier's value, highest first, and whether the meter has further frames.
---@param conn moongate.Connection
---@param address string
---@param id string
---@return string
---@return boolean
local function read(conn, address, id)
  local asked = field(id)
  local data, reply = ask(conn, address, READ[#id], asked)
  if data:sub(1, #asked) ~= asked then
    gw.fail("bad_body", "the reply is for another identifier")
  end
  return gw.hex.encode(data:sub(#asked + 1):reverse()), reply.more
end

--- The number in a value's digits, or nil unless they have the point's format.
---@param digits string
---@param point dlt645.Point
---@return number?
local function number_in(digits, point)
  local first = #digits == point.size and tonumber(digits:sub(1, 1), 16)
  local negative = first and point.signed and first >= 8
  digits = negative and first - 8 .. digits:sub(2) or digits
  local value = first and not digits:find("%D") and tonumber(digits) / point.unit or nil
  return value and negative and 0 - value or value
end

--- A point has no `size` if its format is neither given nor known.
---@param given { id: any, format: any }
---@param need polling.Need
---@return dlt645.Point
local function new_point(given, need)
  need(is_hex(given.id, 4) or is_hex(given.id, 8), 'id is 4 or 8 hex digits, such as "02010100"')
  local id, format = given.id:lower(), given.format
  for _, known in ipairs(FORMATS) do -- an f asks for a block of values
    format = format or not id:find("f") and id:find(known[1]) and known[2] or nil
  end
  local sign, whole, fraction = tostring(format or "X"):match("^(%-?)(X+)%.?(X*)$")
  need(sign and #whole + #fraction <= 14, 'format is up to 14 digits, such as "-XXX.X"')
  local size = math.ceil((#whole + #fraction) / 2) * 2
  return { id = id, size = format and size, unit = 10 ^ #fraction, signed = sign == "-" }
end

---@type polling.Driver
local driver = {
  is_address = function(address)
    return type(address) == "string" and #address == 12 and not address:find("%D")
  end,
  address_rule = 'addresses of 12 digits, such as "000012345678",',
  keys = { id = true, format = true },
  new_point = function(given, need)
    local point = new_point(given, need)
    return need(point.size and point, 'this id needs a format, such as "-XXX.X"')
  end,
  into_blocks = function(points)
    table.sort(points, function(a, b) return a.id < b.id end)
    for i, point in ipairs(points) do
      points[i] = { points = { point } }
    end
    return points
  end,
  read = function(conn, address, block, values)
    local point = block.points[1]
    local digits = read(conn, address, point.id)
    values[point.name] = number_in(digits, point)
      or gw.fail("bad_body", ('the value "%s" does not have the format'):format(digits))
  end,
}
polling.serve(bridge, driver, decode)

-- Commands

---@type polling.Need
local function need_argument(condition, rule)
  return condition or gw.fail("bad_arguments", rule)
end

assert(is_hex(settings.password or "00000000", 8), 'settings.password is 8 digits: "02123456"')
assert(is_hex(settings.operator or "00000000", 8), "settings.operator is 8 digits")

--- The password's level and digits, and as in 2007 the operator's code.
---@param with_operator boolean
---@return string
local function credentials(with_operator)
  local password = settings.password
  if not password then
    gw.fail("no_password", "this needs settings.password")
  end
  return field(password:sub(1, 2)) .. field(password:sub(3))
    .. (with_operator and field(settings.operator or "00000000") or "")
end

---@param seconds number
---@return string
local function time_field(seconds)
  return field(("%04d%02d%02d%02d%02d%02d"):format(gw.time.date(ZONE, seconds)):sub(3))
end

bridge.arguments.read = { unit = "string?", id = "string", format = "string?" }
function bridge.commands.read(conn, args, device)
  local address, point = polling.target(driver, args, device), new_point(args, need_argument)
  local digits, more = read(conn, address, point.id)
  return { value = number_in(digits, point), digits = digits, more = more or nil }
end

bridge.arguments.write = { unit = "string?", id = "string", digits = "string" }
function bridge.commands.write(conn, args, device)
  local address, id = polling.target(driver, args, device), new_point(args, need_argument).id
  need_argument(#args.digits % 2 == 0 and #args.digits <= 76 and not args.digits:find("%X"),
    "digits is an even number of hex digits, up to 76")
  ask(conn, address, WRITE[#id], field(id) .. credentials(#id == 8) .. field(args.digits))
  return { ok = true }
end

bridge.arguments.relay = { unit = "string?", on = "boolean" }
function bridge.commands.relay(conn, args, device)
  local action = string.char(args.on and ALLOW_CLOSING or TRIP, 0)
  ask(conn, polling.target(driver, args, device), RELAY,
    credentials(true) .. action .. time_field(os.time() + RELAY_VALIDITY))
  return { ok = true }
end

--- For a bus with one meter, since all would answer at once.
bridge.arguments.address = {}
function bridge.commands.address(conn)
  local _, reply = ask(conn, ANY_METER, READ_ADDRESS, "")
  return { unit = reply.address }
end

--- No meter answers a broadcast. It goes as a request only to get its turn on the bus.
bridge.arguments.set_time = {}
function bridge.commands.set_time(conn)
  local broadcast = frame(EVERY_METER, SET_TIME, time_field(os.time()))
  local _, err = pcall(conn.request, conn, broadcast, "broadcast", { timeout = 0.1 })
  return err.code == "timeout" and { ok = true } or error(err, 0)
end

return bridge
