-- Stores each start and stop of a transaction once, and gives a repeat the first one's answer.
local events = require "ocpp.events"
local fields = require "ocpp.fields"
local gw = require "moongate"
local memory = require "ocpp.memory"

--- Seconds that a call waits for a node that may know it, and between two tries to ask that node.
local PATIENCE, PAUSE = 4, 0.2

--- Seconds that a start waits for its id. Ids are scarce just after the gateway has started.
local ID_TIMEOUT = 20

local transactions = {}

--- What a call says about a transaction, in terms that are the same for every version.
---@class ocpp.Report
---@field event "started"|"authorized"|"ended"|nil Nil if it has only readings.
---@field identity any[]? The values that a repeat of the call has too, and no other call.
---@field transaction string? Nil if the charger has no valid id for it.
---@field needs_id boolean? The gateway must give the id.
---@field time number?
---@field evse number?
---@field connector number?
---@field tag string?
---@field meter_start number? In Wh.
---@field meter_stop number?
---@field reason string?
---@field offline boolean?
---@field readings ocpp.Reading[]?

--- Makes the call's answer, and returns the decision on its tag too.
---@alias ocpp.Respond fun(): table, ocpp.Decision?

--- The fields of the common form that later events of a transaction take from earlier ones.
local CARRIED = { "evse", "connector", "meter_start", "started" }

--- A node that is restarting may be the only one that has stored the call.
---@async
---@param conn moongate.Connection
---@param identity any[]
---@return ocpp.Slot
local function find_call(conn, identity)
  local last_try = os.time() + PATIENCE
  while true do
    local seen = memory.find(conn, "call", identity)
    if seen.is_complete or seen.entry and seen.entry.response or os.time() >= last_try then
      return seen
    end
    gw.sleep(PAUSE)
  end
end

--- A charger with no clock and no meter sends the same start for every transaction. It is a new one
--- if the earlier one has ended.
---@async
---@param conn moongate.Connection
---@param report ocpp.Report
---@param earlier table
---@return boolean
local function is_new_start(conn, report, earlier)
  if not report.needs_id or (report.time or 0) >= fields.EARLIEST then
    return false
  end
  local known = memory.find(conn, "transaction", earlier.transaction).entry
  return known ~= nil and known.has_ended == true
end

--- The id is saved ahead of the events. If this node dies between storing them and telling the
--- other nodes, a repeat there still gets the same id.
---@async
---@param conn moongate.Connection
---@param seen ocpp.Slot
---@return string
local function reserve_id(conn, seen)
  if not seen.entry then
    seen.entry = { transaction = ("%d"):format(gw.numbers.take(ID_TIMEOUT)) }
    memory.save(conn, { seen })
  end
  return seen.entry.transaction
end

--- Adds a report to what is known of its transaction, and returns the `transaction` event's data.
---@param known table
---@param report ocpp.Report
---@param decision ocpp.Decision?
---@return table
local function advance(known, report, decision)
  local data = { event = report.event, transaction = report.transaction, time = report.time,
    evse = report.evse, connector = report.connector, tag = report.tag, reason = report.reason,
    meter_start = report.meter_start, meter_stop = report.meter_stop, offline = report.offline }
  data.started = report.event == "started" and report.time or nil
  for _, name in ipairs(CARRIED) do
    known[name] = known[name] or data[name]
    data[name] = known[name]
  end
  if report.event == "ended" then
    data.event, known.has_ended = known.has_ended and "amended" or "ended", true
    data.tag, data.stop_tag, data.status = known.tag, report.tag, known.status
    data.energy = data.meter_start and data.meter_stop
      and tonumber(("%.3f"):format(data.meter_stop - data.meter_start))
  elseif decision then
    data.status, data.fallback = decision.status, decision.fallback
    if known.status ~= "Accepted" then -- a tag that comes after the accepted one does not pay
      known.tag, known.status = report.tag, decision.status
    end
  end
  return data
end

--- Stores a call that starts, authorizes or ends a transaction, and returns its answer.
---@async
---@param conn moongate.Connection
---@param call ocpp.Call
---@param report ocpp.Report
---@param respond ocpp.Respond
---@return table response
function transactions.store(conn, call, report, respond)
  local seen = find_call(conn, { call.action, unpack(report.identity) })
  if seen.entry and is_new_start(conn, report, seen.entry) then
    seen.entry = nil
  elseif seen.entry and seen.entry.response then
    conn:publish_events({ events.repeated(call, seen.entry.response) }, events.WAIT)
    return seen.entry.response
  end
  if report.needs_id then
    report.transaction = reserve_id(conn, seen)
  end
  local response, decision = respond()
  seen.entry = { transaction = report.transaction, response = response }

  local slot = report.transaction and memory.find(conn, "transaction", report.transaction)
  if slot and report.event == "started" then
    slot.entry = {} -- some chargers use an id again after a reboot
  end
  local data = advance(slot and slot.entry or {}, report, decision)
  report.evse = data.evse
  -- The readings come ahead of the end, so a backend has all of them when it bills.
  local list = { events.call(call, response), events.meter_values(report) }
  table.insert(list, report.event == "ended" and #list + 1 or 2, { "transaction", data })
  memory.save(conn, { seen, slot and slot.entry and slot or nil }, list)
  return response
end

return transactions
