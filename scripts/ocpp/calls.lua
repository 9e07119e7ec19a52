-- Serves a call from a charger: checks it, makes its answer, and stores both before it answers.
local events = require "ocpp.events"
local fields = require "ocpp.fields"
local gw = require "moongate"
local last_readings = require "ocpp.last_readings"
local rpc = require "ocpp.rpc"
local transactions = require "ocpp.transactions"

--- A row of a version's `calls`. A call with none of the last five gets an empty answer.
---@class ocpp.Action
---@field needs string? The fields that it must have, as `fields.needs` reads them.
---@field answer table? Its answer, if that is always the same.
---@field tells_time boolean? The answer has the time.
---@field boots boolean? The answer accepts the charger, with the time and the heartbeat.
---@field tag (fun(request: table): string?)? The answer says whether this tag may charge.
---@field report (fun(request: table): ocpp.Report)? It is about a transaction or a meter.

---@class ocpp.Version
---@field name string
---@field subprotocols string[] The standard's name, and then what chargers make of it.
---@field errors table<string, string> The codes of its CALLERRORs.
---@field calls table<string, ocpp.Action> What a charger may call.
---@field commands string What a central system may call.
---@field write_decision fun(response: table, decision: ocpp.Decision)

---@class ocpp.Call: ocpp.Message
---@field version ocpp.Version

---@alias ocpp.Answer fun(conn: moongate.Connection, request: table, usual: table): table?

--- What a script that wraps this one can change.
---@class ocpp.Hooks
---@field authorize ocpp.Authorize
---@field answers table<string, ocpp.Answer> By action.

local PURPOSES = { started = "start", authorized = "start", ended = "stop" }

local calls = {}

--- Keeps a message that cannot be served as a `raw` event, and returns its CALLERROR.
---@async
---@param conn moongate.Connection
---@param call ocpp.Call
---@param code string
---@param text string
---@return string
function calls.refuse(conn, call, code, text)
  gw.lib.publish_raw(conn, call.text, text, nil, events.WAIT)
  return rpc.error(call, code, text)
end

---@param action ocpp.Action
---@param settings ocpp.Settings
---@return table
local function usual_answer(action, settings)
  if action.boots then
    return { status = "Accepted", currentTime = fields.timestamp(), interval = settings.heartbeat }
  elseif action.tells_time then
    return { currentTime = fields.timestamp() }
  end
  local response = {}
  if action.answer then
    for name, value in pairs(action.answer) do
      response[name] = value -- a copy, which a hook may change
    end
  end
  return response
end

--- Adds the decision on a tag to the answer, and returns it.
---@async
---@param hooks ocpp.Hooks
---@param conn moongate.Connection
---@param call ocpp.Call
---@param about ocpp.Report
---@param response table
---@return ocpp.Decision?
local function decide(hooks, conn, call, about, response)
  local purpose = PURPOSES[about.event] or "authorize"
  local decision = hooks.authorize(conn, { device = conn.id, version = call.version.name,
    purpose = purpose, tag = about.tag, transaction = about.transaction, evse = about.evse,
    request = call.payload })
  decision = decision or purpose ~= "stop" and { status = "Invalid" } or nil
  if decision then
    call.version.write_decision(response, decision)
  end
  return decision
end

---@async
---@param hooks ocpp.Hooks
---@param conn moongate.Connection
---@param call ocpp.Call
---@param response table
---@return table
local function customise(hooks, conn, call, response)
  local hook = hooks.answers[call.action]
  return hook and hook(conn, call.payload, response) or response
end

---@async
---@param hooks ocpp.Hooks
---@param conn moongate.Connection
---@param call ocpp.Call
---@param report ocpp.Report
---@return table response
local function serve_transaction(hooks, conn, call, report)
  return transactions.store(conn, call, report, function()
    local response = {}
    local decision = (report.tag or report.needs_id) and decide(hooks, conn, call, report, response)
    response = customise(hooks, conn, call, response)
    if report.needs_id then
      response.transactionId = tonumber(report.transaction)
    end
    return response, decision or nil
  end)
end

--- Stores a call that is no start or stop. Readings that it only repeats give no `meter_values`.
---@async
---@param conn moongate.Connection
---@param call ocpp.Call
---@param response table
---@param report ocpp.Report?
local function store(conn, call, response, report)
  local fingerprint = report and last_readings.fingerprint(call, report)
  local is_repeat = fingerprint and last_readings.is_repeat(conn, fingerprint)
  local readings = report and not is_repeat and events.meter_values(report) or nil
  conn:publish_events({ events.call(call, response), readings }, events.WAIT)
  if fingerprint then
    conn.state.last_readings = fingerprint
  end
end

--- Returns the function that serves one action of one version.
---@param hooks ocpp.Hooks
---@param settings ocpp.Settings
---@param action ocpp.Action
---@return fun(conn: moongate.Connection, call: ocpp.Call): string
function calls.server(hooks, settings, action)
  local needs = fields.needs(action.needs or "")
  return function(conn, call)
    local request, errors = call.payload, call.version.errors
    if not fields.is_object(request) then
      return calls.refuse(conn, call, errors.not_object, "the payload is not an object")
    end
    local fault, text = fields.check(request, needs)
    if fault then
      return calls.refuse(conn, call, errors[fault], text --[[@as string]])
    elseif call.is_repaired then
      gw.lib.publish_raw(conn, call.text, "the JSON had to be repaired", nil, events.WAIT)
    end
    local report = action.report and action.report(request)
    if report and report.event then
      return rpc.result(call, serve_transaction(hooks, conn, call, report))
    end
    local response = usual_answer(action, settings)
    if action.tag then
      decide(hooks, conn, call, { tag = action.tag(request) }, response)
    end
    response = customise(hooks, conn, call, response)
    store(conn, call, response, report)
    return rpc.result(call, response)
  end
end

return calls
