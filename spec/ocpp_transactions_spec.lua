local chargers = require "spec.support.chargers"

local TIME, UNIX = chargers.TIME, chargers.UNIX
local start, stop, event = chargers.start, chargers.stop, chargers.event

local function register(value, context)
  return { { timestamp = TIME, sampledValue = { { value = value, context = context } } } }
end

describe("readings that are sent again", function()
  local gateway
  before_each(function()
    gateway = chargers.load()
  end)

  local function values(value, time)
    local list = register(value)
    list[1].timestamp = time or TIME
    return { connectorId = 1, meterValue = list }
  end

  it("are stored once, also after a reconnect, while each call is kept", function()
    local charger, payload = chargers.connect(gateway), values("150")
    charger:call("MeterValues", payload)
    assert.same({}, charger:call("MeterValues", payload))
    charger.device:close()
    chargers.connect(gateway):call("MeterValues", payload)
    assert.same({ 1, 3 }, { #gateway:events("meter_values"), #gateway:events("MeterValues") })
  end)

  it("count as new if they differ, have no true time, or were not stored", function()
    local charger = chargers.connect(gateway)
    for _, payload in ipairs { values("150"), values("151"), values("151", "2030-01-02T03:04:06Z"),
      values("0", "1970-01-01T00:00:00Z"), values("0", "1970-01-01T00:00:00Z") } do
      charger:call("MeterValues", payload)
    end
    gateway:set_store("failing")
    assert.is_nil(charger:call("MeterValues", values("152")))
    gateway:set_store("working")
    chargers.connect(gateway):call("MeterValues", values("152"))
    assert.equal(6, #gateway:events("meter_values"))
  end)
end)

describe("a transaction", function()
  local gateway
  before_each(function()
    gateway = chargers.load()
  end)

  it("has the same common form in both versions", function()
    local old, new = chargers.connect(gateway), chargers.connect(gateway, "ocpp2.0.1", "CP2")
    old:call("StartTransaction", start(2, 100))
    old:call("MeterValues", { connectorId = 2, transactionId = 1, meterValue = register("150") })
    old:call("StopTransaction", stop(1, 250))
    local transactions, readings = gateway:events("transaction"), gateway:events("meter_values")
    assert.same({
      { event = "started", transaction = "1", time = UNIX, started = UNIX, evse = 2, connector = 1,
        tag = "good", status = "Accepted", meter_start = 100 },
      { event = "ended", transaction = "1", time = UNIX, started = UNIX, evse = 2, connector = 1,
        tag = "good", status = "Accepted", meter_start = 100, meter_stop = 250, energy = 150,
        reason = "Local" },
    }, transactions)

    local evse = { id = 2, connectorId = 1 }
    assert.same({ idTokenInfo = { status = "Accepted" } }, new:call("TransactionEvent",
      event("Started", "1", 0, { evse = evse, idToken = { idToken = "good", type = "Local" },
        meterValue = register(100, "Transaction.Begin") })))
    new:call("TransactionEvent",
      event("Updated", "1", 1, { evse = evse, meterValue = register(150) }))
    new:call("TransactionEvent", event("Ended", "1", 2, { meterValue = register(250) }))
    assert.same(transactions, gateway:events("transaction"))
    assert.same(readings[1], gateway:events("meter_values")[2])
  end)

  it("belongs to the first tag that was accepted", function()
    local charger = chargers.connect(gateway, "ocpp2.0.1")
    charger:call("TransactionEvent", event("Started", "t", 0))
    for number, tag in ipairs { "bad", "good", "GOOD", "other" } do
      local event_type = tag == "other" and "Ended" or "Updated"
      charger:call("TransactionEvent",
        event(event_type, "t", number, { idToken = { idToken = tag } }))
    end
    local list = gateway:events("transaction")
    assert.same({ "authorized", "Invalid" }, { list[2].event, list[2].status })
    assert.same({ "good", "other", 5 }, { list[5].tag, list[5].stop_tag, #list })
  end)

  it("is stored once, however its calls are repeated and interleaved", function()
    math.randomseed(tonumber(os.getenv("MOONGATE_SEED")) or 1)
    local old, new = chargers.connect(gateway), chargers.connect(gateway, "ocpp2.0.1", "CP2")
    local ids, expected = {}, {}
    for _ = 1, 400 do
      local n, is_stop = math.random(60), math.random(3) == 1
      if math.random(20) == 1 then
        old, new = chargers.connect(gateway), chargers.connect(gateway, "ocpp2.0.1", "CP2")
      end
      if is_stop and ids[n] then
        old:call("StopTransaction", stop(ids[n], n))
        new:call("TransactionEvent", event("Ended", "t" .. n, 1))
        expected["ended " .. ids[n]], expected["ended t" .. n] = 1, 1
      else
        local id = old:call("StartTransaction", start(n % 3, math.floor(n / 3))).transactionId
        new:call("TransactionEvent", event("Started", "t" .. n, 0))
        assert.equal(ids[n] or id, id)
        assert.is_true(ids[n] ~= nil or not expected["started " .. id])
        ids[n], expected["started " .. id], expected["started t" .. n] = id, 1, 1
      end
    end
    local counts, list = {}, gateway:events("transaction")
    for _, it in ipairs(list) do
      local name = it.event .. " " .. it.transaction
      counts[name] = (counts[name] or 0) + 1
    end
    assert.same(expected, counts)
    assert.equal(800 - #list, #gateway:events("repeated"))
  end)

  it("is not answered until it is stored", function()
    local charger = chargers.connect(gateway)
    gateway:set_store("failing")
    assert.is_nil(charger:call("StartTransaction", start(1, 0)))
    assert.equal("not_stored", charger.device.closed)
    gateway:set_store("working")
    assert.is_number(chargers.connect(gateway):call("StartTransaction", start(1, 0)).transactionId)
    assert.equal(1, #gateway:events("transaction"))
  end)

  it("is not stored again by an old connection that outlasts the new one", function()
    local delay = 3
    gateway = chargers.load({ backend = "http://backend" }, function()
      return { json = { status = "Accepted" }, delay = delay }
    end)
    assert.is_nil(chargers.connect(gateway):call("StartTransaction", start(1, 0)))
    delay = nil
    local new = chargers.connect(gateway)
    assert.equal(1, new:call("StartTransaction", start(1, 0)).transactionId)
    new.device:close()
    gateway:expect_error("logged in again", function() gateway:advance(3) end)
    assert.equal(1, #gateway:events("transaction"))
  end)

  it("is stored even if its charger hangs up before the answer", function()
    gateway = chargers.load({ backend = "http://backend" }, function()
      return { json = { status = "Accepted" }, delay = 3 }
    end)
    local charger = chargers.connect(gateway)
    charger:call("StartTransaction", start(1, 0))
    charger:call("StopTransaction", stop(1, 5))
    charger.device:close()
    assert.equal(5, gateway:events("transaction")[2].energy)
  end)

  it("whose stop has no valid id is given none", function()
    local charger = chargers.connect(gateway)
    charger:call("StartTransaction", start(1, 0))
    gateway:events()
    for _, id in ipairs { -1, 0, 9223372036854775807LL, -1 } do
      assert.same({}, charger:call("StopTransaction", stop(id, 5)))
    end
    local ended = { event = "ended", time = UNIX, meter_stop = 5, reason = "Local" }
    assert.same({ ended, ended, ended }, gateway:events("transaction"))
  end)

  it("is not ended by another charger, and is ended only once", function()
    local charger = chargers.connect(gateway)
    local id = charger:call("StartTransaction", start(1, 10)).transactionId
    chargers.connect(gateway, "ocpp1.6", "CP2"):call("StopTransaction", stop(id, 15))
    charger:call("StopTransaction", stop(id, 20))
    charger:call("StopTransaction", stop(id, 21))
    local list = gateway:events("transaction")
    assert.is_nil(list[2].energy)
    assert.same({ "ended", 10, "amended", 11 },
      { list[3].event, list[3].energy, list[4].event, list[4].energy })
  end)

  it("is a new one if a charger without a clock has ended the last", function()
    local charger = chargers.connect(gateway)
    local same = { connectorId = 1, idTag = "a", meterStart = 0,
      timestamp = "1970-01-01T00:00:00Z" }
    local id = charger:call("StartTransaction", same).transactionId
    assert.equal(id, charger:call("StartTransaction", same).transactionId)
    charger:call("StopTransaction", stop(id, 0))
    assert.not_equal(id, charger:call("StartTransaction", same).transactionId)
  end)
end)

describe("a backend", function()
  local BACKEND = { url = "http://backend/tags", headers = { Authorization = "Bearer t" } }

  it("decides on tags and starts, once, and is not asked about a stop", function()
    local asked = {}
    local gateway = chargers.load({ backend = BACKEND }, function(request)
      assert.equal("Bearer t", request.headers.authorization)
      table.insert(asked, request.json)
      return { json = { status = #asked == 2 and "Accepted" or "NoCredit" } }
    end)
    local charger = chargers.connect(gateway)
    assert.equal("Blocked", charger:call("Authorize", { idTag = "good" }).idTagInfo.status)
    for _ = 1, 2 do
      assert.equal("Accepted", charger:call("StartTransaction", start(2, 0, "x")).idTagInfo.status)
    end
    assert.same({}, charger:call("StopTransaction",
      { transactionId = 1, meterStop = 1, timestamp = TIME, idTag = "x" }))
    assert.equal(2, #asked)
    assert.same({ device = "CP1", version = "1.6", purpose = "start", tag = "x", transaction = "1",
      evse = 2, request = start(2, 0, "x") }, asked[2])
  end)

  for name, answer in pairs {
    ["is down"] = { error = "unreachable" },
    ["fails"] = { status = 500, json = { status = "Accepted" } },
    ["is late"] = { error = "timeout", delay = 5 }, ["sends no JSON"] = { body = "ok" },
    ["sends no status"] = { json = { status = "Yes" } },
    ["sends a wrong expiry"] = { json = { status = "Accepted", expires = "tomorrow" } },
  } do
    it("that " .. name .. " leaves the decision to the settings", function()
      local gateway = chargers.load({ backend = BACKEND }, function() return answer end)
      local charger = chargers.connect(gateway)
      for tag, status in pairs { good = "Accepted", other = "Invalid" } do
        local response = charger:call("StartTransaction", start(1, 0, tag))
        gateway:advance(5)
        response = response or charger:receive()[3]
        assert.equal(status, response.idTagInfo.status)
        local stored = gateway:events("transaction")[1]
        assert.same({ tostring(response.transactionId), true },
          { stored.transaction, stored.fallback })
      end
    end)
  end
end)

describe("a script that wraps the shipped one", function()
  it("decides on tags and changes answers", function()
    local gateway = chargers.load({}, nil, "spec/support/ocpp_wrapper.lua")
    local charger = chargers.connect(gateway, "ocpp2.0.1")
    assert.equal("Accepted",
      charger:call("Authorize", { idToken = { idToken = "mine" } }).idTokenInfo.status)
    assert.equal("hello", charger:call("DataTransfer", { vendorId = "com.example" }).data)
    assert.equal("UnknownVendorId", charger:call("DataTransfer", { vendorId = "other" }).status)
    assert.same({ totalCost = 4.5 }, charger:call("TransactionEvent", event("Ended", "t", 1)))
    assert.equal(4.5, gateway:events("TransactionEvent")[1].response.totalCost)
  end)
end)
