-- Checks the protocol that a script has declared, and makes the form that the gateway runs.
local adapters = require "moongate.protocol.adapters"
local closures = require "moongate.runtime.closures"
local command_rules = require "moongate.runtime.command_rules"
local errors = require "moongate.runtime.errors"
local frame_types = require "moongate.runtime.frame_types"
local scheduler = require "moongate.runtime.scheduler"
local values = require "moongate.api.values"

local protocols = {}

---@class moongate.Running
---@field script moongate.Protocol
---@field options moongate.ProtocolOptions
---@field middleware moongate.Middleware[]
---@field place string Where `gw.protocol` was called.
---@field listener string
---@field name string The script's, as the config has it.
---@field number integer Tells it from the other scripts of its listener.
---@field is_shared boolean? Its listener has `scripts`.
---@field is_gone boolean? It stands in for the script of a removed listener.
---@field transport string
---@field keep_frames number|false Seconds.
---@field is_websocket boolean?
---@field adapter moongate.Adapter
---@field framing moongate.Framing? The rules by which the C core cuts frames, if it needs any.
---@field pacing moongate.Pacing
---@field login_types moongate.Type[]
---@field logins table<moongate.Type, true>|false The same as a set, or false if it needs no login.
---@field low_priority table<moongate.Type, true>
---@field order_by function|false
---@field identity_only boolean?
---@field wait_for_store boolean?
---@field has_password boolean? Its settings have a `password`, which its commands may send.
---@field secrets string[] Those in its settings, with which it may compare a login by itself.
---@field request_timeout number
---@field subprotocols string[]
---@field defaults table<string, any> For the listener's options that the config leaves out.
---@field command_rules moongate.CommandRules
---@field handle moongate.Next The handlers inside their middleware.

local HOOKS = { on_unknown = true, on_unmatched = true, on_connect = true, on_close = true,
  on_idle = true, on_reload = true, on_upgrade = true, recognize = true, will_event = true }
local OPTIONS = { frame = true, identity_only = true, subprotocols = true, low_priority = true,
  request_timeout = true, tls_ciphers = true, lenient_utf8 = true, close_on_error = true,
  wait_for_store = true }
local REQUEST_TIMEOUT = 10
local EVERY_TYPE = setmetatable({}, { __index = function() return true end })

local demand = errors.demand_option

---@param value any
---@return table
local function as_list(value)
  return type(value) == "table" and value or { value }
end

--- Raises for an unknown key, and returns the timeouts, which the C core checks.
---@param options moongate.ProtocolOptions
---@return table<string, any>
function protocols.read_timeouts(options)
  local timeouts = {}
  for key, value in pairs(options) do
    if not (OPTIONS[key] or adapters.OPTIONS[key]) then
      local known = values.sorted_keys(values.merge({}, OPTIONS, adapters.OPTIONS))
      local is_timeout = type(key) == "string" and key:find("_[ti]") -- or an interval
      demand(is_timeout, ('unknown key "%s"%s'):format(key, errors.hint(key, known)))
      timeouts[key] = value
    end
  end
  return timeouts
end

---@param running moongate.Running
---@param key string
---@param types any[]
---@return table<moongate.Type, true>
local function read_types(running, key, types)
  local set = {}
  for _, frame_type in pairs(types) do
    demand(running.adapter.is_type(frame_type), key .. ": " .. running.adapter.TYPE_RULE)
    set[frame_type] = true
  end
  return set
end

--- The adapter goes first, because it may give the options other defaults.
---@param running moongate.Running
local function read_options(running)
  local options, adapter = running.options, running.adapter
  for key in pairs(adapters.OPTIONS) do
    demand(options[key] == nil or adapter.OPTIONS[key], key .. adapter.OPTION_RULE)
  end
  running.login_types, running.subprotocols = as_list(options.login), {}
  adapter.configure(running)
  demand(options.login == nil or running.login_types[1], "login: " .. adapter.TYPE_RULE)
  running.logins = type(options.login) == "function" and adapter.decodes_types and EVERY_TYPE
    or #running.login_types > 0 and read_types(running, "login", running.login_types)
  running.low_priority = read_types(running, "low_priority", as_list(options.low_priority))
  if options.subprotocols ~= nil then
    running.subprotocols = as_list(options.subprotocols)
    for i = 1, math.max(#running.subprotocols, 1) do
      demand(values.is_token(running.subprotocols[i]),
        'subprotocols is a list of names such as "ocpp1.6"')
    end
  end
  local order_by, is_open = options.order_by, options.identity_only
  local timeout = options.request_timeout
  demand(order_by == nil or type(order_by) == "function", "order_by must be a function")
  demand(is_open == nil or type(is_open) == "boolean", "identity_only must be true or false")
  demand(timeout == nil or values.is_seconds(timeout) and timeout > 0,
    "request_timeout must be a number of seconds above 0")
  demand(type(options.tls_ciphers or "") == "string", "tls_ciphers must be an OpenSSL cipher list")
  demand(type(options.lenient_utf8 or false) == "boolean", "lenient_utf8 must be true or false")
  demand(not options.close_on_error or values.is_token(options.close_on_error),
    'close_on_error must be a reason such as "not_stored"')
  if options.wait_for_store ~= nil then
    demand(type(options.wait_for_store) == "boolean", "wait_for_store must be true or false")
    running.wait_for_store = options.wait_for_store
  end
  running.order_by, running.identity_only = order_by or false, is_open
  running.request_timeout = timeout or REQUEST_TIMEOUT
end

--- Raises a complaint, if there is one, at the line of the function at fault or of `gw.protocol`.
---@param running moongate.Running
---@param complaint string?
---@param culprit any
local function reject(running, complaint, culprit)
  if complaint then
    error((errors.origin(culprit) or running.place) .. ": " .. complaint, 0)
  end
end

---@param running moongate.Running
---@param name string
---@param is_key fun(key: any): boolean
---@param key_rule string
local function check_functions(running, name, is_key, key_rule)
  local functions = running.script[name]
  if type(functions) ~= "table" then
    reject(running, name .. " must be a table of functions", functions)
  end
  for key, fn in pairs(functions) do
    local entry = ("%s[%s]"):format(name, type(key) == "string" and ("%q"):format(key) or key)
    if not is_key(key) then
      reject(running, entry .. ": " .. key_rule, fn)
    elseif type(fn) ~= "function" then
      reject(running, entry .. " must be a function", fn)
    end
  end
end

local function is_name(key)
  return type(key) == "string"
end

---@param running moongate.Running
local function check_handlers(running)
  local script = running.script
  check_functions(running, "on", running.adapter.is_type, running.adapter.TYPE_RULE)
  check_functions(running, "timers", is_name, "a timer's name is a string")
  check_functions(running, "commands", is_name, "a command's name is a string")
  local ok, rules = pcall(command_rules.read, script)
  reject(running, not ok and tostring(rules) or nil)
  running.command_rules = rules
  for name, value in pairs(script) do
    if HOOKS[name] and type(value) ~= "function" then
      reject(running, name .. " must be a function", value)
    elseif not HOOKS[name] and tostring(name):find("^on[_%u]") then
      local hint = errors.hint(name, values.sorted_keys(HOOKS))
      reject(running, ('unknown hook "%s"%s'):format(name, hint), value)
    end
  end
  if script.on_upgrade and not running.is_websocket then -- its checks would never run
    reject(running, 'on_upgrade needs a listener with transport = "websocket"', script.on_upgrade)
  end
  for _, login in ipairs(running.login_types) do
    if not (type(login) == "function" or script.on[login] or script.on_unknown) then
      local name = frame_types.name(login)
      reject(running, ("gw.protocol: the login type %s has no handler"):format(name))
    end
  end
end

--- Returns the function that gives a frame to the script's handler for its type.
---@param script moongate.Protocol
---@return moongate.Next
local function choose_handler(script)
  local makes_closures = {}
  for _, handler in pairs(script.on) do
    makes_closures[handler] = closures.are_made_by(handler) or nil
  end

  -- With tail calls, a handler that waits keeps no more of its script alive than it refers to.
  return function(conn, frame_type, body)
    local handler = script.on[frame_type]
    if handler then
      if makes_closures[handler] then
        closures.end_trace()
      end
      return handler(conn, body)
    elseif script.on_unknown then
      return script.on_unknown(conn, frame_type, body)
    end
    error(frame_types.unknown(frame_type))
  end
end

---@param middleware moongate.Middleware
---@param inner function
local function wrap(middleware, inner)
  local makes_closures = closures.are_made_by(middleware)

  local function go_on(conn, frame_type, body)
    local fiber = scheduler.fiber()
    local own_conn, own_type, own_body = fiber.conn, fiber.frame_type, fiber.body
    if conn == nil then
      conn = own_conn or error("a middleware's next works only until the middleware returns", 2)
      frame_type, body = own_type, own_body
    end
    local result = inner(conn, frame_type, body)
    fiber.conn, fiber.frame_type, fiber.body = own_conn, own_type, own_body
    return result
  end

  return function(conn, frame_type, body)
    local fiber = scheduler.fiber()
    fiber.conn, fiber.frame_type, fiber.body = conn, frame_type, body
    if makes_closures then
      closures.end_trace()
    end
    local result = middleware(conn, frame_type, body, go_on)
    fiber.conn, fiber.frame_type, fiber.body = false, false, false
    return result
  end
end

---@param conn moongate.Connection
---@param reason string
---@param failure any
local function close_if_failed(conn, reason, failure)
  if failure then
    conn:close(reason)
  end
end

--- A middleware could do the same, but its `pcall` would keep the handlers from being compiled.
---@param reason string
---@param inner moongate.Next
---@return moongate.Next
local function closing_on_error(reason, inner)
  return function(conn, frame_type, body)
    scheduler.finally(close_if_failed, conn, reason)
    return inner(conn, frame_type, body)
  end
end

---@param script any What the listener's script returned.
---@param listener moongate.Listener
---@return moongate.Running
function protocols.prepare(script, listener)
  local running = type(script) == "table" and (getmetatable(script) or {}).running
  if not running then
    error(listener.path .. ":1: the script must end by returning its gw.protocol", 0)
  end
  local adapter = adapters.find("takes_script", running)
  running.adapter, running.place = adapter, running.place or listener.path .. ":1"
  running.listener, running.is_websocket = listener.name, listener.upgrades
  running.name, running.number = listener.script_name, listener.script_number
  running.is_shared, running.transport = listener.is_shared, listener.transport
  running.keep_frames = listener.keep_frames ~= 0 and listener.keep_frames or false
  local ok, err = pcall(read_options, running)
  reject(running, not ok and tostring(err) or nil)
  check_handlers(running)
  if adapter.check_script then
    reject(running, adapter.check_script(running, listener))
  end
  if adapter.decodes_types then
    frame_types.assign_numbers(script.on)
    frame_types.assign_numbers(running.logins or {})
  end

  running.handle = choose_handler(script)
  for i = #running.middleware, 1, -1 do
    running.handle = wrap(running.middleware[i], running.handle)
  end
  if running.options.close_on_error then
    running.handle = closing_on_error(running.options.close_on_error, running.handle)
  end
  local login, handle = running.options.login, running.handle
  if type(login) == "function" then
    function running.handle(conn, frame_type, body)
      if login(conn, frame_type, body) then
        return handle(conn, frame_type, body)
      end
    end
  end
  return running
end

return protocols
