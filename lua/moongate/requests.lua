-- Requests from the gateway to a device, and their replies.
local codec = require "moongate.codec"
local commands = require "moongate.commands"
local errors = require "moongate.errors"
local exchanges = require "moongate.exchanges"
local ffi = require "ffi"
local link = require "moongate.link"
local log = require "moongate.log"
local native = require "moongate.native"
local scheduler = require "moongate.scheduler"
local shapes = require "moongate.shapes"
local trace = require "moongate.trace"

local C, script, job = native.C, native.script, native.job

local requests = {}

---@alias moongate.Request { task: moongate.Task, type: integer }
---@alias moongate.Outcome { body: any, err: moongate.Error? }

--- By connection, then by sequence.
---@type table<moongate.Connection, { count: integer, [integer]: moongate.Request }>
local awaited = {}
local last_sequence = 0

requests.closed, requests.overrun = link.closed, link.overrun

---@param conn moongate.Connection
---@param sequence integer
local function forget(conn, sequence)
  local pending = awaited[conn]
  if pending and pending[sequence] then
    pending[sequence], pending.count = nil, pending.count - 1
    awaited[conn] = pending.count > 0 and pending or nil
    C.script_awaiting(script, link.slot(conn), -1)
  end
end

--- Sends a request and returns the reply's body, or raises.
---@param conn moongate.Connection
---@param frame_type integer
---@param body any
---@param timeout number
---@return any
function requests.send(conn, frame_type, body, timeout)
  local slot = link.slot(conn)
  link.check_can_ask(conn)
  last_sequence = (last_sequence + 1) % 2 ^ 32
  local sequence = last_sequence
  codec.pack(body)
  commands.before_write()
  local fault = C.script_request(script, slot, frame_type, sequence, body ~= nil)
  if fault ~= nil then
    error(errors.failure("internal", ffi.string(fault)))
  end

  trace.frame(conn, "request", frame_type, sequence, body)
  local task, pending = scheduler.task(), awaited[conn] or { count = 0 }
  awaited[conn], pending.count = pending, pending.count + 1
  pending[sequence] = { task = task, type = frame_type }
  C.script_awaiting(script, slot, 1)
  local woken, outcome = scheduler.try_wait(scheduler.after(timeout), task.is_timer)
  forget(conn, sequence)
  if not woken then
    error(outcome or link.no_reply(timeout))
  elseif outcome.err then
    error(outcome.err)
  end
  return outcome.body
end

--- The current job's frame as the outcome of a request.
---@return moongate.Outcome
local function read_reply()
  local fault = C.script_body(script)
  if job.lacks_memory then
    return { err = errors.failure("busy", ffi.string(fault)) }
  elseif fault ~= nil then
    return { err = errors.failure("bad_body", "the device's reply is bad: " .. ffi.string(fault)) }
  end
  local body = shapes.build()
  if not job.is_error then
    return { body = body }
  elseif type(body) ~= "table" or type(body.code) ~= "string" then
    return { err = errors.failure("bad_body", "the device replied with an error that has no code") }
  end
  local message = type(body.message) == "string" and body.message or body.code
  return { err = errors.remote(errors.failure(body.code, message)) }
end

--- Gives the current job's reply to whoever awaits it. False if nobody does.
---@param conn moongate.Connection
---@return boolean
function requests.deliver(conn)
  local request = awaited[conn] and awaited[conn][job.number]
  if not request or request.type ~= job.type then
    return false
  end
  local outcome = read_reply()
  forget(conn, job.number)
  trace.frame(conn, "reply", job.type, job.number, outcome.err or outcome.body)
  scheduler.wake(request.task, outcome)
  return true
end

--- Counts a reply that nobody awaits, and says whether the script wants it.
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param key any
---@return boolean
function requests.keeps_unmatched(conn, frame_type, key)
  C.script_count_unmatched()
  trace.frame(conn, "unmatched", frame_type, key)
  if link.protocol(conn).script.on_unmatched then
    return true
  end
  log.write("debug", "a reply that nobody awaits was dropped", link.describe(conn), "unmatched")
  return false
end

---@param conn moongate.Connection
---@param make_error fun(): moongate.Error
function requests.fail_all(conn, make_error)
  exchanges.fail_all(conn, make_error)
  if not awaited[conn] then
    return
  end
  for sequence, request in pairs(awaited[conn]) do
    if sequence ~= "count" then
      forget(conn, sequence)
      scheduler.wake(request.task, { err = make_error() })
    end
  end
end

return requests
