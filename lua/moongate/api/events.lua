-- Storing events: `publish`, `publish_all` and `emit`.
local c_api = require "moongate.runtime.c_api"
local calls = require "moongate.runtime.calls"
local codec = require "moongate.runtime.codec"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local scheduler = require "moongate.runtime.scheduler"
local store_wait = require "moongate.runtime.store_wait"
local trace = require "moongate.runtime.trace"
local values = require "moongate.api.values"

local C, script = c_api.C, c_api.script

local TOPIC_LIMIT = 255
local RESERVED = { online = true, offline = true, error = true, command = true, ["$audit"] = true }

local events = {}

---@class moongate.Task
---@field store_draft? fun(at: number) Takes the handler's events in place of the store.

--- What a connection and an attached device both can do.
---@class moongate.Publisher
---@field id string?
local Publisher = {}
events.Publisher = Publisher

--- Why no event can have that topic, if so.
---@param topic any
---@return string?
function events.topic_fault(topic)
  local fits = type(topic) == "string" and #topic > 0 and #topic <= TOPIC_LIMIT
  if not fits or not C.vm_is_name(topic, #topic) then
    return "a topic is UTF-8 text of 1 to 255 bytes, with no control characters"
  elseif RESERVED[topic] then
    return ('the topic "%s" is the gateway\'s own'):format(topic)
  end
end

---@param publisher any
---@param method string
---@param topic any
local function check(publisher, method, topic)
  if type(publisher) ~= "table" then
    error(("call it with a colon: conn:%s(...)"):format(method), 3)
  end
  local fault = events.topic_fault(topic)
  if fault then
    error(method .. ": " .. fault, 3)
  end
end

--- Adds an event to those that are stored together next.
---@param publisher moongate.Publisher
---@param topic string
---@param value any
---@param first boolean
---@return ffi.cdata*? fault
function events.draft(publisher, topic, value, first)
  local id = publisher.id or ""
  local listener, tenant = connections.origin(publisher)
  codec.pack(value)
  return (C.script_draft_event(script, first, listener, tenant, #tenant, id, #id, topic, #topic))
end

---@param code string
---@param fault ffi.cdata*|string|nil
local function raise_if(code, fault)
  if fault ~= nil then
    error(errors.failure(code, "the event was not stored: " .. ffi.string(fault)))
  end
end

--- This is a function of its own so that the JIT need not allocate the C pointer.
---@param publisher moongate.Publisher
---@param topic string
---@param value any
---@param first boolean
local function add(publisher, topic, value, first)
  trace.event(publisher, topic, value)
  raise_if("internal", events.draft(publisher, topic, value, first))
end
events.add = add

--- Other handlers use the draft while this one waits.
---@param fault ffi.cdata*
---@param ticket integer
---@param at number
local function publish_again(fault, ticket, at)
  local records = ffi.string(C.script_draft_bytes(script), C.script_draft_size(script))
  raise_if("busy", store_wait.retry(fault, at, function()
    C.script_set_draft(script, records, #records)
    return C.script_publish(script, ticket)
  end))
end

---@param at number When to stop waiting.
local function store_draft(at)
  local task = scheduler.peek()
  if task and task.store_draft then
    return task.store_draft(at)
  end
  local ticket = calls.ticket()
  local fault = C.script_publish(script, ticket)
  if fault ~= nil then
    publish_again(fault, ticket, at)
  end
  local _, err = calls.await(ticket, at)
  err = err and store_wait.await_again(err, ticket, at)
  if err then
    error(err)
  end
end

---@param method string
---@param options any
---@return number # When to stop waiting.
local function deadline_of(method, options)
  -- Anything else is a further result of the call that gave the value, such as the count of gsub.
  if type(options) ~= "table" then
    return math.huge
  end
  local has_one = next(options) == "timeout" and next(options, "timeout") == nil
  local timeout = has_one and options.timeout
  if not (type(timeout) == "number" and timeout >= 0) then
    error(method .. ": the options are { timeout = SECONDS }", 3)
  end
  return scheduler.after(timeout)
end

--- Stores an event, and waits until it is synced to disk, also while the disk is slow or fails.
--- Raises `busy` if the store [refuses](events.md#when-the-store-refuses) the event. After a
--- `timeout`, the event may still be stored.
---@async
---@param topic string
---@param value any
---@param options { timeout: number }? Seconds to wait, if not all of `handler_timeout`.
function Publisher:publish(topic, value, options)
  check(self, "publish", topic)
  local deadline = deadline_of("publish", options)
  scheduler.check_can_wait("publish")
  add(self, topic, value, true)
  store_draft(deadline)
end

local NO_ITEMS = {}

--- Stores each item of a list as an event, all or none, with one wait. Raises as `publish` does.
---@async
---@param topic string
---@param list any[]
---@param options { timeout: number }?
function Publisher:publish_all(topic, list, options)
  check(self, "publish_all", topic)
  local deadline = deadline_of("publish_all", options)
  local count = 0
  for _ in next, type(list) == "table" and list or NO_ITEMS do -- `core.count` would not be compiled
    count = count + 1
  end
  for i = 1, count do
    count = list[i] ~= nil and count or -1
  end
  if type(list) ~= "table" or count < 0 or getmetatable(list) == values.Map then
    error("publish_all: the values are a list with no holes and no other keys", 2)
  end
  scheduler.check_can_wait("publish_all")
  for i = 1, count do
    add(self, topic, list[i], i == 1)
  end
  if count > 0 then
    store_draft(deadline)
  end
end

--- Stores events of different topics, all or none, with one wait. Raises as `publish` does.
---@async
---@param list [string, any][] Each item is a topic and a value.
---@param options { timeout: number }?
function Publisher:publish_events(list, options)
  local deadline = deadline_of("publish_events", options)
  if type(list) ~= "table" or type(list[1]) ~= "table" then
    error("publish_events: the events are a list such as { { topic, value } }", 2)
  end
  scheduler.check_can_wait("publish_events")
  for i = 1, #list do
    local event = list[i]
    check(self, "publish_events", type(event) == "table" and event[1])
    add(self, event[1], event[2], i == 1)
  end
  store_draft(deadline)
end

--- A handler whose time is up would be ended by the check, so it is not asked.
---@return boolean
local function can_wait()
  local task = scheduler.peek()
  return not (task and task.overdue) and pcall(scheduler.check_can_wait, "emit")
end

local function emit_draft()
  local fault = C.script_emit(script, false)
  if fault ~= nil and store_wait.connection() and can_wait() then
    store_draft(math.huge)
  else
    raise_if("busy", fault)
  end
end

--- Stores an event without waiting for the disk, so a crash may lose it. It waits only if the store
--- is `max_queue` behind. Raises as `publish` does.
---@param topic string
---@param value any
function Publisher:emit(topic, value)
  check(self, "emit", topic)
  add(self, topic, value, true)
  local task = scheduler.peek()
  if (task and task.store_draft or C.script_emit_should_wait(script)) and can_wait() then
    store_draft(math.huge)
  else
    emit_draft()
  end
end

--- By `enum store_state`.
local STATES = { [0] = "ready", "retrying", "refusing" }

--- What would become of a device's next event, so that a script can send the device away before it
--- hands over data. `"retrying"`: the disk fails, and `publish` waits. `"refusing"`: `publish`
--- raises `busy`, or is about to.
---@param id string? The device, since one may be refused before the others.
---@return "ready"|"retrying"|"refusing"
function events.store_state(id)
  if not scheduler.in_job() then
    error("gw.store_state works only in a handler, hook or timer, not while a file loads", 2)
  elseif id ~= nil and type(id) ~= "string" then
    error("gw.store_state takes a device's id, which is a string", 2)
  end
  id = id or ""
  return STATES[C.script_store_state(script, id, #id)]
end

return events
