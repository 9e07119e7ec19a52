-- A client's will. It goes to `on.publish` when the connection closes. A crash runs no handler, so
-- while the connection is open, the store holds the will's event in a saved value. That value
-- expires after a restart, which stores the event.
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local events = require "moongate.api.events"
local ffi = require "ffi"
local inbound = require "moongate.protocol.mqtt.inbound"
local log = require "moongate.runtime.log"
local parts = require "moongate.runtime.parts"
local retained = require "moongate.protocol.mqtt.retained"
local saved = require "moongate.runtime.saved_values"
local scheduler = require "moongate.runtime.scheduler"
local session = require "moongate.protocol.mqtt.session"
local values = require "moongate.api.values"

local KEY = saved.SESSION .. session.WILL

--- A will that waits for the store keeps its device out. So one of up to this size may use the
--- store's reserve, as the `offline` event does.
local SMALL_WILL = 1024

local wills = {}

--- The part is a copy of the will, with `will_delay` only if it is delayed, and with `is_saved`.
local Will = parts.define("mqtt_will", { step = parts.HANDLERS, save = parts.AS_IS })

--- The will as a script gets it.
---@param will moongate.MqttMessage
---@return moongate.MqttMessage
local function as_message(will)
  local message = values.merge({}, will, { will = true })
  message.is_saved = nil
  return message
end

--- The change that stores the will's events, and its retained value, once the delay is over.
---@param conn moongate.Connection
---@param will moongate.MqttMessage
---@param delay number
---@param make_records fun(conn: moongate.Connection, message: moongate.MqttMessage): string
---@return string
local function encode_change(conn, will, delay, make_records)
  local rows, message = { will.retain and retained.row(conn, will, delay) or nil }, as_message(will)
  inbound.escape_topic(message)
  return saved.encode_change(conn, rows, make_records(conn, message))
end

---@param conn moongate.Connection
---@param message moongate.MqttMessage
---@return string # The record of the event that the script's `will_event` gives.
local function draft_event(conn, message)
  local topic, data = connections.protocol(conn).script.will_event(conn, message)
  local fault = events.topic_fault(topic) or events.draft(conn, topic, data, true)
  if fault ~= nil then
    error(type(fault) == "string" and fault or ffi.string(fault), 0)
  end
  return saved.drafted()
end

--- The device must not be kept out by a will that the script cannot make an event of.
---@param conn moongate.Connection
---@param will moongate.MqttMessage
---@param delay number
---@return string?
local function change_after_crash(conn, will, delay)
  if not connections.protocol(conn).script.will_event then
    return nil
  end
  local ok, result = pcall(encode_change, conn, will, delay, draft_event)
  scheduler.check_not_stopped()
  if not ok then
    log.write("warn", "will_event failed, so a crash would lose this will",
      connections.describe(conn, { error = errors.text(result) }), "will event")
  end
  return ok and result or nil
end

--- Keeps the will until the close, and returns the row to save meanwhile. Only a delayed will is
--- that row's value, since a connection that takes over may have to publish it.
---@param conn moongate.Connection
---@param will moongate.MqttMessage
---@param expiry number The session's, which cuts a delay short.
---@return moongate.SavedRow?
function wills.keep(conn, will, expiry)
  local delay = math.min(will.will_delay or 0, expiry)
  will = parts.add(conn, Will, values.merge({}, will)) -- the script may keep the original
  will.will_delay = delay > 0 and will.will_delay or nil
  local change = change_after_crash(conn, will, delay)
  local row = (change or delay > 0) and saved.row(KEY, delay == 0 or will, delay, true, change)
  will.is_saved = row and true or nil
  return row or nil
end

---@param conn moongate.Connection
---@param will moongate.MqttMessage?
local function delete_row(conn, will)
  if will and (will.is_saved or will.will_delay) then
    saved.post(conn, { saved.row(KEY) })
  end
end

---@param conn moongate.Connection
function wills.drop(conn)
  delete_row(conn, parts.get(conn, Will))
  parts.remove(conn, Will)
end

--- A will that was still delayed is due as soon as a connection does not resume its session.
---@param conn moongate.Connection
---@param found any The saved value of an earlier connection's will.
function wills.publish_old(conn, found)
  if type(found) ~= "table" then
    return
  end
  local ok, err = pcall(inbound.handle_with_state, conn, as_message(values.as_written(found)))
  if not ok and errors.kind(err) == "failure" and errors.code(err) ~= "internal" then
    error(err, 0)
  elseif not ok then -- The device must not be kept out by a will that the script never takes.
    log.write("warn", "the will of an earlier connection was dropped",
      connections.describe(conn, { error = errors.text(err) }), "old will")
  end
end

--- A delayed will's events wait in the store, so that they outlast a restart and take no memory.
--- If the device has logged in again, the store refuses them, and the new connection decides.
function Will.close(will, conn, reason)
  local task, lasting = scheduler.task(), session.of(conn)
  task.conn, task.label, task.fn = conn, "will", connections.protocol(conn).script.on.publish
  if not (will.will_delay and lasting) then
    delete_row(conn, will) -- This goes first, so that no crash finds the event and the row.
    task.may_use_reserve = #will.topic + #will.payload <= SMALL_WILL
    inbound.handle_with_state(conn, as_message(will))
  elseif reason ~= "replaced" then
    local delay = math.min(will.will_delay, lasting.expiry)
    local change = encode_change(conn, will, delay, inbound.collect_events)
    saved.write(conn, { saved.row(KEY, will, delay, false, change) })
  end
end

return wills
