-- Requests to devices, in every kind of protocol: their queue, limits, timeouts and traces.
-- A key ties a reply to its request, so only one request with each key is in flight at a time.
local c_api = require "moongate.runtime.c_api"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local new_table = require "table.new"
local parts = require "moongate.runtime.parts"
local scheduler = require "moongate.runtime.scheduler"
local trace = require "moongate.runtime.trace"
local values = require "moongate.api.values"

local C, script, job = c_api.C, c_api.script, c_api.job

local WAITING_LIMIT = 1024

local requests = {}

---@class moongate.Pacing A protocol's rules for its requests.
---@field inflight number How many may be in flight at once.
---@field gap number Seconds between two of them.
---@field quiet number|false Seconds that one stays in flight after its timeout; false to close.
---@field has_unique_keys boolean? No key is reused, so a request ends when its caller gives up.

---@class moongate.Question What an adapter wants to send as a request.
---@field key any
---@field write fun(conn: moongate.Connection, question: any) Sends it, or raises.
---@field type moongate.Type? The type that the reply must have too.
---@field body any For the trace.
---@field bytes string? A vendor's request, for `keep_frames`.
---@field inflight integer? The device's own limit, if it has stated one.

--- Once a request is sent, it stays in flight even if its caller has stopped waiting.
---@class moongate.Request: moongate.Sleeper
---@field queue moongate.RequestQueue
---@field key any
---@field type moongate.Type?
---@field timeout number
---@field task moongate.Task? Its caller, until that has the outcome.
---@field is_timer boolean?
---@field question moongate.Question? Only if it has no caller, and is written when its turn comes.
---@field stage "waiting"|"granted"|"sent"|"quiet"|"done"
---@field bytes string?
---@field body any The reply's.
---@field err moongate.Error?

--- A connection has this part only while it has requests, or a gap to keep.
---@class moongate.RequestQueue: moongate.Sleeper
---@field conn moongate.Connection
---@field waiting moongate.Request[]
---@field in_flight table<any, moongate.Request> By key.
---@field count integer Of those in flight.
---@field inflight integer? The device's own limit on that count.
---@field free_at number When the gap ends.
---@field is_closing boolean?

--- No caller outlasts an upgrade, but a late reply must still not be taken for the next request's.
---@param queue moongate.RequestQueue
local function save(queue)
  local in_flight = {}
  for key, request in pairs(queue.in_flight) do
    in_flight[key] = { type = request.type, timeout = request.timeout, stage = request.stage }
  end
  return { in_flight = in_flight, free_at = queue.free_at }
end

local Queue = parts.define("requests", { step = parts.WAITS, save = save })

local function overrun()
  return errors.failure("busy", "more than max_input is queued ahead of the device's reply")
end

---@param queue moongate.RequestQueue
---@return moongate.Pacing
local function pacing_of(queue)
  return connections.protocol(queue.conn).pacing
end

---@param queue moongate.RequestQueue
local function begin_gap(queue)
  local gap = pacing_of(queue).gap
  queue.free_at = gap > 0 and scheduler.after(gap) or 0
end

---@param request moongate.Request
local function grant(request)
  local queue = request.queue
  queue.in_flight[request.key], queue.count, request.stage = request, queue.count + 1, "granted"
  begin_gap(queue)
  if not request.question then
    scheduler.wake(request.task)
  elseif pcall(request.question.write, queue.conn, request.question) then
    request.stage = "sent"
  else
    queue.in_flight[request.key], queue.count = nil, queue.count - 1
  end
end

--- Lets as many waiting requests go as the limits allow. It calls itself, since a loop would end
--- the JIT's trace.
---@param queue moongate.RequestQueue
---@param place integer? Where to go on among those that wait.
local function advance(queue, place)
  if queue.is_closing then
    return
  end
  place = place or 1
  if queue.count < math.min(pacing_of(queue).inflight, queue.inflight or math.huge) then
    local request = queue.waiting[place]
    if queue.free_at > 0 and queue.free_at > scheduler.now() then
      return scheduler.set_alarm(queue, queue.free_at)
    elseif request and queue.in_flight[request.key] then
      return advance(queue, place + 1)
    elseif request then
      grant(table.remove(queue.waiting, place))
      return advance(queue, place)
    end
  end
  if queue.count == 0 then
    scheduler.cancel_alarm(queue)
    parts.remove(queue.conn, Queue)
  end
end

--- Ends a request's time in flight.
---@param request moongate.Request
local function finish(request)
  local queue = request.queue
  scheduler.cancel_alarm(request)
  queue.in_flight[request.key], queue.count, request.stage = nil, queue.count - 1, "done"
  begin_gap(queue)
  advance(queue)
end

--- Gives the caller the outcome, if it still waits for one.
---@param request moongate.Request
---@param body any
---@param err moongate.Error?
local function settle(request, body, err)
  local task = request.task
  if task then
    request.task, request.body, request.err = nil, body, err
    C.script_awaiting(script, connections.slot(request.queue.conn), -1)
    scheduler.wake(task)
    values.remove(request.queue.waiting, request)
  end
end

---@param queue moongate.RequestQueue
---@param make_error fun(): moongate.Error
local function fail_all(queue, make_error)
  while queue.waiting[1] do
    settle(table.remove(queue.waiting), nil, make_error())
  end
  for _, request in pairs(queue.in_flight) do
    settle(request, nil, make_error())
  end
end

---@param queue moongate.RequestQueue
local function stop(queue)
  queue.is_closing = true
  fail_all(queue, errors.closed)
  scheduler.cancel_alarm(queue)
  for _, request in pairs(queue.in_flight) do
    request.stage = "done"
    scheduler.cancel_alarm(request)
  end
end
Queue.stop, Queue.close = stop, stop

--- The wait for a reply is over, or the quiet time after it.
---@param request moongate.Request
local function on_timeout(request)
  local queue, slot = request.queue, connections.slot(request.queue.conn)
  if request.stage == "quiet" then
    return finish(request)
  elseif not request.task and C.script_has_undecoded(script, slot) then
    -- The device may have replied long ago, behind frames that still wait to be decoded.
    return scheduler.set_alarm(request, scheduler.after(request.timeout))
  end
  local message = ("the device did not reply within %g s"):format(request.timeout)
  request.stage = "quiet"
  settle(request, nil, errors.failure("timeout", message))
  local quiet = pacing_of(queue).quiet
  if quiet then
    scheduler.set_alarm(request, scheduler.after(quiet))
  else
    C.script_close(script, slot, "request_timeout", false)
    stop(queue)
  end
end

--- Each request gets its time anew. The alarm ends the gap, or removes a queue that is empty.
function Queue.restore(queue, conn)
  queue.conn, queue.waiting, queue.count, queue.ring = conn, {}, 0, advance
  for key, request in pairs(queue.in_flight) do
    request.queue, request.key, request.ring, queue.count = queue, key, on_timeout, queue.count + 1
    scheduler.set_alarm(request, scheduler.after(request.timeout))
  end
  scheduler.set_alarm(queue, queue.free_at)
  return queue
end

--- Timers only poll, so the requests of handlers and commands go before theirs.
---@param request moongate.Request
local function enqueue(request)
  local waiting = request.queue.waiting
  local place = #waiting + 1
  while not request.is_timer and place > 1 and waiting[place - 1].is_timer do
    waiting[place], place = waiting[place - 1], place - 1
  end
  waiting[place] = request -- `table.insert` at a place would not be compiled
  C.script_awaiting(script, connections.slot(request.queue.conn), 1)
  advance(request.queue)
end

---@param request moongate.Request
---@param question moongate.Question
---@return any failure
local function perform(request, question)
  local conn, _, failure = request.queue.conn, nil, nil
  if request.stage == "waiting" then
    _, failure = scheduler.try_wait(math.huge, request.is_timer)
  end
  if failure or not request.task then
    return failure
  end
  trace.frame(conn, "request", question.type, question.key, question.body)
  local is_written, err = pcall(question.write, conn, question)
  if not is_written then
    return err
  end
  request.stage = "sent"
  begin_gap(request.queue)
  scheduler.set_alarm(request, scheduler.after(request.timeout))
  _, failure = scheduler.try_wait(math.huge, request.is_timer)
  return failure
end

--- Raises unless a reply from the device could arrive.
---@param conn moongate.Connection
function requests.check_can_ask(conn)
  if not connections.can_receive(conn) then
    error(errors.closed())
  elseif C.script_is_overrun(script, connections.slot(conn)) then
    error(overrun())
  end
end

---@param conn moongate.Connection
---@return moongate.RequestQueue
local function queue_of(conn)
  -- Its tables have room for one request, since growing costs more than making them.
  return parts.get(conn, Queue) or parts.add(conn, Queue, { conn = conn, waiting = new_table(1, 0),
    in_flight = new_table(0, 1), count = 0, free_at = 0, ring = advance })
end

--- Sends the question once the limits allow. Nobody waits for its reply, so its timeout starts
--- only if an upgrade comes in between.
---@param conn moongate.Connection
---@param question moongate.Question
function requests.post(conn, question)
  local queue = queue_of(conn)
  queue.inflight = question.inflight
  table.insert(queue.waiting, { queue = queue, key = question.key, question = question,
    stage = "waiting", timeout = connections.protocol(conn).request_timeout })
  advance(queue)
end

---@param conn moongate.Connection
---@param key any
---@return boolean # Whether a request with that key awaits its reply.
function requests.is_sent(conn, key)
  local queue = parts.get(conn, Queue)
  local request = queue and queue.in_flight[key]
  return request ~= nil and request.stage ~= "granted"
end

--- Sends the question once the limits allow, and returns the body of its reply, or raises.
---@param conn moongate.Connection
---@param question moongate.Question
---@param timeout number Seconds from the write.
---@return any
function requests.ask(conn, question, timeout)
  requests.check_can_ask(conn)
  local queue = queue_of(conn)
  if queue.is_closing then
    error(errors.closed())
  elseif #queue.waiting >= WAITING_LIMIT then
    error(errors.failure("busy", "1024 requests to the device are waiting for their turn"))
  end
  queue.inflight = question.inflight
  local task = scheduler.task()
  ---@type moongate.Request
  local request = { queue = queue, key = values.as_key(question.key), type = question.type,
    timeout = timeout, task = task, is_timer = task.is_timer, stage = "waiting", ring = on_timeout,
    bytes = question.bytes }
  enqueue(request)
  local failure = perform(request, question)
  settle(request)
  local awaits_reply = request.stage == "sent" or request.stage == "quiet"
  if request.stage == "granted" or awaits_reply and pacing_of(queue).has_unique_keys then
    finish(request)
  end
  if failure or request.err then
    error(failure or request.err, 0)
  end
  return request.body
end

--- Gives the current job's reply to the caller that awaits it. Returns false if none does.
---@param conn moongate.Connection
---@param frame_type moongate.Type?
---@param key any
---@param body any
---@return boolean
function requests.deliver(conn, frame_type, key, body)
  local queue = parts.get(conn, Queue)
  local request = queue and queue.in_flight[values.as_key(key)]
  if not request or request.stage ~= "sent" or request.type and request.type ~= frame_type
    or job.is_unsolicited and request.task then
    return false
  end
  local is_awaited, read_reply, err = request.task ~= nil, connections.adapter(conn).read_reply, nil
  if is_awaited and read_reply then
    body, err = read_reply()
  end
  settle(request, body, err)
  finish(request)
  if is_awaited then
    trace.frame(conn, "reply", frame_type, key, err or body)
  end
  return is_awaited or request.question ~= nil
end

---@param conn moongate.Connection
---@return table<any, moongate.Request> # By key.
function requests.in_flight(conn)
  local queue = parts.get(conn, Queue)
  return queue and queue.in_flight or {}
end

---@param conn moongate.Connection
function requests.on_overrun(conn)
  local queue = parts.get(conn, Queue)
  if queue then
    fail_all(queue, overrun)
  end
end

return requests
