-- `gw.protocol`: what a script declares, and the checked form that the gateway runs.
local errors = require "moongate.errors"
local scheduler = require "moongate.scheduler"
local values = require "moongate.values"

local protocol = {
  --- The protocol that each listener runs now, by its index.
  ---@type table<integer, moongate.Running>
  of_listener = {},
}

---@alias moongate.Handler fun(conn: moongate.Connection, body: any): any
---@alias moongate.Next fun(conn: moongate.Connection?, type: integer?, body: any): any
---@alias moongate.Middleware
---| fun(conn: moongate.Connection, type: integer, body: any, next: moongate.Next): any

---@class moongate.ProtocolOptions
---@field login? integer|integer[] Until `conn:login`, only these types are handled.
---@field order_by? fun(type: integer, body: any): any Only frames with one key take turns.
---@field identity_only? boolean Its devices have no secret to present, so listed ids need none.
---@field [string] any Defaults for the listener's timeouts, such as `idle_timeout`.

---@class moongate.Protocol
---@field on table<integer, moongate.Handler>
---@field timers table<string, fun(conn: moongate.Connection)>
---@field commands table<string, fun(conn: moongate.Connection, args: any): any>
---@field use fun(middleware: moongate.Middleware)
---@field on_unknown? fun(conn: moongate.Connection, type: integer, body: any): any
---@field on_unmatched? fun(conn: moongate.Connection, type: integer, body: any)
---@field on_connect? fun(conn: moongate.Connection)
---@field on_close? fun(conn: moongate.Connection, reason: string)
---@field on_idle? fun(conn: moongate.Connection, kind: "read"|"write"|"all"): boolean?
---@field on_reload? fun(conn: moongate.Connection)

---@class moongate.Running
---@field listener string
---@field script moongate.Protocol
---@field place string Where `gw.protocol` was called.
---@field logins table<integer, true>|false
---@field login_types integer[]
---@field order_by function|false
---@field identity_only boolean?
---@field timeouts table<string, any>
---@field middleware moongate.Middleware[]
---@field around moongate.Next The handlers inside their middleware.

local HOOKS = { "on_unknown", "on_unmatched", "on_connect", "on_close", "on_idle", "on_reload" }
local OPTIONS = { "login", "order_by", "identity_only" }

---@param value any
---@return boolean
function protocol.is_type(value)
  return values.is_integer(value, 0x0100, 0xffff)
end

protocol.TYPE_RULE = "a frame type is a number from 0x0100 to 0xffff"

---@param running moongate.Running
---@param options moongate.ProtocolOptions
local function read_options(running, options)
  for key, value in pairs(options) do
    if key == "login" then
      running.login_types, running.logins = type(value) == "table" and value or { value }, {}
      for i = 1, math.max(#running.login_types, 1) do
        if not protocol.is_type(running.login_types[i]) then
          error("gw.protocol: login: " .. protocol.TYPE_RULE, 3)
        end
        running.logins[running.login_types[i]] = true
      end
    elseif key == "order_by" then
      running.order_by = type(value) == "function" and value
        or error("gw.protocol: order_by must be a function", 3)
    elseif key == "identity_only" then
      if type(value) ~= "boolean" then
        error("gw.protocol: identity_only must be true or false", 3)
      end
      running.identity_only = value
    elseif tostring(key):find("_[ti]") then
      running.timeouts[key] = value -- a timeout or interval, which the option table checks
    else
      error(('gw.protocol: unknown key "%s"%s'):format(key, errors.hint(key, OPTIONS)), 3)
    end
  end
end

---@param options moongate.ProtocolOptions?
---@return moongate.Protocol
function protocol.new(options)
  if type(options or {}) ~= "table" then
    error("gw.protocol takes a table", 2)
  end
  local script = { on = {}, timers = {}, commands = {} }
  local running = {
    script = script,
    place = errors.place(),
    logins = false,
    login_types = {},
    order_by = false,
    timeouts = {},
    middleware = {},
  }
  read_options(running, options or {})

  function script.use(first, second)
    local middleware = first == script and second or first -- with a dot or a colon
    if type(middleware) ~= "function" then
      error("use takes a function", 2)
    end
    table.insert(running.middleware, middleware)
  end

  return setmetatable(script, { running = running })
end

---@param running moongate.Running
---@param value any
---@param complaint string
local function reject(running, value, complaint)
  error((errors.origin(value) or running.place) .. ": " .. complaint, 0)
end

---@param running moongate.Running
---@param name string
---@param is_key fun(key: any): boolean
---@param key_rule string
local function check_functions(running, name, is_key, key_rule)
  local functions = running.script[name]
  if type(functions) ~= "table" then
    reject(running, functions, name .. " must be a table of functions")
  end
  for key, fn in pairs(functions) do
    local entry = ("%s[%s]"):format(name, type(key) == "string" and ("%q"):format(key) or key)
    if not is_key(key) then
      reject(running, fn, entry .. ": " .. key_rule)
    elseif type(fn) ~= "function" then
      reject(running, fn, entry .. " must be a function")
    end
  end
end

local function is_name(key)
  return type(key) == "string"
end

---@param running moongate.Running
local function check_hooks(running)
  local known = {}
  for _, name in ipairs(HOOKS) do
    known[name] = true
  end
  for name, value in pairs(running.script) do
    if known[name] and type(value) ~= "function" then
      reject(running, value, name .. " must be a function")
    elseif not known[name] and tostring(name):find("^on[_%u]") then
      reject(running, value, ('unknown hook "%s"%s'):format(name, errors.hint(name, HOOKS)))
    end
  end
end

---@param middleware moongate.Middleware
---@param inner function
local function wrap(middleware, inner)
  local function go_on(conn, frame_type, body)
    local task = scheduler.task()
    local call = task.call
    if conn == nil then
      conn, frame_type, body = call[1], call[2], call[3]
    end
    local result = inner(conn, frame_type, body)
    task.call = call
    return result
  end

  return function(conn, frame_type, body)
    scheduler.task().call = { conn, frame_type, body }
    return (middleware(conn, frame_type, body, go_on))
  end
end

--- Checks what a script returned.
---@param script any
---@param path string
---@param listener string
---@return moongate.Running
function protocol.seal(script, path, listener)
  local running = type(script) == "table" and (getmetatable(script) or {}).running
  if not running then
    error(path .. ":1: the script must end by returning its gw.protocol", 0)
  end
  running.listener, running.place = listener, running.place or path .. ":1"
  check_functions(running, "on", protocol.is_type, protocol.TYPE_RULE)
  check_functions(running, "timers", is_name, "a timer's name is a string")
  check_functions(running, "commands", is_name, "a command's name is a string")
  check_hooks(running)
  for _, login in ipairs(running.login_types) do
    if not (script.on[login] or script.on_unknown) then
      reject(running, nil, ("gw.protocol: the login type 0x%04x has no handler"):format(login))
    end
  end

  function running.around(conn, frame_type, body)
    local handler = script.on[frame_type]
    if handler then
      return (handler(conn, body))
    elseif script.on_unknown then
      return (script.on_unknown(conn, frame_type, body))
    end
    error(protocol.unknown_type(frame_type))
  end
  for i = #running.middleware, 1, -1 do
    running.around = wrap(running.middleware[i], running.around)
  end
  return running
end

---@param frame_type integer
---@return moongate.Error
function protocol.unknown_type(frame_type)
  return errors.refusal("unknown_type", ("nothing handles type 0x%04x"):format(frame_type))
end

return protocol
