-- `gw.protocol { frame = "mqtt" }`. The adapter answers each packet by how the script's
-- handler ends, so a script decides who and what is accepted and never sees the handshakes.
local answers = require "moongate.runtime.answers"
local c_api = require "moongate.runtime.c_api"
local client = require "moongate.protocol.mqtt.client"
local codes = require "moongate.protocol.mqtt.codes"
local connections = require "moongate.runtime.connections"
local core = require "moongate.core"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local framing = require "moongate.protocol.framing"
local handshake = require "moongate.protocol.mqtt.handshake"
local inbound = require "moongate.protocol.mqtt.inbound"
local outbox = require "moongate.protocol.mqtt.outbox"
local retained = require "moongate.protocol.mqtt.retained"
local scheduler = require "moongate.runtime.scheduler"
local sending = require "moongate.protocol.mqtt.sending"
local session = require "moongate.protocol.mqtt.session"
local values = require "moongate.api.values"
local vendor = require "moongate.protocol.vendor"

local C, script, job, wire = c_api.C, c_api.script, c_api.job, core.mqtt

local MQTT_5, CONNECT_LIMIT, USUAL_INFLIGHT = 5, 65536, 16
--- Zigbee2MQTT publishes its list of devices as one message, of about 3.5 KB for each.
local USUAL_MAX_FRAME = 4 * 2 ^ 20
local TYPES = { "connect", [3] = "publish", [4] = "puback", [5] = "pubrec", [6] = "pubrel",
  [7] = "pubcomp", [8] = "subscribe", [10] = "unsubscribe", [12] = "pingreq", [14] = "disconnect",
  [15] = "auth" }
--- The first bytes of the packets that may come before the login. Their frames lack that byte.
local STARTS = { connect = "\x10", auth = "\xf0" }
local HANDLERS = { connect = true, auth = true, publish = true, subscribe = true }

--- The values of a subscription's Retain Handling.
local SEND_ALWAYS, SEND_IF_NEW = 0, 1

---@class moongate.MqttMessage A PUBLISH or a will, with its properties from version 5.
---@field topic string
---@field original_topic string? What the client sent, if no event can have that topic.
---@field payload string
---@field is_text boolean Whether the payload is UTF-8.
---@field qos integer
---@field retain boolean
---@field will boolean?
---@field id integer?
---@field [string] any

---@class moongate.MqttConnect With its properties from version 5.
---@field version integer 3 for 3.1, 4 for 3.1.1, or 5.
---@field client_id string
---@field username string?
---@field password string?
---@field keepalive integer
---@field clean boolean
---@field will moongate.MqttMessage?
---@field [string] any

---@class moongate.Task
---@field request? integer|table The type of the acknowledgement that is due, or a CONNECT's facts.

---@class moongate.MqttAdapter: moongate.Adapter
local mqtt = {
  NAME = "mqtt",
  OPTIONS = { inflight = true, gap = true, session_expiry = true },
  OPTION_RULE = ' does not go with frame = "mqtt"',
  TYPE_RULE = vendor.TYPE_RULE,
  REQUEST_OPTIONS = sending.OPTIONS,
  is_type = vendor.is_type,
  decodes_types = true,
  last_key = connections.ADAPTER_KEY,
  commands = { ["$retained"] = retained.on_changed },
  send = sending.send,
  write = vendor.write,
  request = sending.request,
  broadcast = sending.broadcast,
}

function mqtt.takes_script(running)
  return running.options.frame == "mqtt"
end

function mqtt.takes_broadcast(what)
  return type(what) == "table"
end

--- CONNECT is a login frame, so that what follows is read in the version that it names, and no
--- PINGRESP overtakes the CONNACK.
function mqtt.configure(running)
  local expiry = running.options.session_expiry
  errors.demand_option(values.is_integer(expiry or 0, 0, 2 ^ 32 - 1),
    "session_expiry must be a whole number of seconds")
  local length = { at = 1, type = "varint" }
  running.framing, running.pacing = framing.read({
    login_frame = {
      { name = "connect", start = STARTS.connect, length = length, max = CONNECT_LIMIT },
      { name = "auth", start = STARTS.auth, length = length, max = CONNECT_LIMIT },
    },
    inflight = running.options.inflight or USUAL_INFLIGHT,
    gap = running.options.gap,
  }, { { start = "\xc0\0", drop = true, reply = "\xd0\0" }, { length = length } })
  running.login_types, running.subprotocols = { "connect" }, { "mqtt" }
  running.defaults.max_frame = USUAL_MAX_FRAME
  running.wait_for_store = true -- for wills and QoS 0, since the other messages are requests
end

function mqtt.check_script(running)
  for name, handler in pairs(running.script.on) do
    if not HANDLERS[name] then
      return ("on[%q]: MQTT has on.connect, on.publish and on.subscribe, and on.auth"):format(name),
        handler
    end
  end
  if running.script.decode or not running.script.on.publish then
    return 'frame = "mqtt" needs on.publish, and takes no decode', running.script.decode
  end
end

---@type table<string, fun(conn: moongate.Connection, packet: any)>
local on = {
  connect = handshake.on_connect,
  auth = handshake.on_auth,
  disconnect = handshake.on_disconnect,
  publish = inbound.on_publish,
  pubrel = inbound.on_pubrel,
}

--- Returns the code for why a filter is refused, if it is.
---@param conn moongate.Connection
---@param wish { filter: string, qos: integer, options: integer }
---@return integer?
local function check_filter(conn, wish)
  local plain = client.plain_filter(wish.filter)
  if not plain then
    return codes.BAD_FILTER
  elseif plain ~= wish.filter and bit.band(wish.options, client.NO_LOCAL) ~= 0 then
    client.close_with(conn, "protocol_error", "a shared subscription cannot be No Local")
  elseif not client.has_room(conn, wish.filter) then
    return codes.OF_REFUSAL.quota_exceeded
  elseif connections.protocol(conn).script.on.subscribe then
    local ok, err = pcall(client.call, conn, "subscribe", { filter = wish.filter, qos = wish.qos })
    if not ok then
      return errors.kind(err) == "refusal" and codes.OF_REFUSAL.unauthorized or error(err, 0)
    end
  end
end

--- A subscription takes effect before its retained messages are read, so it misses no change.
function on.subscribe(conn, packet)
  local results, wanting = {}, {}
  for i, wish in ipairs(packet.filters) do
    local filter, handling = wish.filter, bit.rshift(wish.options, 4)
    local refusal = check_filter(conn, wish)
    results[i] = string.char(refusal or wish.qos)
    if not refusal then
      local subscription = wish.options % 16 + (packet.subscription_id or 0) * client.ID_UNIT
      local old = client.subscribe(conn, filter, subscription)
      if (handling == SEND_ALWAYS or handling == SEND_IF_NEW and not old)
        and client.plain_filter(filter) == filter then
        wanting[#wanting + 1] = { filter = filter, subscription = subscription, old = old, at = i }
      end
    end
  end
  local messages, served = retained.collect(conn, wanting)
  for i = #wanting, served + 1, -1 do
    client.subscribe(conn, wanting[i].filter, wanting[i].old)
    results[wanting[i].at] = string.char(codes.OF_REFUSAL.quota_exceeded)
  end
  local lasting = session.of(conn)
  outbox.add(conn, messages, { lasting and session.head_row(conn, lasting) })
  client.acknowledge(conn, codes.SUBACK, packet.id, table.concat(results))
  outbox.post(conn, messages)
  sending.on_subscribed(conn)
end

function on.unsubscribe(conn, packet)
  local results = {}
  for i, wish in ipairs(packet.filters) do
    local existed = client.subscribe(conn, wish.filter, nil)
    results[i] = string.char(existed and codes.SUCCESS or codes.NO_SUBSCRIPTION)
  end
  session.save_subscriptions(conn)
  client.acknowledge(conn, codes.UNSUBACK, packet.id, table.concat(results))
end

--- The reactor answers a PINGREQ itself. One gets here only if its length of 0 takes several bytes.
function on.pingreq(conn)
  client.close_with(conn, "malformed_packet", "a PINGREQ has two bytes")
end

--- Acts at once on a packet that a handler may be waiting for, since it must not queue behind that.
---@param conn moongate.Connection
---@param number integer
---@param packet table
---@return string? name
---@return table? packet
---@return any key
local function sort_packet(conn, number, packet)
  local name = TYPES[number] or "unexpected"
  if name == "auth" and packet.code == codes.CONTINUE_AUTH then
    answers.note_secret(packet.auth_data)
    return name, packet, "auth"
  elseif packet.fault or not client.version(conn) then
    return name, packet
  elseif name == "puback" or name == "pubrec" or name == "pubcomp" then
    local is_final = outbox.take_ack(conn, number, packet)
    return is_final and name or nil, packet, is_final and packet.id or nil
  elseif name == "publish" then
    inbound.resolve_alias(conn, packet)
    sending.on_message(conn, packet)
  end
  return name, packet
end

---@type any
local plain = ffi.new("struct plain_publish")

function mqtt.decode(conn)
  -- Only an AUTH of version 5 may come between a CONNECT and its CONNACK.
  local version, rule = client.version(conn) or MQTT_5, framing.rule_names[job.number]
  -- Nearly every packet is one of these, and compiled code cannot call `wire.read`.
  if not STARTS[rule] and C.script_read_publish(script, version, plain) then
    local message = {
      topic = ffi.string(plain.topic, plain.topic_size),
      payload = ffi.string(plain.payload, plain.payload_size),
      is_text = plain.is_text,
      qos = plain.qos,
      retain = plain.retain,
      id = plain.id ~= 0 and plain.id or nil,
    }
    sending.on_message(conn, message)
    return "publish", message
  end
  return sort_packet(conn, wire.read((STARTS[rule] or "") .. vendor.frame(), version))
end

--- Marks the packets whose failure the client must hear of as requests. What `refuse` needs is
--- copied now, since a handler may change its packet.
function mqtt.check_frame(_, name, packet)
  local qos = name == "publish" and packet.qos or 0
  if qos > 0 or name ~= "publish" and name ~= "disconnect" then
    job.is_request, job.number = true, packet.id or 0
    scheduler.task().request = qos == 2 and codes.PUBREC or qos == 1 and codes.PUBACK
      or name == "connect" and { version = packet.version, fault = packet.fault } or nil
  end
end

--- `handle` has sent the acknowledgement, and a handler's result means nothing.
function mqtt.answer() end

function mqtt.refuse(conn, err)
  local reason, is_refusal = errors.code(err), errors.kind(err) == "refusal"
  local asked, version = scheduler.task().request, client.version(conn)
  if type(asked) == "table" and not version then
    -- A device that takes an outage for a wrong password may stop trying.
    local code = codes.OF_REASON[is_refusal and reason or "unavailable"]
      or codes.OF_REASON.unauthorized
    if asked.version == MQTT_5 or not asked.fault or reason == "bad_version" then
      code = reason == "unauthorized" and codes.BAD_CREDENTIALS or code
      client.answer(conn, wire.connack(asked.version, code, false, ""))
    end
  elseif type(asked) == "number" and is_refusal and version == MQTT_5 then
    -- A client forgets a message on any acknowledgement, so only a refusal may get one.
    local code = codes.OF_REFUSAL[reason] or codes.UNSPECIFIED
    return client.acknowledge(conn, asked, job.number, string.char(code))
  end
  conn:close(reason)
end

function mqtt.handle(conn, name, packet)
  local is_first = not client.version(conn)
  if packet.fault and not (is_first and name == "connect") then
    client.close_with(conn, codes.FAULTS[packet.code], packet.fault)
  elseif not on[name] or is_first ~= (name == "connect") then
    client.close_with(conn, "protocol_error", "the packet is out of place")
  end
  on[name](conn, packet)
end

function mqtt.say_goodbye(conn, reason)
  if client.version(conn) == MQTT_5 and reason ~= "peer_closed" then
    local code = codes.OF_REASON[reason] or codes.UNSPECIFIED
    client.answer(conn, wire.notice(codes.DISCONNECT, code, ""))
  end
end

--- The packets that follow can be read only in the version that a CONNECT has named.
function mqtt.stand_in_login(conn, connect)
  local is_5 = (type(connect) == "table" and connect.version or client.version(conn)) == 5
  local id = string.char(bit.rshift(#conn.id, 8), #conn.id % 256) .. conn.id
  local body = "\0\4MQTT" .. (is_5 and "\5\xc2\0\0\0" or "\4\xc2\0\0") .. id .. id .. "\0\6replay"
  return "\x10" .. (#body < 128 and string.char(#body)
    or string.char(#body % 128 + 128, bit.rshift(#body, 7))) .. body
end

return mqtt
