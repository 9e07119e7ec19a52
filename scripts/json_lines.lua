-- One JSON object a line, for firmware that has a socket and `printf`.
--
--   > {"type":"login","id":"pump-1","secret":"..."}       < {"type":"ack"}
--   > {"type":"report","seq":7,"data":{"bar":2.5}}        < {"type":"ack","seq":7}
--   < {"type":"command","seq":1,"data":{"valve":"open"}}  > {"type":"reply","seq":1,"data":true}
local gw = require "moongate"

--- The gateway's own topics, and the types that mean something else here.
local RESERVED = { online = true, offline = true, error = true, command = true, raw = true,
  reply = true }

--- Types that are known to be good topics. A lookup is cheaper than a pattern.
local topics, topic_count, TOPIC_LIMIT = {}, 0, 256

---@param name any
---@return boolean
local function is_topic(name)
  if topics[name] then
    return true
  elseif type(name) ~= "string" or #name > 64 or not name:find("^[%w_-]+$") or RESERVED[name] then
    return false
  elseif topic_count < TOPIC_LIMIT then
    topics[name], topic_count = true, topic_count + 1
  end
  return true
end

local device = gw.protocol {
  login = "login",
  frame = { { stop = "\n", max = 65536 } },
  inflight = 8,
  after_timeout = 0, -- replies are matched by `seq`
}

---@param conn moongate.Connection
---@param message table
local function acknowledge(conn, message)
  conn:send(gw.json.encode { type = "ack", seq = message.seq })
end

function device.decode(r)
  local line = r:rest()
  local ok, object = pcall(gw.json.decode, line)
  if not ok and not line:find("%S") then
    return "blank"
  end
  local message = ok and type(object) == "table" and object or {}
  local kind, seq, data = message.type, message.seq, message.data
  if kind == "login" or kind == "ping" then
    return kind, message
  elseif kind == "reply" and type(seq) == "number" then
    message.line = line
    return "reply", message, seq
  elseif data == nil then -- the values stand beside the type
    data, message.type, message.seq = message, nil, nil
  end
  return "event", { type = kind, seq = seq, data = data, line = line }
end

function device.on.login(conn, message)
  local known = gw.authenticate(message.id, message.secret)
  if not known or conn.id and conn.id ~= known.id then
    conn:send(gw.json.encode { type = "error", seq = message.seq, code = "unauthorized" })
    return conn:close("unauthorized")
  end
  conn:login(known.id)
  acknowledge(conn, message)
end

function device.on.blank() end

device.on.ping = acknowledge

function device.on.event(conn, message)
  if is_topic(message.type) then
    conn:publish(message.type, message.data)
  else
    gw.lib.publish_raw(conn, message.line, "not a JSON object whose type can be a topic")
  end
  acknowledge(conn, message)
end

function device.on_unmatched(conn, _, message)
  gw.lib.publish_raw(conn, message.line, "no command awaits it")
end

--- Passes any arguments on as `data`, and returns the reply's.
function device.commands.send(conn, args)
  local seq = (conn.state.seq or 0) + 1
  conn.state.seq = seq
  local reply = conn:request(gw.json.encode { type = "command", seq = seq, data = args }, seq)
  if reply.error and reply.error ~= gw.null then
    gw.fail("device_error", tostring(reply.error))
  end
  return reply.data
end

--- On a shared port, a line alone could be any protocol's.
function device.recognize(line)
  return line:find("^[%s\239\187\191]*{") ~= nil
end

return device
