-- Turns the `meterValue` list of either version into one flat list of readings, in base units.
local fields = require "ocpp.fields"

local REGISTER = "Energy.Active.Import.Register"

--- Seconds by which a reading may miss a start or stop, and still count as its meter reading.
local NEAR = 5

--- What a unit is called in the common form, and the power of ten that leads there.
---@type table<string, [string, integer]>
local UNITS = { Celcius = { "Celsius", 0 } } -- 1.6 was published with this spelling
for _, unit in ipairs { "Wh", "varh", "VAh", "W", "var", "VA" } do
  for prefix, exponent in pairs { [""] = 0, k = 3 } do
    local name, row = prefix .. unit, { unit, exponent }
    UNITS[name], UNITS[name:lower()], UNITS[name:upper()] = row, row, row
    UNITS[prefix:upper() .. unit] = row
  end
end

--- The unit of a reading that names none, by the start of its measurand.
local USUAL_UNITS = {
  { "Energy.Active", "Wh" }, { "Energy.Reactive", "varh" }, { "Energy.Apparent", "VAh" },
  { "Power.Active", "W" }, { "Power.Offered", "W" }, { "Power.Reactive", "var" },
  { "Current", "A" }, { "Voltage", "V" }, { "Frequency", "Hz" }, { "SoC", "Percent" },
  { "Temperature", "Celsius" },
}

local meter_values = {}

---@class ocpp.Reading
---@field time number?
---@field measurand string
---@field value number?
---@field unit string?
---@field phase string?
---@field context string?
---@field location string?
---@field signed string? The meter's signed record, as it came.

--- The usual units of the first measurands that came, since a lookup is cheaper than the search.
local units_found, found_count, FOUND_LIMIT = {}, 0, 100

---@param measurand string
---@return string?
local function usual_unit(measurand)
  if units_found[measurand] then
    return units_found[measurand]
  end
  for _, row in ipairs(USUAL_UNITS) do
    if measurand:sub(1, #row[1]) == row[1] then
      if found_count < FOUND_LIMIT and #measurand <= 64 then
        units_found[measurand], found_count = row[2], found_count + 1
      end
      return row[2]
    end
  end
end

--- Rounding to 15 digits makes 0.505 kWh exactly 505 Wh.
---@param value number?
---@param exponent number
---@return number?
local function scale(value, exponent)
  if not value or exponent == 0 then
    return value
  end
  return fields.number(("%.15g"):format(value * 10 ^ exponent))
end

--- Nil if the sample has no value, which some chargers send while no car is there.
---@param sample table
---@param time number?
---@return ocpp.Reading?
local function read_sample(sample, time)
  local value, unit, exponent, signed = fields.number(sample.value), sample.unit, 0, nil
  if sample.format == "SignedData" then
    value, signed = nil, fields.text(sample.value)
  elseif sample.signedMeterValue then
    signed = fields.text(fields.object(sample.signedMeterValue).signedMeterData)
  end
  if fields.is_object(sample.unitOfMeasure) then
    unit, exponent = sample.unitOfMeasure.unit, fields.number(sample.unitOfMeasure.multiplier) or 0
  end
  local measurand, known = fields.text(sample.measurand) or REGISTER, UNITS[unit]
  value = scale(value, exponent + (known and known[2] or 0))
  if not (value or signed) then
    return nil
  end
  return { time = time, measurand = measurand, value = value, signed = signed,
    unit = known and known[1] or fields.text(unit) or usual_unit(measurand),
    phase = fields.text(sample.phase), context = fields.text(sample.context),
    location = fields.text(sample.location) }
end

local NONE = {}

--- Leaves out whatever cannot be read. The event under the call's own topic still has it.
---@param list any
---@return ocpp.Reading[]
function meter_values.read(list)
  local readings = {}
  list = fields.list(list) or NONE
  for i = 1, #list do
    local group = fields.object(list[i])
    local samples, time = fields.list(group.sampledValue) or NONE, fields.time(group.timestamp)
    for j = 1, #samples do
      readings[#readings + 1] = read_sample(fields.object(samples[j]), time)
    end
  end
  return readings
end

--- The outlet's energy register in Wh, from the reading with that context or else one at that time.
---@param readings ocpp.Reading[]
---@param context "Transaction.Begin"|"Transaction.End"
---@param time number?
---@return number?
function meter_values.register(readings, context, time)
  local found
  for _, it in ipairs(readings) do
    if it.measurand == REGISTER and it.unit == "Wh" and it.value and not it.phase
      and (it.location or "Outlet") == "Outlet" then
      if it.context == context then
        return it.value
      elseif time and it.time and math.abs(it.time - time) <= NEAR
        and not (it.context or ""):find("^Transaction%.") then
        found = it.value
      end
    end
  end
  return found
end

return meter_values
