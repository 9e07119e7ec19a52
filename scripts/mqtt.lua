-- MQTT 3.1, 3.1.1 and 5. The password goes with the client id, or else with the user name. Each
-- publish is an event.
local gw = require "moongate"

gw.declare_settings { "json", "session_expiry" }

local device = gw.protocol { frame = "mqtt", session_expiry = gw.settings.session_expiry }

function device.on.connect(conn, connect)
  local known = gw.authenticate(connect.client_id, connect.password, connect.username)
  if not known then
    return gw.fail("unauthorized")
  end
  conn:login(known.id)
  if known.group then
    conn:join(known.group)
  end
end

--- The key says how to read the value, since JSON shows bytes as text too.
---@param message moongate.MqttMessage
---@return table
local function data_of(message)
  if gw.settings.json and message.is_text then
    local ok, value = pcall(gw.json.decode, message.payload)
    local data = ok and { json = value == nil and gw.null or value }
    -- The key adds a level, and a message too deep to store would be sent again for ever.
    if data and (type(value) ~= "table" or pcall(gw.msgpack.encode, data)) then
      return data
    end
  end
  return message.is_text and { text = message.payload } or { base64 = gw.bin(message.payload) }
end

---@param message moongate.MqttMessage
---@return string topic
---@return table data
local function event_of(message)
  local data = data_of(message)
  data.will, data.topic = message.will, message.original_topic
  if message.response_topic or message.correlation_data then
    data.response_topic = message.response_topic
    data.correlation_data = message.correlation_data and gw.bin(message.correlation_data)
  end
  return message.topic, data
end

function device.on.publish(conn, message)
  local topic, data = event_of(message)
  conn:publish(topic, data)
end

function device.will_event(_, will)
  return event_of(will)
end

---@param args { json: any, text: string?, base64: string? }
---@return string?
local function payload_of(args)
  if args.json ~= nil then
    return gw.json.encode(args.json)
  end
  return args.text or args.base64 and gw.base64.decode(args.base64)
    or gw.fail("bad_arguments", "give one of json, text and base64")
end

device.arguments.send = {
  topic = "string", json = "any?", text = "string?", base64 = "string?", qos = "integer?",
  response_topic = "string?", correlation_data = "string?", content_type = "string?",
  message_expiry = "integer?",
}
function device.commands.send(conn, args)
  local payload = payload_of(args)
  local answer = conn:request(args.topic, payload, {
    qos = args.qos,
    response_topic = args.response_topic,
    correlation_data = args.correlation_data and gw.base64.decode(args.correlation_data),
    content_type = args.content_type,
    message_expiry = args.message_expiry,
  })
  return type(answer) == "table" and { acknowledged = true, response = data_of(answer) }
    or { acknowledged = answer }
end

device.arguments.broadcast =
  { group = "string", topic = "string", json = "any?", text = "string?", base64 = "string?" }
--- Reaches the whole group, whichever online device is asked.
function device.commands.broadcast(_, args)
  local payload = payload_of(args)
  if not args.group:find("^%Z") or #args.group > 256 then
    gw.fail("bad_arguments", "give a group, of 1 to 256 bytes")
  end
  gw.broadcast(args.group, { topic = args.topic, payload = payload })
end

return device
