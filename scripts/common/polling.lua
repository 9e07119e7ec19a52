-- What the scripts for meters share. The gateway is the master of a bus behind a bridge: it asks
-- each unit in turn, and publishes a `reading` for it. A bridge that dials in first sends its name.
-- One that the gateway dials sends none, and has `settings.id` instead.
local backlog = require "common.backlog"
local gw = require "moongate"

local settings = gw.settings
local INTERVAL, TIMEOUT = settings.interval or 60, settings.timeout or 3
local MISSES_UNTIL_OFFLINE = 3
--- These errors cost a request's points. Any other ends the round.
local POINT_ERRORS = { exception = true, bad_body = true, timeout = true }

---@alias polling.Address integer|string A unit's address on the bus.
---@alias polling.Block { points: { name: string }[] } The points that one request reads.
---@alias polling.Unit { address: polling.Address, blocks: polling.Block[] }
---@alias polling.Need fun(condition: any, rule: string): any Fails the load unless it holds.

--- The part of polling that differs between protocols.
---@class polling.Driver
---@field is_address fun(address: any): any
---@field address_rule string What `is_address` asks for, in words.
---@field keys table<string, true> Those that a point may have in the settings.
---@field new_point fun(given: table, need: polling.Need): table
---@field into_blocks fun(points: table[]): polling.Block[]
---@field read fun(conn: moongate.Connection, address: any, block: any, values: table) Adds by name.

local polling = {
  TIMEOUT = TIMEOUT,
  SETTINGS = { "units", "id", "registration", "heartbeat", "interval", "timeout", "quiet", "gap" },
}

---@param driver polling.Driver
---@param address polling.Address
---@param name string
---@param given any
---@return table
local function read_point(driver, address, name, given)
  local function need(condition, rule)
    return condition or error(("settings.units[%s].%s: %s"):format(address, name, rule))
  end
  for key in pairs(need(type(given) == "table" and given, "must be a table")) do
    need(driver.keys[key], ('unknown key "%s"'):format(key))
  end
  local point = driver.new_point(given, need)
  point.name = name
  return point
end

--- Checks `settings.units` as the script loads.
---@param driver polling.Driver
---@return polling.Unit[]
local function read_units(driver)
  local units = {}
  for address, map in pairs(settings.units or {}) do
    assert(driver.is_address(address) and type(map) == "table",
      ("settings.units maps %s to tables"):format(driver.address_rule))
    local points = {}
    for name, given in pairs(map) do
      points[#points + 1] = read_point(driver, address, name, given)
    end
    units[#units + 1] = { address = address, blocks = driver.into_blocks(points) }
  end
  table.sort(units, function(a, b) return a.address < b.address end)
  return units
end

--- One unit's values, and the errors of those that it refused. Nil if it does not answer at all.
---@param conn moongate.Connection
---@param driver polling.Driver
---@param unit polling.Unit
---@return table?
local function read_unit(conn, driver, unit)
  local reading = { unit = unit.address, values = {} }
  local ok, err = true, nil ---@type boolean, any
  for i, block in ipairs(unit.blocks) do
    -- A reply need not say what it answers, so after a timeout it could pass for the next block's.
    if ok or err.code ~= "timeout" then
      ok, err = pcall(driver.read, conn, unit.address, block, reading.values)
    end
    if not ok then
      if not POINT_ERRORS[err.code] then
        error(err, 0)
      elseif err.code == "timeout" and i == 1 then
        return nil
      end
      reading.errors = reading.errors or {}
      for _, point in ipairs(block.points) do
        reading.errors[point.name] = err.message
      end
    end
  end
  return reading
end

--- Gives nil for a unit that is disabled in the registry, so that the others are still polled.
---@param conn moongate.Connection
---@param id string
---@return moongate.Device?
local function attach(conn, id)
  local ok, result = pcall(conn.attach, conn, id)
  if not ok and (result --[[@as moongate.Error]]).code ~= "unauthorized" then
    error(result, 0)
  end
  return ok and result or nil
end

---@param conn moongate.Connection
---@param driver polling.Driver
---@param unit polling.Unit
local function poll(conn, driver, unit)
  local address, misses = unit.address, conn.state.misses
  local id, reading = conn.id .. "-" .. address, read_unit(conn, driver, unit)
  if reading then
    local device = attach(conn, id)
    if device then
      device.state.unit, misses[address] = address, 0
      backlog.publish(conn, device, reading)
    end
  else
    gw.log.warn("a unit does not answer", { unit = address })
    backlog.flush(conn, id)
    misses[address] = misses[address] and misses[address] + 1
    if misses[address] == MISSES_UNTIL_OFFLINE then
      misses[address] = nil
      local device = attach(conn, id)
      if device then
        device:detach("timeout")
      end
    end
  end
end

---@param conn moongate.Connection
---@param delay number
local function plan_poll(conn, delay)
  conn.state.next_poll = os.time() + delay
  conn:after(delay, "poll")
end

---@param conn moongate.Connection
---@param id string
local function log_in(conn, id)
  conn:login(id)
  conn.state.misses = {} -- by unit, for those that are online
  plan_poll(conn, 0)
end

---@param condition boolean
---@param rule string
local function check_setting(condition, rule)
  if not condition then
    error("settings." .. rule, 3) -- in the script that called `polling.options`
  end
end

--- Completes the options for `gw.protocol` with the settings that all bridges have.
---@param options table `frame` is a list. `gap` and `after_timeout` are the protocol's defaults.
---@return moongate.ProtocolOptions
function polling.options(options)
  check_setting(type(settings.id or "") == "string", "id is a string")
  check_setting(type(INTERVAL) == "number" and INTERVAL > 0, "interval is a number of seconds")
  check_setting(type(TIMEOUT) == "number" and TIMEOUT > 0, "timeout is a number of seconds")
  if options.garbage == "skip" then -- noise that looks like a long reply must not hold one up
    options.partial_timeout = TIMEOUT / 2
  end
  if settings.heartbeat then
    table.insert(options.frame, 1, { start = settings.heartbeat, drop = true })
  end
  if not settings.id then
    local registration = settings.registration or { size = 15 }
    registration.name = "registration"
    options.login, options.login_frame = "registration", { registration }
  end
  options.identity_only, options.request_timeout = true, TIMEOUT
  options.wait_for_store = true -- a meter never repeats a reading
  options.gap = settings.gap or options.gap
  options.after_timeout = settings.quiet or options.after_timeout
  return options
end

--- Gives a protocol its login, its timer and its `decode`.
---@param bridge moongate.Protocol
---@param driver polling.Driver
---@param decode moongate.Decoder For frames of the bus. A reply's body has a reader as `data`.
function polling.serve(bridge, driver, decode)
  local units = read_units(driver)

  function bridge.decode(r, conn, rule)
    if rule == "registration" then
      return rule, r:rest()
    end
    return decode(r, conn, rule)
  end

  if settings.id then
    function bridge.on_connect(conn)
      log_in(conn, settings.id) -- The config names it, so it need not be listed too.
    end
  else
    function bridge.on.registration(conn, bytes)
      local id = bytes:find("^[!-~]+$") and bytes or gw.hex.encode(bytes)
      if not gw.authenticate(id) then
        return conn:close("unauthorized")
      end
      log_in(conn, id)
    end
  end

  bridge.on_close = backlog.on_close

  function bridge.on_unmatched(conn, _, reply)
    gw.lib.publish_raw(conn, reply.data, "no request awaits it")
  end

  -- A shorter interval must not wait for the end of the old one. The bridges are spread over it.
  function bridge.on_reload(conn)
    if (conn.state.next_poll or 0) > os.time() + INTERVAL then
      plan_poll(conn, math.random() * INTERVAL)
    end
  end

  function bridge.timers.poll(conn)
    plan_poll(conn, INTERVAL)
    for _, unit in ipairs(units) do
      local ok, err = pcall(poll, conn, driver, unit) ---@type boolean, any
      if not ok and err.code ~= "unauthorized" then -- a disabled unit does not stop the others
        error(err, 0)
      end
    end
  end
end

--- The unit that a command is for. It is given to the unit, or to the bridge with `unit`.
---@param driver polling.Driver
---@param args table
---@param device moongate.Device?
---@return any address
function polling.target(driver, args, device)
  local address = device and device.state.unit or args.unit
  if not driver.is_address(address) then
    gw.fail("bad_arguments", "give the bridge a unit: " .. driver.address_rule)
  end
  return address
end

return polling
