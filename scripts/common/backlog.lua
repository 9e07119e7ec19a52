-- Readings that the store cannot take now. A meter never repeats one, so they wait in
-- `conn.state.backlog`, packed, until the store works again.
local gw = require "moongate"

--- The bytes that may wait: for one connection, and for all of this script's on one worker.
local CONNECTION_LIMIT, WORKER_LIMIT = 256 * 1024, 16 * 2 ^ 20
local BATCH = 100
--- A slow disk must not stop the polling. The store still writes what it has taken.
local WAIT = { timeout = 1 }

---@class backlog.Backlog
---@field size integer In bytes.
---@field units table<string, string[]> By a unit's id, its readings, the oldest first.

local backlog = {}

local total_size = 0

---@param waiting backlog.Backlog
---@param size integer Negative if readings have left.
local function grow(waiting, size)
  -- A reload starts the total anew, while readings may still wait.
  waiting.size, total_size = waiting.size + size, math.max(total_size + size, 0)
end

---@param conn moongate.Connection
---@param id string
---@param reading table
local function keep(conn, id, reading)
  reading.time = os.time() -- since the event's own time will be that of storing
  local waiting, packed = conn.state.backlog or { size = 0, units = {} }, gw.msgpack.encode(reading)
  if waiting.size + #packed > CONNECTION_LIMIT or total_size + #packed > WORKER_LIMIT then
    return gw.log.warn("a reading is lost: too many wait for the store", { unit = reading.unit })
  end
  conn.state.backlog, waiting.units[id] = waiting, waiting.units[id] or {}
  table.insert(waiting.units[id], packed)
  grow(waiting, #packed)
end

--- Returns false if the store refuses them.
---@param device moongate.Device
---@param readings table[]
---@return boolean
local function try_publish(device, readings)
  ---@type boolean, any
  local ok, err = pcall(device.publish_all, device, "reading", readings, WAIT)
  if not ok and err.code ~= "timeout" and err.code ~= "busy" then
    error(err, 0)
  end
  return ok or err.code == "timeout"
end

---@param conn moongate.Connection
---@param id string
---@return boolean # Whether readings of that unit wait.
function backlog.has(conn, id)
  return conn.state.backlog ~= nil and conn.state.backlog.units[id] ~= nil
end

--- Stores as many of a unit's waiting readings as the store takes.
---@param conn moongate.Connection
---@param device moongate.Device
function backlog.flush(conn, device)
  local waiting, id = conn.state.backlog, device.id
  while backlog.has(conn, id) and gw.store_state(id) == "ready" do
    local list, readings, size = waiting.units[id], {}, 0
    for i = 1, math.min(#list, BATCH) do
      readings[i], size = gw.msgpack.decode(list[i]), size + #list[i]
    end
    if not try_publish(device, readings) then
      return
    end
    waiting.units[id] = list[BATCH + 1] and table.move(list, BATCH + 1, #list, 1, {})
    grow(waiting, -size)
    conn.state.backlog = waiting.size > 0 and waiting or nil
  end
end

--- Stores a reading after those that wait, or else has it wait too.
---@param conn moongate.Connection
---@param device moongate.Device
---@param reading table
function backlog.publish(conn, device, reading)
  backlog.flush(conn, device)
  if backlog.has(conn, device.id) or gw.store_state(device.id) ~= "ready"
    or not try_publish(device, { reading }) then
    keep(conn, device.id, reading)
  end
end

---@param conn moongate.Connection
function backlog.on_close(conn)
  local waiting = conn.state.backlog
  if waiting then
    gw.log.warn("readings are lost: the connection closed while they waited for the store")
    grow(waiting, -waiting.size)
  end
end

return backlog
