-- Runs jobs in pooled coroutines, called fibers. One fiber takes job after job with no switch in
-- between. A handler that waits keeps its fiber, and another fiber takes over the loop.
--
-- There is no pcall around a job, since compiled code cannot return through one: an error ends the
-- fiber, whose stack is then still there for the traceback.
local c_api = require "moongate.runtime.c_api"
local core = require "moongate.core"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local log = require "moongate.runtime.log"
local sandbox = require "moongate.runtime.sandbox"
local values = require "moongate.api.values"

local C, vm, script, job = c_api.C, c_api.vm, c_api.script, c_api.job
local yield = coroutine.yield
local is_yieldable = rawget(coroutine, "isyieldable") -- LuaJIT's takes no argument

--- The type is made once, because the interpreter parses a C type each time that it is named.
local Job = ffi.typeof("struct job")
local JOB_SIZE = ffi.sizeof(Job) --[[@as integer]]

--- The pool has room for a thousand handlers that wait for one commit and wake together.
local POOL_LIMIT = 2048

--- Even a handler that waits deep in calls of its own takes less of its fiber's stack than this.
local HANDLER_SLOTS = 256

--- What a fiber tells the driver when it yields.
local IDLE, WAITING, SWITCH, ABANDONED = 1, 2, 3, 4

--- What is known about a job beyond the C core's `struct job`. Most jobs never need one.
---@class moongate.Task
---@field conn moongate.Connection?
---@field label string? What runs, where that is no frame's handler.
---@field fn function? The script's function.
---@field shared boolean? While it waits, its connection's later frames may start.
---@field is_timer boolean?
---@field command ffi.cdata*? The command that it runs, until that is answered.
---@field cleanup moongate.Cleanup|false
---@field deadline number|false For `handler_timeout`.
---@field overdue boolean?
---@field fiber moongate.Fiber|false While it waits.
---@field alarm integer|false
---@field woken boolean?
---@field outcome any

---@class moongate.Fiber
---@field thread thread
---@field job moongate.Job A copy, while a handler waits in it.
---@field cleanup moongate.Cleanup|false|nil While a clean-up runs in it: those that follow.
---@field conn moongate.Connection|false With the next two, the arguments that middleware passes on.
---@field frame_type any
---@field body any

---@alias moongate.Cleanup { [1]: function, [2]: any, [3]: any, [4]: moongate.Cleanup|false }

---@class moongate.Sleeper Anything that an alarm can be set for.
---@field alarm integer|false|nil
---@field ring fun(sleeper: any)? A task has none: its alarm resumes it.

local scheduler = {
  --- Milliseconds.
  handler_timeout = math.huge,
  max_waiting = math.huge,
}

---@type moongate.Task?
local current
---@type moongate.Fiber?
local running
local waiting = 0

--- While this is set, it says why every wait ends at once.
---@type string?
local halted
---@type moongate.Fiber[]
local pool = {}
local pooled = 0
---@type table<integer, moongate.Sleeper>
local sleepers = {}

--- The task that goes on once the current job has returned. A fiber that yielded from inside that
--- job would keep the task and its connection alive for as long as it lay in the pool.
---@type moongate.Task?
local resuming

---@param task moongate.Task
local function switch_to(task)
  resuming = task
end

--- The running job's task, made on first need.
---@return moongate.Task
function scheduler.task()
  -- It starts with the keys that a wait sets, and has room for the two of a login. Growing would
  -- cost as much as the table.
  current = current or { cleanup = false, deadline = false, fiber = false, alarm = false,
    woken = false, outcome = false }
  return current
end

---@return moongate.Task?
function scheduler.peek()
  return current
end

--- The fiber that runs the current job.
---@return moongate.Fiber
function scheduler.fiber()
  return running --[[@as moongate.Fiber]]
end

--- Calls `cleanup(a, b, failure)` when the job has ended, well or not, and its answer is queued.
--- `failure` is what it raised. One that raises fails the job, and the others still run.
--- The arguments spare a closure, which compiled code cannot make.
---@param cleanup function
---@param a any
---@param b any
function scheduler.finally(cleanup, a, b)
  local task = scheduler.task()
  task.cleanup = { cleanup, a, b, task.cleanup }
end

--- Runs the clean-ups of a sound job, the latest first. It calls itself, since a loop would
--- end the JIT's trace. An error ends the fiber, and `fail` then runs the rest.
---@param fiber moongate.Fiber
---@param cleanup moongate.Cleanup|false
local function clean_up(fiber, cleanup)
  if cleanup then
    fiber.cleanup = cleanup[4]
    cleanup[1](cleanup[2], cleanup[3])
    return clean_up(fiber, cleanup[4])
  end
  fiber.cleanup = nil
end

--- Runs the clean-ups of a job that raised. No fiber is around these, so each runs protected.
---@param cleanup moongate.Cleanup|false|nil
---@param failure any
local function clean_up_protected(cleanup, failure)
  while cleanup do
    local ok, err = pcall(cleanup[1], cleanup[2], cleanup[3], failure)
    if not ok then
      log.failed_clean_up(err)
    end
    cleanup = cleanup[4]
  end
end

--- Ends a job that raised. The error is the script's value and may raise when it is looked at, so
--- `on_error` gets a second try with plain text. If that fails too, the C core resets the worker.
---@param fiber moongate.Fiber
---@param err any
---@param on_error fun(err: any, fiber: thread)
local function fail(fiber, err, on_error)
  if fiber.cleanup ~= nil then
    job.is_request = false -- a clean-up raised, so the answer is queued already
  end
  local handled, cause = pcall(on_error, err, fiber.thread)
  if not handled then
    err = "an error that cannot be read: " .. errors.text(cause)
    on_error(err, fiber.thread)
  end
  local cleanup, failure = current and current.cleanup, err or "an error without a value"
  current = nil
  clean_up_protected(cleanup, failure)
  clean_up_protected(fiber.cleanup, failure)
  current = nil
end

---@return number milliseconds
function scheduler.now()
  return (C.script_now(script))
end

---@param sleeper moongate.Sleeper|moongate.Task
function scheduler.cancel_alarm(sleeper)
  if sleeper.alarm then
    C.script_cancel_alarm(script, sleeper.alarm)
    sleepers[sleeper.alarm] = nil
    sleeper.alarm = false
  end
end

--- Calls `sleeper:ring()` as a job of its own at that time, or as soon as may be for 0.
---@param sleeper moongate.Sleeper|moongate.Task
---@param at number
function scheduler.set_alarm(sleeper, at)
  scheduler.cancel_alarm(sleeper)
  sleeper.alarm = C.script_alarm(script, at)
  sleepers[sleeper.alarm] = sleeper
end

--- The time `seconds` from now, and never before it.
---@param seconds number
---@return number
function scheduler.after(seconds)
  return scheduler.now() + math.ceil(seconds * 1000) + 1
end

function scheduler.on_alarm()
  local sleeper = sleepers[job.number]
  sleepers[job.number] = nil
  sleeper.alarm = false
  local ring = sleeper.ring or switch_to
  ring(sleeper)
end

--- A script that caught the error that stopped it has failed all the same.
function scheduler.check_not_stopped()
  if C.vm_stopped(vm) then
    core.enforce()
  end
end

local function overdue()
  local cause = halted or current and current.command and "the command's time ran out"
  return errors.failure("timeout", cause or "the handler took longer than handler_timeout")
end

---@return boolean
function scheduler.has_waiting()
  return waiting > 0
end

---@return boolean
function scheduler.in_job()
  return running ~= nil
end

--- Raises unless the caller may wait. Call it before starting what the wait is for. A handler that
--- has caught its `handler_timeout` and wants to wait again ends here.
---@param name string
function scheduler.check_can_wait(name)
  if not running or coroutine.running() ~= running.thread or not is_yieldable() then
    error(name .. " can wait only in a handler, hook or timer: not while a file loads, in a"
      .. " coroutine of the script's own, or in a callback such as gsub's", 3)
  elseif job.kind == C.JOB_DECODE or job.kind == C.JOB_MEASURE or job.kind == C.JOB_CHOOSE then
    error(name .. " cannot wait in decode or a size function, nor in `when` or `recognize`: do that"
      .. " in the frame's handler", 3)
  end
  scheduler.check_not_stopped()
  if current and current.overdue then
    yield(ABANDONED, overdue())
  elseif waiting >= scheduler.max_waiting then
    error(errors.failure("busy", "max_waiting handlers are waiting on this worker"))
  end
end

--- Gives up the thread until `wake` or the time `at`.
---@param task moongate.Task
---@param at number
local function suspend(task, at)
  local fiber = running --[[@as moongate.Fiber]]
  C.script_hold(script, task.shared or false)
  ffi.copy(fiber.job, job, JOB_SIZE)
  job.kind = C.JOB_NONE
  task.fiber, task.woken, task.outcome = fiber, false, false
  scheduler.set_alarm(task, halted and 0 or at)
  waiting = waiting + 1
  yield(WAITING)
  waiting = waiting - 1
  task.fiber = false
end

--- Waits for `wake`, or until `at`. It never raises, so that callers can clean up without a pcall,
--- through which compiled code cannot return after a wait.
---@param at number
---@param is_untimed boolean? Whether the wait is left out of `handler_timeout`.
---@return boolean woken
---@return any outcome If it was not woken: `timeout` when the handler's own time is up, or nil.
function scheduler.try_wait(at, is_untimed)
  local task, now = scheduler.task(), scheduler.now()
  task.deadline = task.deadline or now + scheduler.handler_timeout
  suspend(task, is_untimed and at or math.min(at, task.deadline))
  if is_untimed then
    task.deadline = task.deadline + (scheduler.now() - now)
  end
  if task.woken then
    return true, task.outcome
  elseif halted or not is_untimed and at > task.deadline then
    task.overdue = true
    return false, overdue()
  end
  return false, nil
end

--- Like `try_wait`, but raises the `timeout` and returns nothing.
---@param at number
---@param is_untimed boolean?
function scheduler.wait(at, is_untimed)
  local woken, outcome = scheduler.try_wait(at, is_untimed)
  if outcome and not woken then
    error(outcome)
  end
end

--- Like `try_wait`, with the task in a list for as long as it waits.
---@param list moongate.Task[]
---@param at number
---@param is_untimed boolean?
---@return boolean woken
---@return any outcome
function scheduler.wait_in(list, at, is_untimed)
  local task = scheduler.task()
  list[#list + 1] = task
  local woken, outcome = scheduler.try_wait(at, is_untimed)
  values.remove(list, task)
  return woken, outcome
end

---@return moongate.Task[]
function scheduler.waiting_tasks()
  local tasks = {}
  for _, sleeper in pairs(sleepers) do
    tasks[#tasks + 1] = not sleeper.ring and sleeper or nil
  end
  return tasks
end

--- Ends every wait, now and until `end_halt`, in a timeout.
---@param cause string?
function scheduler.halt(cause)
  halted = cause or "the gateway is stopping"
  for _, task in ipairs(scheduler.waiting_tasks()) do
    scheduler.set_alarm(task, 0)
  end
end

---@return boolean
function scheduler.is_halted()
  return halted ~= nil
end

function scheduler.end_halt()
  halted = nil
end

--- Ends a task's wait. Does nothing if it is not waiting, or was woken already.
---@param task moongate.Task
---@param outcome any
function scheduler.wake(task, outcome)
  if task.fiber and not task.woken then
    task.woken, task.outcome = true, outcome
    scheduler.set_alarm(task, 0)
  end
end

---@param list moongate.Task[]?
function scheduler.wake_all(list)
  for _, task in ipairs(list or {}) do
    scheduler.wake(task)
  end
end

--- Like `wake`, but the task goes on right after the current job.
---@param task moongate.Task
---@param outcome any
function scheduler.resume(task, outcome)
  if task.fiber and not task.woken then
    task.woken, task.outcome = true, outcome
    scheduler.cancel_alarm(task)
    switch_to(task)
  end
end

--- Returns the function that the C core calls to have jobs done.
---@param perform fun(kind: integer) Does the current job.
---@param on_error fun(err: any, fiber: thread) Answers and logs for a job that raised.
---@return function
function scheduler.driver(perform, on_error)
  local function serve()
    while true do
      local kind = C.script_next(script)
      if kind == C.JOB_NONE then
        yield(IDLE)
      else
        sandbox.fill_fuel()
        perform(kind)
        if current then
          local cleanup = current.cleanup
          current = nil
          clean_up(running --[[@as moongate.Fiber]], cleanup)
        end
        if C.script_has_allocated_much(script) then
          core.clear_stack(HANDLER_SLOTS) -- A later job's wait could keep this garbage alive.
        end
        if resuming then
          yield(SWITCH)
        end
      end
    end
  end

  ---@return moongate.Fiber
  local function free_fiber()
    if pooled == 0 then
      local thread = coroutine.create(serve)
      sandbox.reserved[thread] = true
      return { thread = thread, job = Job(), conn = false, frame_type = false, body = false }
    end
    local fiber = pool[pooled]
    pool[pooled], pooled = nil, pooled - 1
    return fiber
  end

  return function()
    running = free_fiber()
    while true do
      local ok, signal, detail = coroutine.resume(running.thread)
      if ok and (signal == IDLE or signal == SWITCH) and pooled < POOL_LIMIT then
        pool[pooled + 1], pooled = running, pooled + 1
      end
      if not ok or signal == ABANDONED then
        fail(running, ok and detail or signal, on_error)
        running = free_fiber()
      elseif signal == WAITING then
        current, running = nil, free_fiber()
      elseif signal == SWITCH then
        ---@cast resuming -nil
        current, running, resuming = resuming, resuming.fiber --[[@as moongate.Fiber]], nil
        ffi.copy(job, running.job, JOB_SIZE)
      else
        running = nil
        return
      end
    end
  end
end

return scheduler
