-- Modbus RTU meters behind a serial bridge (a DTU), which passes bytes to and from the bus.
--
--   | unit 1 | function 1 | data | CRC 2 |
--
-- Some RS-485 bridges hear their own requests, and send each back ahead of its reply. That echo is
-- dropped. `conn.state` has what it takes to tell:
--
--   asked    The requests that wait for their turn or their reply, and the last that got none.
--   echoes   Whether this bridge echoes; nil until a request has shown it.
--   echoed   The request whose echo has come, while its reply has not.
local gw = require "moongate"
local modbus = require "common.modbus"
local polling = require "common.polling"

gw.declare_settings(polling.SETTINGS)

local FAILED, CHECK = modbus.FAILED, { "crc16/modbus", type = "u16le" }
--- By function. A reply of size 0 counts its data in its third byte.
local REPLY_SIZES = { 0, 0, 0, 0, 8, 8, [15] = 8, [16] = 8, [17] = 0, [23] = 0 }
--- The writes whose reply equals the request, each with the function that reads the same table.
local SINGLE_WRITES = { [5] = 1, [6] = 3 }
local NONE = {}

--- RTU ends a frame with silence, which TCP does not keep. The function tells the size instead.
---@param bytes string
---@return integer|false|nil # False if this is no reply, and nil until there are enough bytes.
local function reply_size(bytes)
  local _, code, count = bytes:byte(1, 3)
  if not count then
    return nil
  end
  local size = code > FAILED and 5 or REPLY_SIZES[code] or false
  return size == 0 and 5 + count or size
end

--- A request does not tell its size as a reply does, so it is found by its bytes.
---@param bytes string
---@param conn moongate.Connection
---@return integer|false|nil
local function echo_size(bytes, conn)
  local may_be = false
  for _, request in ipairs(conn.state.asked or NONE) do
    if bytes:sub(1, #request) == request then
      return #request + 2
    end
    may_be = may_be or request:sub(1, #bytes) == bytes
  end
  if not may_be then
    return false
  end
end

local bridge = gw.protocol(polling.options {
  frame = {
    { name = "echo", size = echo_size, check = CHECK },
    { name = "rtu", size = reply_size, check = CHECK },
  },
  garbage = "skip",
  gap = 0.05,
  after_timeout = 1, -- one dead unit must not drop the link
})

---@type moongate.Decoder
local function decode(r, conn, rule)
  local state, frame, unit, code = conn.state, r:frame(), r:u8(), r:u8()
  -- A single write's first copy is an echo only on a bridge that echoes. The second is the reply.
  if rule == "echo" and (not SINGLE_WRITES[code] or state.echoes and state.echoed ~= frame) then
    state.echoes, state.echoed = true, frame
    return
  end
  state.echoed = nil
  return "reply", { code = code, data = r }, unit * 0x100 + code % FAILED
end

---@param list string[]
---@param item string?
local function remove(list, item)
  for i = 1, #list do
    if list[i] == item then
      return table.remove(list, i)
    end
  end
end

--- Like `pcall(conn.request, ...)`, but the request's echo is known for one meanwhile.
---@param conn moongate.Connection
---@param bytes string
---@param options table?
---@return boolean ok
---@return any reply_or_error
local function try_request(conn, bytes, options)
  local state, unit, code = conn.state, bytes:byte(1, 2)
  state.asked = state.asked or {}
  table.insert(state.asked, bytes)
  local ok, result = pcall(conn.request, conn, bytes, unit * 0x100 + code, options)
  if ok then
    remove(state.asked, bytes)
    state.echoes = state.echoes or false
  else -- Its echo may only be late, so it stays in the list until the next failure.
    remove(state.asked, state.unanswered)
    state.unanswered, state.echoed = bytes, state.echoed ~= bytes and state.echoed or nil
  end
  return ok, result
end

---@param conn moongate.Connection
---@param unit integer
---@param code integer
---@param data string
---@return modbus.Reply
local function request(conn, unit, code, data)
  if SINGLE_WRITES[code] and conn.state.echoes == nil then
    -- No poll has shown yet whether the bridge echoes, so a read of the same address does.
    local probe = string.char(unit, SINGLE_WRITES[code]) .. data:sub(1, 2) .. "\0\1"
    try_request(conn, probe, { timeout = polling.TIMEOUT })
  end
  local ok, result = try_request(conn, string.char(unit, code) .. data)
  return ok and result or error(result, 0)
end

modbus.serve(bridge, { first_unit = 1, last_unit = 247, decode = decode, request = request })
for unit in pairs(gw.settings.units or NONE) do
  assert(gw.settings.heartbeat ~= string.char(unit), "settings.heartbeat is a unit's address")
end

return bridge
