local chargers = require "spec.support.chargers"
local fields = require "scripts.ocpp.fields"
local gw = require "moongate"

local TIME, UNIX = chargers.TIME, chargers.UNIX
local REGISTER = "Energy.Active.Import.Register"

describe("a charger's version", function()
  local function version(settings, offered)
    local charger = chargers.connect(chargers.load(settings), offered)
    return charger.device.closed and "closed" or charger.device:state().ocpp
  end

  it("is chosen by its subprotocol", function()
    assert.equal("2.0.1", version({}, { "ocpp2.1", "ocpp2.0.1" }))
    assert.equal("1.6", version({}, { "OCPP1.6" }))
    assert.equal("1.6", version({}, { "ocpp2.0.1", "ocpp1.6" }))
    assert.equal("2.0.1", version({ versions = { "2.0.1", "1.6" } }, { "ocpp1.6", "ocpp2.0.1" }))
    assert.equal("closed", version({ versions = { "2.0.1" } }, { "ocpp1.6" }))
    assert.equal("closed", version({}, {}))
    assert.equal("1.6", version({ default_version = "1.6" }, {}))
    assert.equal("closed", version({ default_version = "1.6" }, { "ocpp1.5" }))
  end)

  it("decides its calls and commands", function()
    local gateway = chargers.load()
    local charger = chargers.connect(gateway, "ocpp2.0.1")
    assert.equal("NotImplemented", charger:call("StartTransaction", chargers.start(1, 0)))
    assert.equal("FormatViolation", charger:call("Heartbeat", 5))
    assert.equal("MessageTypeNotSupported", charger:send('[9,"a"]')[3])
    assert.equal("RpcFrameworkError", charger:send('[2,"a","Heartbeat",{"a')[3])
    local failure = gateway:command("CP1", "RemoteStartTransaction", {}).error
    assert.same({ "wrong_version", false }, { failure.code, failure.sent })
    assert.equal("bad_arguments", gateway:command("CP1", "Reset", { 1 }).error.code)
    charger:call("Heartbeat", {})
    assert.equal("2.0.1", gateway:events("Heartbeat")[1].version)
  end)
end)

describe("the settings", function()
  it("are checked as the script loads", function()
    for name, value in pairs { versions = { "2.1" }, security_profile = 4, backend = "localhost",
      default_version = 1.6, heartbeat = 0.5, id_tags = { 1 } } do
      assert.error_matches(function() chargers.load { [name] = value } end, "settings." .. name)
    end
  end)

  it("keep a charger out that has no TLS", function()
    assert.equal(403, chargers.connect(chargers.load { security_profile = 2 }).device.status)
  end)
end)

describe("a charger that bends the rules", function()
  local gateway, charger
  before_each(function()
    gateway = chargers.load()
    charger = chargers.connect(gateway)
  end)

  it("may send anything empty for an empty payload", function()
    for _, payload in ipairs { ",null", ",[]", ',""', "", ",{}" } do
      assert.is_string(charger:send('[2,"1","Heartbeat"' .. payload .. "]")[3].currentTime)
      assert.equal("{}", gw.json.encode(gateway:events("Heartbeat")[1].request))
    end
  end)

  it("is told the time", function()
    for _ = 1, 3 do
      local before = charger:call("Heartbeat", {}).currentTime
      gateway:advance(61)
      assert.equal(61, fields.time(charger:call("Heartbeat", {}).currentTime) - fields.time(before))
      assert.matches("^%d+%-%d%d%-%d%dT%d%d:%d%d:%d%dZ$", before)
    end
  end)

  it("gets its message's id back as it sent it", function()
    assert.equal(17, charger:send('[2,17,"Heartbeat",{}]')[2])
    assert.equal("", charger:send('[2,"","Heartbeat",{}]')[2])
  end)

  it("may quote numbers, and leave out what is not needed", function()
    assert.same({}, charger:call("StatusNotification", { connectorId = "1", status = "Faulted" }))
    assert.equal(1, gateway:events("StatusNotification")[1].request.connectorId)
    local start = { connectorId = "2", meterStart = "10.5", timestamp = "0000-00-00T00:00:00" }
    assert.equal("Invalid", charger:call("StartTransaction", start).idTagInfo.status)
    assert.same({ { event = "started", transaction = "1", evse = 2, connector = 1,
      meter_start = 10.5, status = "Invalid" } }, gateway:events("transaction"))
  end)

  it("has its JSON mended, and kept as it came", function()
    local text = '[2,"1","DataTransfer",{,"vendorId":"a\0,]\\"",,"data":[,"\xb0C","\xc2\xb0",],}]\0'
    assert.same({ 3, "1", { status = "UnknownVendorId" } }, charger:send(text))
    assert.same({ vendorId = 'a\0,]"', data = { "°C", "°" } },
      gateway:events("DataTransfer")[1].request)
    assert.equal(gw.hex.encode(text), gateway:events("raw")[1].hex)
  end)

  it("may print numbers as C does, and give a member twice", function()
    charger:send('[2,"1","DataTransfer",{"vendorId":"a","data":[007,-00.50,0,-nan,INF,100]}]')
    assert.same({ 7, -0.5, 0, gw.null, gw.null, 100 },
      gateway:events("DataTransfer")[1].request.data)
    assert.equal(3, charger:send('[2,"1","Authorize",{"idTag":"a","idTag":"a"}]')[1])
  end)

  it("is told of a call that was cut short", function()
    assert.equal("FormationViolation",
      charger:send('[2,"1","MeterValues",{"connectorId":1,"meterValue":[]')[3])
  end)

  it("ends a command even with a damaged reply", function()
    local function outcome(reply)
      local command = gateway:command("CP1", "GetConfiguration")
      charger:send(reply:format(charger:receive()[2]))
      return command.result or command.error.code
    end
    assert.same({ configurationKey = {} }, outcome('[3,"%s",{"configurationKey":[]'))
    assert.same({}, outcome('[3,"%s",null]'))
    assert.equal("bad_reply", outcome('[3,"%s",{"listVersion":1'))
    assert.equal("NotSupported", outcome('[4,"%s","NotSupported"]'))
  end)

  it("has bad messages kept, and bad calls answered", function()
    for _, text in ipairs { " ", "{", "[2]", '[3,"late",{}]', '[9,"a"]' } do
      assert.is_nil(charger:send(text))
    end
    for _, action in ipairs { "Dance", "blank", "reply", gw.null } do
      assert.equal("NotImplemented", charger:call(action, {}))
    end
    assert.equal("ProtocolError", charger:call("Authorize", {}))
    assert.equal("TypeConstraintViolation", charger:call("Authorize", { idTag = 1 }))
    assert.equal("FormationViolation", charger:call("Heartbeat", { 1 }))
    assert.equal(11, #gateway:events("raw"))
  end)

  it("is answered whatever a payload's members hold", function()
    math.randomseed(tonumber(os.getenv("MOONGATE_SEED")) or 1)
    local junk = { gw.null, true, false, -1, 1e300, 9223372036854775807LL, "", "nan", "x", {},
      { 1 }, { {} }, { a = 1 }, "2030-13-02T03:04:05+99" }
    local function spoil(value)
      if math.random(7) == 1 then
        return junk[math.random(#junk)]
      elseif type(value) ~= "table" then
        return value
      end
      local copy = {}
      for key, member in pairs(value) do
        copy[key] = spoil(member)
      end
      return copy
    end
    local list = { { timestamp = TIME, sampledValue = { { value = "1", unit = "kWh", phase = "L1",
      measurand = REGISTER, context = "Transaction.End",
      signedMeterValue = { signedMeterData = "a" },
      unitOfMeasure = { unit = "Wh", multiplier = 1 } } } } }
    local stop, new = chargers.stop(1, 5), chargers.connect(gateway, "ocpp2.0.1", "CP2")
    stop.transactionData, stop.idTag, stop.reason = list, "a", "Other"
    for round = 1, 150 do
      local event = chargers.event(({ "Started", "Updated", "Ended" })[round % 3 + 1], "t", round,
        { meterValue = list, evse = { id = 1, connectorId = 1 }, idToken = { idToken = "a" } })
      assert.is_not_nil(new:call("TransactionEvent", spoil(event)))
      assert.is_not_nil(charger:call("StartTransaction", spoil(chargers.start(1, round))))
      assert.is_not_nil(charger:call("StopTransaction", spoil(stop)))
      assert.is_not_nil(charger:call("MeterValues", spoil { connectorId = 1, meterValue = list }))
    end
  end)
end)

describe("meter values in the common form", function()
  local function readings(subprotocol, samples, timestamp)
    local gateway = chargers.load()
    chargers.connect(gateway, subprotocol):call("MeterValues", { connectorId = 2, evseId = 2,
      meterValue = { { timestamp = timestamp or TIME, sampledValue = samples } } })
    local event = gateway:events("meter_values")[1]
    return event and event.evse == 2 and event.readings
  end

  it("are the same from both versions", function()
    local expected = {
      { time = UNIX, measurand = REGISTER, value = 505, unit = "Wh" },
      { time = UNIX, measurand = "Voltage", value = 230.1, unit = "V", phase = "L1" },
      { time = UNIX, measurand = "Temperature", value = -2, unit = "Celsius", location = "Body" },
    }
    assert.same(expected, readings("ocpp1.6", { { value = "0.505", unit = "kWh" },
      { value = 230.1, measurand = "Voltage", phase = "L1" }, { value = "" }, { value = "NaN" },
      { value = "-2", measurand = "Temperature", unit = "Celcius", location = "Body" } }))
    assert.same(expected, readings("ocpp2.0.1", {
      { value = 5.05, unitOfMeasure = { unit = "kWh", multiplier = -1 } },
      { value = 2301, measurand = "Voltage", phase = "L1", unitOfMeasure = { multiplier = -1 } },
      { value = -2, measurand = "Temperature", location = "Body" } }))
  end)

  it("keep a signed record, and are left out if there is no value", function()
    assert.equal("0123", readings("ocpp1.6", { value = "0123", format = "SignedData" })[1].signed)
    assert.is_nil(readings("ocpp1.6", { { value = "" } }))
  end)

  it("have Unix times", function()
    for text, time in pairs {
      ["2030-01-02T03:04:05.250Z"] = UNIX + 0.25, ["2030-01-02 03:04:05"] = UNIX,
      ["2030-01-02T03:04:05.5"] = UNIX + 0.5, ["2030-01-02T08:34:05+05:30"] = UNIX,
      ["2030-01-02T02:04:05.000-0100"] = UNIX, ["2030-01-02T05:04:05+02"] = UNIX,
      ["2030-01-02T03:04:05.000000000Z"] = UNIX, ["2030-02-30T03:04:05Z"] = false, soon = false,
    } do
      assert.equal(time or nil, readings("ocpp1.6", { { value = "1" } }, text)[1].time, text)
    end
  end)
end)

describe("an idle charger", function()
  it("stays for as long as it answers pings", function()
    local gateway = chargers.load()
    local charger = chargers.connect(gateway)
    for _ = 1, 30 do
      gateway:advance(50)
    end
    assert.is_nil(charger.device.closed)
  end)
end)
