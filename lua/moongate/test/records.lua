-- What each record of a testbed's journal does to the spec's gateway. This is where the store, the
-- disk, HTTP and Redis are played.
local codec = require "moongate.runtime.codec"
local crypto = require "moongate.bytes.crypto"
local ffi = require "ffi"
local sandbox = require "moongate.runtime.sandbox"
local values = require "moongate.api.values"

--- A call of `gw.http`, or of a `devices` block's `url`.
---@class moongate.test.HttpRequest
---@field method string
---@field url string With its query.
---@field headers table<string, string> By lower-case name.
---@field body string
---@field json any The body, if that is JSON.

--- What the `http` option returns.
---@class moongate.test.HttpAnswer
---@field status? integer 200 by default.
---@field headers? table<string, string>
---@field body? string
---@field json? any Sent as the body.
---@field error? string Instead of an answer, the code to raise, such as `unreachable` or `timeout`.
---@field delay? number Seconds that it takes.

---@type table<string, fun(world: moongate.test.World, number: integer, ...: any)>
local records = {}

---@param client moongate.test.Client
---@param bytes string
local function receive(client, bytes)
  for _, message in ipairs(client.transport.receive(client, bytes)) do
    table.insert(client.unread, message)
    client.world.observe("written", message)
  end
end

function records.written(world, socket, bytes)
  receive(world.by_socket[socket], bytes)
end

function records.datagram(world, _, peer, bytes)
  receive(world.by_address[peer], bytes)
end

function records.tls_failed(world, socket, cause)
  world.by_socket[socket].tls_failure = cause
end

function records.hung_up(world, socket)
  local client = world.by_socket[socket]
  client.hung_up, client.socket, world.by_socket[socket] = true, nil, nil
  if world.is_shared and not client.device.script then -- no script sees this close
    client.device.closed, world.by_peer[client.peer] = "unknown_protocol", nil
  end
end

function records.open(world, _, peer, script)
  world.by_peer[peer].device.script = script
end

function records.login(world, _, peer, id)
  world.by_peer[peer].device.id = id
end

function records.close(world, _, peer, reason)
  local client = world.by_peer[peer]
  client.device.closed, client.hung_up, world.by_peer[peer] = reason, not client.socket, nil
  world.observe("close", reason)
end

function records.state(world, _, peer, state)
  world.by_peer[peer].state = codec.msgpack.decode(state)
end

function records.answer(world, _, value)
  world.last_answer = values.as_written(value)
end

function records.frame(world, _, kind, frame_type, body)
  world.observe("frame", kind, frame_type, body)
end

function records.skipped(world, count)
  world.observe("skipped", count)
end

function records.bad_checks(world)
  world.observe("bad_checks")
end

--- A reset destroys the kit's hooks in the script's Lua state, so later errors would go unseen.
function records.reset(world)
  world.testbed:close()
  error("the worker was reset: a call ran past stuck_cpu, or memory or the runtime failed", 0)
end

function records.command(world, number, outcome)
  local command = world.commands[number]
  command.done, command.result, command.error = true, outcome.result, outcome.error
end

--- A command's own failure is its caller's to see, and a failing store is the spec's doing.
---@param world moongate.test.World
---@param line table<string, string>
---@return boolean
local function is_fault(world, line)
  return line.message == "script error" and (line.code == "internal"
    or not (line.handler:find("^commands%.") or world.store == "failing" and line.code == "busy"))
end

function records.log(world, _, line)
  values.as_written(line)
  table.insert(world.logs, line)
  if is_fault(world, line) then
    table.insert(world.faults, line)
  end
  world.observe("log", line)
end

---@param world moongate.test.World
---@param event moongate.test.Event
local function store(world, event)
  table.insert(world.store == "stalled" and world.unsynced or world.events, event)
  world.observe("event", event)
end

function records.event(world, _, id, topic, data)
  data = codec.msgpack.decode(data)
  store(world, { device = id ~= "" and id or nil, topic = topic, data = data })
end

function records.online(world, session, id)
  store(world, { device = id, topic = "online", data = { session = session } })
end

function records.offline(world, session, id, reason)
  store(world, { device = id, topic = "offline", data = { session = session, reason = reason } })
end

function records.sync(world, ticket)
  if world.store == "stalled" then
    table.insert(world.tickets, ticket)
  else
    world:answer(ticket, nil)
  end
end

function records.file(world, ticket, path)
  local bytes, cause = sandbox.read(path)
  if not bytes then
    return world:answer(ticket, nil, { code = "unknown_file", message = tostring(cause) })
  end
  local file = ffi.new("struct file", bytes, #bytes) --[[@as any]]
  local digest = crypto.digest("sha256", bytes)
  ffi.copy(file.sha256, digest, #digest)
  world.files[file] = bytes
  world:answer(ticket, ffi.cast("uintptr_t", ffi.cast("void *", file)))
end

---@param name string
---@return { code: string, message: string }
local function unreachable(name)
  local cause = ('nothing answers gw.%s here; test.load takes an "%s" function'):format(name, name)
  return { code = "unreachable", message = cause }
end

---@param call any[] As in SERVICE_HTTP.
---@return moongate.test.HttpRequest
local function http_request(call)
  local headers, is_json, json = {}, pcall(codec.json.decode, call[4])
  for i = 6, #call, 2 do
    headers[call[i]:lower()] = call[i + 1]
  end
  return { url = call[1], method = call[3], body = call[4], headers = headers,
    json = is_json and json or nil }
end

function records.http(world, ticket, call)
  if not world.options.http then
    return world:answer(ticket, nil, unreachable("http"))
  end
  local answer = world.options.http(http_request(values.as_written(codec.msgpack.decode(call))))
  assert(type(answer) == "table", "the http function returns a table, such as { status = 204 }")
  local body = answer.json ~= nil and codec.json.encode(answer.json) or answer.body or ""
  local value = { answer.status or 200, body }
  for name, text in pairs(answer.headers or {}) do
    value[#value + 1], value[#value + 2] = name, tostring(text)
  end
  local err = answer.error and { code = answer.error, message = "as the spec chose" }
  world:answer(ticket, value, err, answer.delay)
end

function records.redis(world, ticket, call)
  if not world.options.redis then
    return world:answer(ticket, nil, unreachable("redis"))
  end
  local words = values.as_written(codec.msgpack.decode(call))
  world:answer(ticket, (world.options.redis(unpack(words, 3))))
end

return records
