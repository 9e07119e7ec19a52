-- A vendor protocol's frames: decoding those that arrive, and sending.
local commands = require "moongate.commands"
local errors = require "moongate.errors"
local exchanges = require "moongate.exchanges"
local ffi = require "ffi"
local framing = require "moongate.framing"
local link = require "moongate.link"
local native = require "moongate.native"
local reader = require "moongate.reader"
local requests = require "moongate.requests"
local scheduler = require "moongate.scheduler"
local trace = require "moongate.trace"
local values = require "moongate.values"

local C, script, job = native.C, native.script, native.job
local rule_names, type_numbers = framing.rule_names, framing.type_numbers

local SIZE_LIMIT = 2 ^ 31

local vendor = {}

--- What `decode` made of the frames that the C core has parked: types and bodies, in their order.
---@type table<moongate.Connection, { first: integer, last: integer, [integer]: any }>
local parked = {}

---@param conn moongate.Connection
---@param frame_type string|number
---@param body any
local function park(conn, frame_type, body)
  local queue = parked[conn] or { first = 1, last = 0 }
  parked[conn] = queue
  queue[queue.last + 1], queue[queue.last + 2], queue.last = frame_type, body, queue.last + 2
  if C.script_is_overrun(script, job.slot) then
    requests.fail_all(conn, link.overrun)
  end
end

--- The frame of the current JOB_FRAME or JOB_UNMATCHED.
---@param conn moongate.Connection
---@return string|number type
---@return any body
function vendor.unpark(conn)
  local queue = parked[conn]
  local first = queue.first
  local frame_type, body = queue[first], queue[first + 1]
  queue[first], queue[first + 1], queue.first = nil, nil, first + 2
  parked[conn] = queue.first < queue.last and queue or nil
  job.type = type_numbers[frame_type] or 0
  return frame_type, body
end

--- Lets go of frames that a closed connection never handled.
---@param conn moongate.Connection
function vendor.forget(conn)
  parked[conn] = nil
end

--- The bytes of the current JOB_DECODE or JOB_MEASURE.
---@return string
function vendor.frame()
  return ffi.string(C.script_frame(script), job.size)
end

--- Does a JOB_DECODE. Returns the frame only if its turn is now.
---@param conn moongate.Connection
---@param running moongate.Running
---@param built_in function? In place of the script's `decode`. It reads the frame itself.
---@return string|number|nil type
---@return any body
function vendor.decode(conn, running, built_in)
  local decode = running.script.decode
  ---@type any, any, any
  local frame_type, body, key
  if built_in then
    frame_type, body, key = built_in(conn, rule_names[job.number])
  elseif decode then
    frame_type, body, key = decode(reader.new(vendor.frame()), conn, rule_names[job.number])
    scheduler.check_not_stopped()
  else
    frame_type, body = "frame", vendor.frame()
  end
  local is_reply = key ~= nil and key ~= false
  if is_reply and exchanges.deliver(conn, key, body) then
    trace.frame(conn, "reply", frame_type, key, body)
    return nil
  elseif frame_type == nil then
    return nil
  elseif not framing.is_type(frame_type) then
    error(("decode returned a %s first: %s"):format(type(frame_type), framing.TYPE_RULE), 0)
  elseif is_reply and not requests.keeps_unmatched(conn, frame_type, key) then
    return nil
  elseif not C.script_admit(script, is_reply) then
    park(conn, frame_type, body)
    return nil
  end
  job.type = type_numbers[frame_type] or 0
  return frame_type, body
end

--- Does a JOB_MEASURE.
function vendor.measure()
  local rules = link.protocol(link.by_slot[job.slot]).vendor.rules
  local size = rules[job.type + 1].size(vendor.frame())
  scheduler.check_not_stopped()
  if size == nil then
    C.script_measured(script, 0)
  elseif values.is_integer(size, 1, math.huge) then
    C.script_measured(script, math.min(size --[[@as integer]], SIZE_LIMIT))
  elseif size ~= false and not values.is_integer(size, -math.huge, 0) then
    error("a size function returns a whole number, nil for too few bytes, or false for no frame", 0)
  end
end

--- The number of the rule that the options name, or 0.
---@param conn moongate.Connection
---@param options any
---@return integer
function vendor.rule_number(conn, options)
  local name = framing.rule_option(options)
  if name == nil then
    return 0
  end
  local numbers = link.protocol(conn).vendor.rule_numbers
  if not numbers[name] then
    local names = {}
    for known in pairs(numbers) do
      names[#names + 1] = known
    end
    error(('the protocol has no rule "%s"%s'):format(name, errors.hint(name, names)), 0)
  end
  return numbers[name]
end

---@param fault ffi.cdata*
local function check_sent(fault)
  if fault ~= nil then
    error(errors.failure("internal", ffi.string(fault)))
  end
end

---@param conn moongate.Connection
---@param bytes string
---@param rule integer|false The number of the rule to frame by, or false to add nothing.
---@return boolean # False if the connection is closed.
function vendor.write(conn, bytes, rule)
  local slot = link.slot(conn)
  if not C.script_can_send(script, slot) then
    return false
  end
  commands.before_write()
  if rule then
    check_sent(C.script_write_frame(script, slot, rule, bytes, #bytes))
  else
    check_sent(C.script_write(script, slot, bytes, #bytes))
  end
  return true
end

--- Sends what a handler returned. Like a native answer, it also goes out after `conn:close`.
---@param result any
function vendor.answer(result)
  if result == nil or type(result) == "boolean" then
    return
  end
  local bytes = type(result) == "table" and getmetatable(result) == values.Bin and result.bytes
    or result
  if type(bytes) ~= "string" then
    error(("a handler returns the bytes to send, or nothing, not a %s"):format(type(bytes)), 0)
  end
  check_sent(C.script_write_frame(script, job.slot, 0, bytes, #bytes))
end

---@param conn moongate.Connection
---@param request { key: any, bytes: string, rule: integer|false }
local function write_request(conn, request)
  if not vendor.write(conn, request.bytes, request.rule) then
    error(link.closed())
  end
  trace.frame(conn, "request", nil, request.key)
end

---@param conn moongate.Connection
---@param bytes string
---@param key any
---@param timeout number
---@param rule integer|false
---@param most integer? The requests that the device takes at once, if it has said.
---@return any
function vendor.request(conn, bytes, key, timeout, rule, most)
  local request = { bytes = bytes, rule = rule, key = key, write = write_request }
  return (exchanges.ask(conn, request, timeout, most))
end

return vendor
