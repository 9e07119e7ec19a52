-- Recognises readings that a charger sends again because it missed the answer. A charger has one
-- call under way at a time, so a repeat equals the last call that had readings.
--
-- That call's fingerprint is in `conn.state.last_readings`. Between two connections it waits in
-- `gw.shared`, since a saved value would cost each call a read and a write of the disk.
local fields = require "ocpp.fields"
local gw = require "moongate"

local KEY, TTL = "ocpp:last_readings:", 86400

local last_readings = {}

--- A number that is made of the readings' time and the payload's text. The message's id is left
--- out, since many chargers give a repeat a new one.
---@param call ocpp.Call
---@param report ocpp.Report
---@return number? # Nil without a time, since new readings could then equal the old ones.
function last_readings.fingerprint(call, report)
  local first = report.readings and report.readings[1]
  if first and (first.time or 0) >= fields.EARLIEST then
    local payload = call.text:sub(call.text:find("{", 1, true) or 1)
    return gw.crc("crc32/iso-hdlc", payload) * 2 ^ 20 + math.floor(first.time) % 2 ^ 20
  end
end

---@param conn moongate.Connection
---@param fingerprint number
---@return boolean
function last_readings.is_repeat(conn, fingerprint)
  return fingerprint == (conn.state.last_readings or gw.shared.get(KEY .. conn.id))
end

---@param conn moongate.Connection
function last_readings.on_close(conn)
  if conn.state.last_readings then
    pcall(gw.shared.set, KEY .. conn.id, conn.state.last_readings, TTL) -- It may be full.
  end
end

return last_readings
