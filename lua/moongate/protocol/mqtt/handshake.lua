-- CONNECT, AUTH and DISCONNECT, and how a session is resumed, replaced and put away.
local answers = require "moongate.runtime.answers"
local c_api = require "moongate.runtime.c_api"
local client = require "moongate.protocol.mqtt.client"
local codes = require "moongate.protocol.mqtt.codes"
local connections = require "moongate.runtime.connections"
local core = require "moongate.core"
local errors = require "moongate.runtime.errors"
local inbound = require "moongate.protocol.mqtt.inbound"
local outbox = require "moongate.protocol.mqtt.outbox"
local parts = require "moongate.runtime.parts"
local requests = require "moongate.runtime.requests"
local retained = require "moongate.protocol.mqtt.retained"
local saved = require "moongate.runtime.saved_values"
local scheduler = require "moongate.runtime.scheduler"
local session = require "moongate.protocol.mqtt.session"
local values = require "moongate.api.values"
local vendor = require "moongate.protocol.vendor"
local wills = require "moongate.protocol.mqtt.wills"

local C, script, wire, property = c_api.C, c_api.script, core.mqtt, client.property

local MQTT_5, USUAL_SESSION_EXPIRY = 5, 365 * 86400

local handshake = {}

--- The part has the `method` of a connection's extended authentication.
local Auth = parts.define("mqtt_auth", { step = parts.WAITS, save = parts.AS_IS })

---@class moongate.MqttAuth
---@field method string
---@field data string?
---@field connect moongate.MqttConnect? Nil if the client authenticates again.
---@field challenge fun(data: string?): string? Sends AUTH, and waits for the client's data.

--- Runs `on.auth`, and returns the properties of the packet that ends the exchange.
---@param conn moongate.Connection
---@param packet table A CONNECT, or an AUTH that starts anew.
---@return string
local function authenticate(conn, packet)
  local method = packet.auth_method
  local function properties(data)
    return property("auth_method", method)
      .. property("auth_data", data and values.bytes("on.auth", data) or nil)
  end
  local function challenge(data)
    scheduler.check_can_wait("auth.challenge")
    local bytes = wire.notice(codes.AUTH, codes.CONTINUE_AUTH, properties(data))
    local reply = requests.ask(conn, { key = "auth", bytes = bytes, write = vendor.write_request },
      connections.protocol(conn).request_timeout)
    if reply.auth_method ~= method then
      error(errors.refusal("protocol_error", "the authentication method has changed"))
    end
    return reply.auth_data
  end
  answers.note_secret(packet.auth_data)
  return properties(client.call(conn, "auth", { method = method, data = packet.auth_data,
    connect = packet.client_id and packet, challenge = challenge }))
end

---@param conn moongate.Connection
---@param packet table
function handshake.on_auth(conn, packet)
  local auth = parts.get(conn, Auth)
  if not auth or auth.method ~= packet.auth_method or packet.code ~= codes.REAUTHENTICATE then
    client.close_with(conn, "protocol_error", "the AUTH does not fit the connection's method")
  end
  client.answer(conn, wire.notice(codes.AUTH, codes.SUCCESS, authenticate(conn, packet)))
end

---@param conn moongate.Connection
---@param connect moongate.MqttConnect
local function check_connect(conn, connect)
  if connect.fault then
    error(errors.refusal(codes.FAULTS[connect.code], connect.fault))
  elseif connect.auth_data and not connect.auth_method then
    error(errors.refusal("protocol_error", "authentication data needs a method"))
  elseif connect.auth_method and not connections.protocol(conn).script.on.auth then
    error(errors.refusal("bad_auth_method", "the script has no on.auth"))
  elseif connect.version ~= MQTT_5 and connect.client_id == "" and not connect.clean then
    error(errors.refusal("bad_client_id", "a lasting session needs a client id"))
  end
end

---@param conn moongate.Connection
---@param wanted number
---@return number
local function limit_expiry(conn, wanted)
  return math.min(wanted, connections.protocol(conn).options.session_expiry or USUAL_SESSION_EXPIRY)
end

--- The properties of a CONNACK. What they leave out is offered.
---@param conn moongate.Connection
---@param connect moongate.MqttConnect
---@param expiry number
---@return string
local function offer(conn, connect, expiry)
  local slot, keepalive = connections.slot(conn), 0
  if connect.keepalive == 0 then -- the listener's idle_timeout holds, so the client must know it
    keepalive = math.min(math.ceil(C.script_idle_timeout(script, slot) / 1500), 0xffff)
  end
  return property("receive_max", inbound.RECEIVE_MAX)
    .. property("topic_alias_max", inbound.ALIAS_MAX)
    .. property("max_packet", C.script_max_frame(script, slot))
    .. property("session_expiry", expiry < (connect.session_expiry or 0) and expiry or nil)
    .. property("server_keepalive", keepalive > 0 and keepalive or nil)
    .. property("assigned_id", connect.client_id == "" and conn.id or nil)
end

--- The rows of all that a lasting session keeps, but for its will.
---@param conn moongate.Connection
---@param lasting moongate.MqttSession
---@param rows moongate.SavedRow[] They are appended here.
---@param is_closed boolean?
local function add_session_rows(conn, lasting, rows, is_closed)
  rows[#rows + 1] = session.head_row(conn, lasting, is_closed)
  if inbound.has_unreleased(conn) then
    rows[#rows + 1] = inbound.received_row(conn, lasting, is_closed)
  end
  outbox.add_rows(conn, lasting, rows, is_closed)
end

--- Takes over a saved session.
---@param conn moongate.Connection
---@param found table<string, any>
---@return moongate.MqttOutgoing[] unacknowledged
---@return string[] topics Those whose retained values a backend has changed meanwhile.
local function resume(conn, found)
  local messages, topics = {}, {}
  for filter, subscription in pairs(found[session.HEAD].subscriptions) do
    client.subscribe(conn, filter, subscription)
  end
  for _, id in ipairs(found[session.RECEIVED] or {}) do
    inbound.hold(conn, id)
  end
  for name, value in pairs(found) do
    if name:sub(1, #session.OUT) == session.OUT then
      messages[#messages + 1] = values.as_written(value)
    elseif name:sub(1, #session.CHANGED) == session.CHANGED then
      topics[#topics + 1] = name:sub(#session.CHANGED + 1)
    end
  end
  table.sort(topics)
  return outbox.restore(conn, messages), topics
end

--- The rows that delete what this connection does not take over. A connection without a lasting
--- session of its own keeps that of another client id, and starts its expiry if need be.
---@param found table<string, any>
---@param is_own boolean Whether the saved session has this client id.
---@param is_resumed boolean
---@param lasts boolean
---@return moongate.SavedRow[]
local function discard(found, is_own, is_resumed, lasts)
  local rows, other = {}, not lasts and not is_own and found[session.HEAD]
  local keeps, expiry = lasts and is_resumed or other, other and other.held_expiry
  if expiry then
    other.held_expiry = nil
  end
  for name, value in pairs(found) do
    if not keeps or name == session.WILL then
      rows[#rows + 1] = saved.row(saved.SESSION .. name)
    elseif expiry then
      rows[#rows + 1] = saved.row(saved.SESSION .. name, value, expiry)
    end
  end
  return rows
end

--- Starts or resumes the session, and sends the CONNACK.
---@param conn moongate.Connection
---@param connect moongate.MqttConnect
---@param lasting moongate.MqttSession Its expiry is 0 if it ends with the connection.
---@param properties string
local function open_session(conn, connect, lasting, properties)
  local found = saved.load(conn, saved.SESSION, math.huge)
  local head, lasts = found[session.HEAD], lasting.expiry > 0
  local is_own = head ~= nil and head.client_id == lasting.client_id
  local is_resumed = is_own and not connect.clean and head.tenant == conn.tenant
  local rows = discard(found, is_own, is_resumed, lasts)
  if not is_resumed then
    wills.publish_old(conn, found[session.WILL])
  end
  if rows[1] and not (is_resumed and not lasts) then -- No crash may bring these back.
    saved.sync(conn, rows)
    rows = {}
  end
  client.accept(conn, connect)
  client.answer(conn, wire.connack(connect.version, codes.SUCCESS, is_resumed, properties))

  local will, messages, topics = connect.will, {}, {}
  rows[#rows + 1] = will and wills.keep(conn, will, lasting.expiry)
  if is_resumed then
    messages, topics = resume(conn, found)
  end
  if lasts then
    add_session_rows(conn, parts.add(conn, session.Part, lasting), rows)
  end
  if rows[1] then
    saved.post(conn, rows)
  end
  outbox.post(conn, messages)
  if topics[1] then
    retained.send_changes(conn, topics)
  end
end

---@param conn moongate.Connection
---@param connect moongate.MqttConnect
function handshake.on_connect(conn, connect)
  answers.note_secret(connect.password)
  check_connect(conn, connect)
  if connect.keepalive > 0 then
    conn:set_idle(connect.keepalive * 1.5)
  end
  local is_5, client_id = connect.version == MQTT_5, connect.client_id
  local properties = connect.auth_method and authenticate(conn, connect) or ""
  client.call(conn, "connect", connect)
  if not (conn.id and connections.can_send(conn)) then
    error(errors.refusal("unauthorized", "the connection is closed, or was not logged in"))
  end
  local wanted = connect.session_expiry or not is_5 and not connect.clean and math.huge or 0
  local expiry = limit_expiry(conn, wanted)
  properties = is_5 and offer(conn, connect, expiry) .. properties or ""
  if connect.max_packet and #wire.connack(MQTT_5, 0, false, properties) > connect.max_packet then
    error(errors.refusal("frame_too_large", "the client's maximum packet size is below a CONNACK"))
  elseif connect.auth_method then
    parts.add(conn, Auth, { method = connect.auth_method })
  end
  client_id = client_id ~= "" and client_id or conn.id --[[@as string]]
  open_session(conn, connect, { client_id = client_id, expiry = expiry }, properties)
end

---@param conn moongate.Connection
---@param packet { code: integer, session_expiry: number? }
function handshake.on_disconnect(conn, packet)
  local lasting, expiry = session.of(conn), packet.session_expiry
  if lasting and expiry then
    lasting.expiry = limit_expiry(conn, expiry)
  elseif expiry and limit_expiry(conn, expiry) > 0 then
    client.close_with(conn, "protocol_error", "only CONNECT can make a session last")
  end
  if packet.code == codes.SUCCESS then
    wills.drop(conn)
  end
  conn:close("disconnect")
  client.forget(conn)
end

--- Starts the session's expiry. A node that stops waits until the other nodes know of it.
--- A session that another connection has, or whose device may be deleted, is not written again.
function session.Part.close(lasting, conn, reason)
  local rows = {}
  add_session_rows(conn, lasting, rows, true)
  if reason == "shutdown" then
    saved.write(conn, rows)
  elseif reason ~= "replaced" and reason ~= "revoked" then
    saved.post(conn, rows)
  end
end

return handshake
