-- Modbus TCP: meters, PLCs, and converters with an RTU bus behind them. Most are servers, so the
-- listener dials them with `connect`, and `settings.id` names them.
--
--   | transaction 2 | zeros 2 | length 2 | unit 1 | function 1 | data |
local gw = require "moongate"
local modbus = require "common.modbus"
local polling = require "common.polling"

gw.declare_settings(polling.SETTINGS)

--- The exception with which a converter says that the unit behind it is silent.
local NO_RESPONSE = 11
local HEARTBEAT_START = gw.settings.heartbeat and gw.settings.heartbeat:byte()

local server = gw.protocol(polling.options {
  frame = { { length = { at = 4, type = "u16be" }, max = 260 } },
  after_timeout = 0, -- a late reply names its transaction
})

---@type moongate.Decoder
local function decode(r)
  if r:left() < 8 then
    return "reply", { data = r }, "none"
  end
  local transaction, protocol, unit = r:u16be(), r:u16be(), r:skip(2):u8()
  return "reply", { unit = unit, code = r:u8(), data = r }, protocol == 0 and transaction or "none"
end

--- A reply starts with this number, so it must not start like the bridge's heartbeat.
---@param state table
---@return integer
local function next_transaction(state)
  local number = ((state.transaction or 0) + 1) % 0x10000
  if bit.rshift(number, 8) == HEARTBEAT_START then
    number = (number + 0x100) % 0x10000
  end
  state.transaction = number
  return number
end

---@param conn moongate.Connection
---@param unit integer
---@param code integer
---@param data string
---@return modbus.Reply
local function request(conn, unit, code, data)
  local transaction = next_transaction(conn.state)
  local header = gw.pack(">I2 I2 I2 B B", transaction, 0, #data + 2, unit, code)
  local reply = conn:request(header .. data, transaction)
  -- 0 and 255 stand for the server itself, which may answer with its real address.
  if reply.unit ~= unit and unit ~= 0 and unit ~= 255 then
    gw.fail("bad_body", "the reply is from another unit")
  elseif reply.code == code + modbus.FAILED and reply.data:peek() == NO_RESPONSE then
    gw.fail("timeout", "the unit did not reply to its converter (Modbus exception 11)")
  end
  return reply
end

modbus.serve(server, { first_unit = 0, last_unit = 255, decode = decode, request = request })

return server
