-- OCPP 1.6J and 2.0.1, for chargers that dial ws://HOST:PORT/ANY/PATH/ID. Needs
-- transport = "websocket". The tables of messages are in ocpp/v16.lua and ocpp/v201.lua.
local authorization = require "ocpp.authorization"
local calls = require "ocpp.calls"
local events = require "ocpp.events"
local fields = require "ocpp.fields"
local gw = require "moongate"
local last_readings = require "ocpp.last_readings"
local login = require "ocpp.login"
local read_settings = require "ocpp.settings"
local rpc = require "ocpp.rpc"

---@type table<string, ocpp.Version>
local VERSIONS = { ["1.6"] = require "ocpp.v16", ["2.0.1"] = require "ocpp.v201" }

gw.declare_settings { "id_tags", "accept_any_tag", "backend", "security_profile", "identity_only",
  "versions", "default_version", "heartbeat", "timeout" }
local settings = read_settings(gw.settings, VERSIONS)

local subprotocols, by_subprotocol = {}, {}
for _, name in ipairs(settings.versions) do
  for _, subprotocol in ipairs(VERSIONS[name].subprotocols) do
    subprotocols[#subprotocols + 1], by_subprotocol[subprotocol] = subprotocol, VERSIONS[name]
  end
end

---@class ocpp.Protocol: moongate.Protocol, ocpp.Hooks
local charger = gw.protocol {
  frame = "text",
  subprotocols = subprotocols,
  identity_only = settings.identity_only,
  -- A charger discards a call after a few error answers, but queues it while it is offline. So a
  -- call that was not stored gets no answer, and ends the connection.
  close_on_error = "not_stored",
  lenient_utf8 = true,
  -- The security profiles allow these two, and some chargers have no others.
  tls_ciphers = "AES128-GCM-SHA256:AES256-GCM-SHA384",
  idle_timeout = 3 * settings.heartbeat + 60,
  -- Some chargers hang up on a silent server, and others never answer a ping.
  ping_interval = 45,
  ping_timeout = 0,
  request_timeout = settings.timeout,
  after_timeout = 0, -- replies are matched by their id
}

charger.authorize = authorization.new(settings)
charger.answers = {}

--- A connection keeps its version if a reload takes that out of the settings.
---@param conn moongate.Connection
---@return ocpp.Version
local function version_of(conn)
  return VERSIONS[conn.state.ocpp or "1.6"]
end

function charger.on_upgrade(conn, request)
  local id, status, headers = login.check(conn, request, settings.security_profile)
  if not id then
    return status, headers
  end
  local version = by_subprotocol[conn.subprotocol]
  if (request.headers["sec-websocket-protocol"] or "") == "" then
    version = VERSIONS[settings.default_version]
  end
  if version then
    conn.state.ocpp = version.name
    conn:login(id)
  end
  return true
end

--- Only 1.6 takes its transactions' ids from the gateway.
---@param conn moongate.Connection
local function prepare_ids(conn)
  if version_of(conn).name == "1.6" then
    gw.numbers.prepare()
  end
end

charger.on_reload = prepare_ids -- a connection may have been handed over by another process

charger.on_close = last_readings.on_close

--- OCPP wants a charger of another version upgraded, and then closed.
function charger.on_connect(conn)
  if not conn.id then
    return conn:close("no_subprotocol")
  end
  prepare_ids(conn)
end

--- A call's type is its action. The other types are in lower case, so no action can pass for one.
function charger.decode(r, conn)
  local message = rpc.read(r:rest()) --[[@as ocpp.Call]]
  local kind, action = message.kind, message.action
  message.version = version_of(conn)
  if kind == "result" or kind == "error" then
    return "reply", message, message.id
  elseif kind ~= "call" or not conn.id then
    return message.text:find("[^%s%z]") and "other" or "blank", message
  end
  local initial = type(action) == "string" and action:byte() or 0
  local is_known = initial >= ("A"):byte() and initial <= ("Z"):byte() and charger.on[action]
  return is_known and action or "unknown_action", message
end

function charger.on.unknown_action(conn, call)
  if call.is_broken then
    return calls.refuse(conn, call, call.version.errors.not_json, "the call is not JSON")
  end
  return calls.refuse(conn, call, "NotImplemented", "the action is not known")
end

function charger.on.blank() end

function charger.on.other(conn, message)
  local code = message.kind == "unknown" and message.version.errors.unknown_kind
  if code then
    return calls.refuse(conn, message, code, "the message type is not known")
  end
  gw.lib.publish_raw(conn, message.text, "not an OCPP message", nil, events.WAIT)
end

function charger.on_unmatched(conn, _, message)
  gw.lib.publish_raw(conn, message.text, "no command awaits it", nil, events.WAIT)
end

--- By action and version: the function that serves a call, and whether there is such a command.
---@type table<string, table<ocpp.Version, function>>, table<string, table<ocpp.Version, true>>
local servers, commands = {}, {}
for _, version in pairs(VERSIONS) do
  for name, action in pairs(version.calls) do
    servers[name] = servers[name] or {}
    servers[name][version] = calls.server(charger, settings, action)
  end
  for name in version.commands:gmatch("%w+") do
    commands[name] = commands[name] or {}
    commands[name][version] = true
  end
end

for name, by_version in pairs(servers) do
  charger.on[name] = function(conn, call)
    return (by_version[call.version] or charger.on.unknown_action)(conn, call)
  end
end

for name, by_version in pairs(commands) do
  charger.commands[name] = function(conn, args)
    local version = version_of(conn)
    if not by_version[version] then
      gw.fail("wrong_version", ("the charger's OCPP %s has no %s"):format(version.name, name))
    elseif args ~= nil and not fields.is_object(args) then
      gw.fail("bad_arguments", "the arguments are the call's payload, a JSON object")
    end
    return rpc.call(conn, name, args)
  end
end

return charger
