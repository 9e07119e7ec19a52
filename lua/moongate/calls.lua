-- Calls to other threads (core/bus/outcome.h): a ticket goes out, and its outcome wakes the caller.
local errors = require "moongate.errors"
local ffi = require "ffi"
local native = require "moongate.native"
local scheduler = require "moongate.scheduler"
local shapes = require "moongate.shapes"

local C, script, job = native.C, native.script, native.job

local calls = {
  --- `enum outcome`
  OK = 0,
  FAILED = 1,
  OFFLINE = 2,
  UNKNOWN_COMMAND = 3,
  BUSY = 4,
  TIMEOUT = 5,
}

---@class moongate.Call
---@field task moongate.Task?
---@field on_late fun(value: any)? Gets a value that came after the caller gave up.

---@type table<integer, moongate.Call>
local open = {}

--- An outcome with no payload, such as that of every `publish`.
local NOTHING = {}

--- A ticket for a call that `calls.await` follows with no wait in between.
---@return integer
function calls.ticket()
  return C.script_ticket(script)
end

--- Waits for the ticket's outcome until `at`, and never raises: the caller has things to let go of.
---@param ticket integer
---@param at number
---@param on_late fun(value: any)?
---@return any value
---@return moongate.Error? err `timeout` if no outcome came.
function calls.await(ticket, at, on_late)
  local call = { task = scheduler.task(), on_late = on_late }
  open[ticket] = call
  local ok, woken, outcome = pcall(scheduler.wait, at)
  call.task = nil
  if not on_late then
    open[ticket] = nil
  end
  if not ok then
    return nil, woken --[[@as moongate.Error]]
  elseif not woken then
    return nil, errors.failure("timeout", "no answer came in time")
  end
  return outcome.body, outcome.err
end

--- Handles a JOB_OUTCOME.
function calls.on_outcome()
  local ticket = job.number
  local call = open[ticket]
  open[ticket] = nil
  if not call then
    return
  elseif call.task and job.size == 0 then
    return scheduler.resume(call.task, NOTHING)
  end
  local fault, body, err = C.script_outcome(script), nil, nil
  if fault ~= nil then
    err = errors.failure("bad_body", ffi.string(fault))
  elseif job.type == calls.OK then
    body = shapes.build()
  else
    local cause = shapes.build()
    err = errors.failure(tostring(cause.code), tostring(cause.message))
  end
  if call.task then
    scheduler.resume(call.task, { body = body, err = err })
  elseif call.on_late and not err then
    call.on_late(body)
  end
end

return calls
