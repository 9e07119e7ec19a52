local gw = require "moongate"
local test = require "moongate.test"

local LOGIN, SAVE, LOAD, OUTCOME, LATE_LOGIN = 0x101, 0x102, 0x103, 0x104, 0x105

describe("saved values", function()
  local gateway

  local function online(id)
    local device = gateway:connect()
    device:request(LOGIN, id)
    return device
  end

  local function save(device, changes, options)
    return device:request(SAVE, { changes = changes, options = options })
  end

  before_each(function()
    gateway = test.load("spec/support/saver.lua")
  end)

  it("outlast the connection, and are each device's own", function()
    local device = online("a")
    save(device, { ["tx:1"] = { 1, 2 }, ["tx:2"] = false, ty = "x", gone = 1 })
    save(device, { gone = gw.null })
    device:close()
    assert.same({ ["tx:1"] = { 1, 2 }, ["tx:2"] = false, ty = "x" }, online("a"):request(LOAD))
    assert.same({ ["tx:1"] = { 1, 2 }, ["tx:2"] = false }, online("a"):request(LOAD, "tx"))
    assert.same({}, online("a0"):request(LOAD))
  end)

  it("expire", function()
    save(online("a"), { brief = 1 }, { ttl = 60 })
    save(online("a"), { lasting = 1 })
    gateway:advance(59)
    assert.same({ brief = 1, lasting = 1 }, online("a"):request(LOAD))
    gateway:advance(2)
    assert.same({ lasting = 1 }, online("a"):request(LOAD))
  end)

  it("are stored with their events, or neither is", function()
    local device, large = online("a"), ("x"):rep(900000)
    for i = 1, 5 do
      assert.equal(i < 5 and "saved" or "quota_exceeded",
        save(device, { [tostring(i)] = large }, { events = { { "one", i }, { "two", i } } }))
    end
    assert.same({ 4, 4 }, { #gateway:events("one"), #gateway:events("two") })
    assert.equal("saved", save(device, { ["1"] = gw.null, ["5"] = large }))
    save(device, {}, { events = { { "alone", 1 } } })
    assert.equal(1, #gateway:events("alone"))
  end)

  it("are not changed by a connection that was replaced", function()
    online("a"):notify(SAVE, { delay = 1, changes = { k = 1 }, options = { events = { { "e" } } } })
    local newer = online("a")
    gateway:advance(2)
    assert.same({ "replaced", {}, {} },
      { newer:request(OUTCOME), newer:request(LOAD), gateway:events("e") })
  end)

  it("keep an older connection from storing a QoS 2 message after the newer has left", function()
    gateway = test.load("spec/support/slow_mqtt.lua")
    local function publish(payload)
      local client = gateway:connect()
      client:send("\x10\x0d\0\4MQTT\4\0\0\60\0\1a")
      client:send("\x34\x09\0\1t\0\7" .. payload)
      return client
    end
    publish("slow")
    publish("fast"):close()
    gateway:expect_error("replaced", function() gateway:advance(6) end)
    assert.equal(1, #gateway:events("t"))
  end)

  it("are not changed by a login that is handled after its connection has ended", function()
    gateway:connect():notify(LATE_LOGIN, "a")
    local newer = online("a")
    gateway:advance(2)
    assert.same({ "replaced", {} }, { newer:request(OUTCOME), newer:request(LOAD) })
  end)

  it("name a wrong argument", function()
    local device = online("a")
    assert.matches("a key is a string", save(device, { 1 }))
    assert.matches("a ttl is", save(device, { k = 1 }, { ttl = 0 }))
    assert.matches("gateway's own", save(device, { k = 1 }, { events = { { "online" } } }))
  end)
end)
