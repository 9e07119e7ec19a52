-- Readings that the store cannot take now. If `publish` waited for it, the polling would pause and
-- leave a gap. So they wait in `conn.state.backlog`, packed, until the store works again.
local gw = require "moongate"

--- The bytes that may wait: for one connection, and for all of this script's on one worker.
local CONNECTION_LIMIT, WORKER_LIMIT = 256 * 1024, 16 * 2 ^ 20
local BATCH = 100
--- A slow disk must not stop the polling. The store still writes what it has taken.
local WAIT = { timeout = 1 }
--- A close looks this often whether the last poll has ended.
local CHECK_SECONDS = 0.05

---@class backlog.Backlog
---@field size integer In bytes.
---@field units table<string, backlog.Unit> By id.

---@alias backlog.Unit { device: moongate.Device, readings: string[] } The oldest comes first.

local backlog = {}

local total_size = 0

---@param waiting backlog.Backlog
---@param size integer Negative if readings have left.
local function grow(waiting, size)
  -- A reload starts the total anew, while readings may still wait.
  waiting.size, total_size = waiting.size + size, math.max(total_size + size, 0)
end

---@param conn moongate.Connection
---@param device moongate.Device
---@param reading table
local function keep(conn, device, reading)
  reading.time = os.time() -- since the event's own time will be that of storing
  local waiting, packed = conn.state.backlog or { size = 0, units = {} }, gw.msgpack.encode(reading)
  if waiting.size + #packed > CONNECTION_LIMIT or total_size + #packed > WORKER_LIMIT then
    return gw.log.warn("a reading is lost: too many wait for the store", { unit = reading.unit })
  end
  local unit = waiting.units[device.id] or { device = device, readings = {} }
  conn.state.backlog, waiting.units[device.id] = waiting, unit
  table.insert(unit.readings, packed)
  grow(waiting, #packed)
end

--- Returns false if the store refuses them.
---@param device moongate.Device
---@param readings table[]
---@param options { timeout: number }?
---@return boolean
local function try_publish(device, readings, options)
  device.conn.state.is_storing = true
  ---@type boolean, any
  local ok, err = pcall(device.publish_all, device, "reading", readings, options)
  device.conn.state.is_storing = nil
  if not ok and err.code ~= "timeout" and err.code ~= "busy" then
    error(err, 0)
  end
  return ok or err.code == "timeout"
end

---@param conn moongate.Connection
---@param id string
---@return backlog.Unit?
local function find(conn, id)
  return conn.state.backlog and conn.state.backlog.units[id]
end

--- Stores the oldest of a unit's readings. Returns false if the store refuses them.
---@param conn moongate.Connection
---@param id string
---@param options { timeout: number }?
---@return boolean
local function store_batch(conn, id, options)
  local waiting = conn.state.backlog --[[@as backlog.Backlog]]
  local unit, readings, size = waiting.units[id], {}, 0
  for i = 1, math.min(#unit.readings, BATCH) do
    readings[i], size = gw.msgpack.decode(unit.readings[i]), size + #unit.readings[i]
  end
  if not try_publish(unit.device, readings, options) then
    return false
  end
  unit.readings = table.move(unit.readings, BATCH + 1, #unit.readings, 1, {})
  waiting.units[id] = unit.readings[1] and unit or nil
  grow(waiting, -size)
  conn.state.backlog = waiting.size > 0 and waiting or nil
  return true
end

--- Stores as many of a unit's waiting readings as the store takes.
---@param conn moongate.Connection
---@param id string
function backlog.flush(conn, id)
  while not conn.state.has_closed and find(conn, id) and gw.store_state(id) == "ready" do
    if not store_batch(conn, id, WAIT) then
      return
    end
  end
end

--- Stores a reading after those that wait, or else has it wait too.
---@param conn moongate.Connection
---@param device moongate.Device
---@param reading table
function backlog.publish(conn, device, reading)
  backlog.flush(conn, device.id)
  if find(conn, device.id) or gw.store_state(device.id) ~= "ready"
    or not try_publish(device, { reading }, WAIT) then
    keep(conn, device, reading)
  end
end

--- The polling has ended, so the readings now wait for the store however long that takes.
---@param conn moongate.Connection
function backlog.on_close(conn)
  conn.state.has_closed = true
  -- The last poll may have a batch and its own reading under way, which time out in turn.
  for _ = 1, (2 * WAIT.timeout + 1) / CHECK_SECONDS do
    if not conn.state.is_storing then
      break
    end
    gw.sleep(CHECK_SECONDS)
  end
  while conn.state.backlog do
    local waiting = conn.state.backlog
    local id = next(waiting.units) --[[@as string]]
    if not store_batch(conn, id) then
      grow(waiting, -waiting.size)
      return gw.log.error("readings are lost: they cannot wait for the store any longer")
    end
  end
end

return backlog
