-- Messages from a client: PUBLISH with its aliases and its QoS 2.
local c_api = require "moongate.runtime.c_api"
local client = require "moongate.protocol.mqtt.client"
local codes = require "moongate.protocol.mqtt.codes"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local events = require "moongate.api.events"
local log = require "moongate.runtime.log"
local parts = require "moongate.runtime.parts"
local retained = require "moongate.protocol.mqtt.retained"
local saved = require "moongate.runtime.saved_values"
local scheduler = require "moongate.runtime.scheduler"
local session = require "moongate.protocol.mqtt.session"

local C = c_api.C

local MQTT_5, OK = 5, string.char(codes.SUCCESS)

--- A topic that no event can have gets this prefix. core/sink/mqtt_message.c takes it off again.
local ESCAPE, EVENT_TOPIC_LIMIT = "$device/", 255
local ALIASED_TOPIC_LIMIT = 4096

local inbound = {
  --- Messages at QoS 2 that may await their PUBREL.
  RECEIVE_MAX = 1024,
  ALIAS_MAX = 64,
}

--- The part is the set of ids of QoS 2 messages that await their PUBREL, with their `count`. It
--- outlasts the session, which saves it.
local Unreleased = parts.define("mqtt_unreleased", { step = parts.DEVICES, save = parts.AS_IS })

--- The part maps the client's topic aliases to their topics.
local Aliases = parts.define("mqtt_aliases", { step = parts.WAITS, save = parts.AS_IS })

--- Gives a message the topic that its alias stands for, or else a fault.
---@param conn moongate.Connection
---@param message moongate.MqttMessage
function inbound.resolve_alias(conn, message)
  local alias, topic = message.topic_alias, message.topic
  if alias and (alias == 0 or alias > inbound.ALIAS_MAX or #topic > ALIASED_TOPIC_LIMIT) then
    message.code, message.fault = 0x94, "an alias is 1 to 64, for a topic of up to 4096 bytes"
  elseif alias then
    local aliases = parts.get(conn, Aliases) or parts.add(conn, Aliases, {})
    aliases[alias] = topic ~= "" and topic or aliases[alias]
    message.topic = aliases[alias] or ""
  end
  if message.topic == "" and not message.fault then
    message.code, message.fault = 0x82, "the topic is empty, and no alias stands for one"
  end
end

--- Makes the topic one that an event can have, and that is none of the gateway's own.
---@param message moongate.MqttMessage
local function escape_topic(message)
  local topic = message.topic
  local looks_escaped = topic:byte() == ESCAPE:byte() and topic:sub(1, #ESCAPE) == ESCAPE
  if not (events.topic_fault(topic) or looks_escaped) then
    return
  end
  local escaped = (ESCAPE .. topic):gsub("[%z\1-\31\127]", "?"):gsub("\xc2[\x80-\x9f]", "?")
    :sub(1, EVENT_TOPIC_LIMIT)
  while not C.vm_is_name(escaped, #escaped) do -- The cut may have split a character.
    escaped = escaped:sub(1, -2)
  end
  message.topic, message.original_topic = escaped, topic
end
inbound.escape_topic = escape_topic

--- Runs the handler, and returns the records of its events in place of storing them.
---@param conn moongate.Connection
---@param message moongate.MqttMessage
---@return string
local function collect_events(conn, message)
  local task, records = scheduler.task(), {}
  function task.store_draft()
    records[#records + 1] = saved.drafted()
  end
  local ok, err = pcall(client.call, conn, "publish", message)
  task.store_draft = nil
  return ok and table.concat(records) or error(err, 0)
end
inbound.collect_events = collect_events

---@class moongate.MqttCommit What is stored together with a message's events.
---@field conn moongate.Connection
---@field kept moongate.SavedRow? Its retained value.
---@field received moongate.SavedRow? The ids that await their PUBREL, with its own.
---@field can_refuse boolean? Whether the client can be told of a refusal.
---@field is_will boolean?
---@field id integer? The message's.

--- An event is never lost for its retained value's sake, unless the client is told.
---@param commit moongate.MqttCommit
---@param records string
---@param at number?
local function store(commit, records, at)
  local conn, rows = commit.conn, { commit.received }
  rows[#rows + 1] = commit.kept
  -- The will of a connection that was replaced must not overwrite what the new one has retained.
  local err = saved.write(conn, rows, records, at, not commit.received and not commit.is_will)
  local is_full = err and err.code == "quota_exceeded"
  if err and is_full and commit.can_refuse then
    err = errors.refusal(err.code, err.message)
  elseif err and (is_full or commit.is_will and err.code == "replaced") then
    if is_full then
      log.write("warn", "a message is stored, but not retained",
        connections.describe(conn, { error = err.message }), "not retained")
    end
    err = saved.write(conn, { commit.received }, records, at, not commit.received)
  end
  if err and err.code == "timeout" and commit.received then
    -- The store will still write the message, and the close must not forget its id.
    inbound.hold(conn, commit.id)
  end
  if err then
    error(err)
  end
end

--- Runs the handler. The retained value goes into the commit of its first event.
---@param commit moongate.MqttCommit
---@param message moongate.MqttMessage
local function handle_retained(commit, message)
  local task = scheduler.task()
  function task.store_draft(at)
    store(commit, saved.drafted(), at)
    task.store_draft = nil
  end
  local ok, err = pcall(client.call, commit.conn, "publish", message)
  local is_stored = not task.store_draft
  task.store_draft = nil
  if not ok then
    error(err, 0)
  elseif not is_stored then
    store(commit, "")
  end
end

---@param conn moongate.Connection
---@param lasting moongate.MqttSession
---@param is_closed boolean?
---@param further integer? An id that is about to be among them.
---@return moongate.SavedRow
function inbound.received_row(conn, lasting, is_closed, further)
  local ids = { further }
  for id in pairs(parts.get(conn, Unreleased) or {}) do
    ids[#ids + 1] = id ~= "count" and id or nil
  end
  return session.row(lasting, session.RECEIVED, ids[1] and ids, is_closed)
end

---@param conn moongate.Connection
---@return boolean
function inbound.has_unreleased(conn)
  return parts.get(conn, Unreleased) ~= nil
end

---@param conn moongate.Connection
---@param id integer
function inbound.hold(conn, id)
  local held = parts.get(conn, Unreleased) or parts.add(conn, Unreleased, { count = 0 })
  held[id], held.count = true, held.count + 1
end

--- Handles a message of which more than the events must be stored. In a lasting session, the id of
--- a QoS 2 message is in one commit with all its events, so that no crash can repeat or lose them.
---@param conn moongate.Connection
---@param message moongate.MqttMessage
---@param lasting moongate.MqttSession|false|nil
local function handle_with_state(conn, message, lasting)
  ---@type moongate.MqttCommit
  local commit = { conn = conn, id = message.id, is_will = message.will,
    kept = message.retain and retained.row(conn, message, 0) or nil,
    received = lasting and inbound.received_row(conn, lasting, false, message.id) or nil,
    can_refuse = not message.will and message.qos > 0 and client.version(conn) == MQTT_5 }
  escape_topic(message)
  if lasting then
    store(commit, collect_events(conn, message))
  elseif commit.kept then
    handle_retained(commit, message)
  else
    client.call(conn, "publish", message)
  end
end
inbound.handle_with_state = handle_with_state

---@param conn moongate.Connection
---@param message moongate.MqttMessage
function inbound.on_publish(conn, message)
  local id, qos = message.id or 0, message.qos
  local held = qos == 2 and parts.get(conn, Unreleased)
  if held and held[id] then
    return client.acknowledge(conn, codes.PUBREC, id, OK)
  elseif held and held.count == inbound.RECEIVE_MAX then
    client.close_with(conn, "receive_max_exceeded", "1024 messages await their PUBREL")
  end
  local lasting = qos == 2 and session.of(conn)
  if lasting or message.retain then
    handle_with_state(conn, message, lasting)
  else
    escape_topic(message)
    client.call(conn, "publish", message)
  end
  if qos == 2 then
    inbound.hold(conn, id)
  end
  if qos > 0 then
    client.acknowledge(conn, qos == 2 and codes.PUBREC or codes.PUBACK, id, OK)
  end
end

--- After PUBCOMP the client may use the id again, so a lasting session must have forgotten it.
---@param conn moongate.Connection
---@param packet { id: integer }
function inbound.on_pubrel(conn, packet)
  local held, lasting = parts.get(conn, Unreleased), session.of(conn)
  local known = held and held[packet.id]
  if known and held.count == 1 then
    parts.remove(conn, Unreleased)
  elseif known then
    held[packet.id], held.count = nil, held.count - 1
  end
  if known and lasting then
    saved.sync(conn, { inbound.received_row(conn, lasting) })
  end
  client.acknowledge(conn, codes.PUBCOMP, packet.id, known and OK or string.char(codes.UNKNOWN_ID))
end

return inbound
