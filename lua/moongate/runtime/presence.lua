-- The devices behind a connection: the one that logged in, and those attached to it.
local c_api = require "moongate.runtime.c_api"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local parts = require "moongate.runtime.parts"
local scheduler = require "moongate.runtime.scheduler"
local store_wait = require "moongate.runtime.store_wait"
local values = require "moongate.api.values"

local C, script = c_api.C, c_api.script

local ID_LIMIT, ATTACHED_LIMIT = 256, 4096
local READ_ONLY = connections.READ_ONLY

local presence = { ID_RULE = "an id is UTF-8 text of 1 to 256 bytes, with no control characters" }

---@class moongate.Devices A connection has this part once it attaches a device, or has ended.
---@field count integer
---@field by_id table<string, moongate.Device> The attached devices.
---@field reason string? Why the connection has ended, if it has.

--- Each device is saved with its `state`, and `presence.restore` puts it online again.
---@param devices moongate.Devices
local function save(devices)
  return { count = devices.count, by_id = devices.by_id }
end

local Devices = parts.define("devices", { step = parts.DEVICES, save = save })

--- A connection has this empty part from `conn:login` until the handler that called it has ended.
local LoggingIn = parts.define("logging_in", { step = parts.WAITS, save = parts.NOT_SAVED })

--- The id that a script means, or nil if it is none. An integer stands for its digits.
---@param id any
---@return string?
function presence.id_of(id)
  if values.is_integer(id, 0, 2 ^ 53) or values.is_wide(id) then
    return values.text(id)
  end
  local fits = type(id) == "string" and #id > 0 and #id <= ID_LIMIT
  return fits and C.vm_is_name(id, #id) and id or nil
end

---@param device moongate.Connection|moongate.Device
---@param reason string?
---@param final boolean Whether its last event is out, so that `offline` may be stored.
local function unregister(device, reason, final)
  if device.id then
    C.script_unregister(script, device.id, #device.id, device.session, reason, final)
  end
end

--- Puts the connection's own device, or one that is attached to it, online with a new session.
---@param conn moongate.Connection
---@param device moongate.Connection|moongate.Device
local function register(conn, device)
  local id, devices = device.id, parts.get(conn, Devices)
  local _, tenant = connections.origin(device)
  local slot, is_attached = connections.slot(conn), device ~= conn
  local session = C.script_register(script, slot, id, #id, tenant, #tenant, is_attached)
  if is_attached then
    device[1].session = session
  else
    rawset(conn, READ_ONLY.session, session)
  end
  if devices and devices.reason then
    unregister(device, devices.reason, false)
  end
end

local function check_room()
  if C.script_store_is_jammed(script) then
    error(errors.failure("busy", "the store is too far behind to record a login"))
  end
end

---@param conn moongate.Connection
local function end_login(conn)
  parts.remove(conn, LoggingIn)
  parts.notify(conn, "admit")
end

---@param conn moongate.Connection
---@param id string
---@param tenant string?
function presence.login(conn, id, tenant)
  check_room()
  store_wait.check_login(conn, id)
  rawset(conn, READ_ONLY.id, id)
  if tenant then
    rawset(conn, READ_ONLY.tenant, tenant)
  end
  C.script_logged_in(script, connections.slot(conn))
  local attached = presence.find(conn, id)
  if attached then
    presence.detach(attached, "detached")
  end
  register(conn, conn)
  parts.add(conn, LoggingIn, {})
  scheduler.finally(end_login, conn)
end

--- Whether timers and commands may run: any login that the connection needs is over.
---@param conn moongate.Connection
---@return boolean
function presence.is_admitted(conn)
  return not parts.get(conn, LoggingIn)
    and (conn.id ~= nil or not connections.protocol(conn).logins)
end

--- The device with that id that is attached to the connection, if any.
---@param conn moongate.Connection
---@param id string
---@return moongate.Device?
function presence.find(conn, id)
  local devices = parts.get(conn, Devices)
  return devices and devices.by_id[id]
end

---@param conn moongate.Connection
---@return moongate.Devices
local function devices_of(conn)
  return parts.get(conn, Devices) or parts.add(conn, Devices, { count = 0, by_id = {} })
end

--- False once an attached device was kicked, or has been seen elsewhere.
---@param device moongate.Device
---@return boolean
function presence.is_online(device)
  return (C.script_is_registered(script, device.id, #device.id, device.session))
end

---@param conn moongate.Connection
---@param id string
---@param meta table The metatable for a new device.
---@param tenant string? The device's own, in place of the connection's.
---@return moongate.Device
function presence.attach(conn, id, meta, tenant)
  local devices = devices_of(conn)
  local device = devices.by_id[id]
  if not device then
    if devices.count == ATTACHED_LIMIT then
      error(errors.failure("busy", "4096 devices are attached to this connection"))
    end
    check_room()
    device = setmetatable({ { id = id, conn = conn, state = {}, session = 0 } }, meta)
    device[1].tenant = tenant
    devices.by_id[id], devices.count = device, devices.count + 1
    register(conn, device)
  elseif not devices.reason and not presence.is_online(device) then
    check_room()
    device[1].tenant = tenant
    register(conn, device)
  end
  return device
end

---@param device moongate.Device
---@param reason string
function presence.detach(device, reason)
  if presence.find(device.conn, device.id) == device then
    local devices = devices_of(device.conn)
    devices.by_id[device.id], devices.count = nil, devices.count - 1
    unregister(device, reason, true)
  end
end

---@param devices moongate.Devices
---@param conn moongate.Connection
---@param final boolean
local function unregister_all(devices, conn, final)
  for _, device in pairs(devices.by_id) do
    unregister(device, devices.reason, final)
  end
  unregister(conn, devices.reason, final)
end

--- Commands can no longer reach the connection's devices. They go offline when it has closed.
---@param conn moongate.Connection
---@param reason string
function presence.on_ended(conn, reason)
  local devices = devices_of(conn)
  devices.reason = reason
  unregister_all(devices, conn, false)
end

--- The proof of each of the connection's devices that is online, by id.
---@param conn moongate.Connection
---@return table<string, integer>
function presence.save(conn)
  local proofs, devices = {}, parts.get(conn, Devices)
  local function add(device)
    local proof = device.id and C.script_proof(script, device.id, #device.id, device.session) or -1
    if proof >= 0 then
      proofs[device.id] = proof
    end
  end
  add(conn)
  for _, device in pairs(devices and devices.by_id or {}) do
    add(device)
  end
  return proofs
end

--- Puts those devices online with the sessions that they had, and announces nothing.
---@param conn moongate.Connection
---@param proofs table<string, integer>
function presence.restore(conn, proofs)
  for id, proof in pairs(proofs) do
    local device = presence.find(conn, id) or conn
    local _, tenant = connections.origin(device)
    C.script_restore_session(script, connections.slot(conn), id, #id, tenant, #tenant,
      device ~= conn, device.session, proof)
  end
end

--- The registry's versions are counted anew in each process.
---@param devices moongate.Devices
function Devices.restore(devices)
  for _, device in pairs(devices.by_id) do
    device[1].published_version = nil
  end
  return devices
end

function Devices.close(devices, conn)
  unregister_all(devices, conn, true)
end

return presence
