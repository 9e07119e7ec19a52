-- Run this with `moongate test`, in the folder of sensor.lua.
local test = require "moongate.test"
---@type any
local assert = require "luassert"

local LOGIN, REPORT, RELAY = 0x0100, 0x0110, 0x0200

describe("a sensor", function()
  local gateway ---@type moongate.test.Gateway
  local device ---@type moongate.test.Device

  before_each(function()
    gateway = test.load("sensor.lua", {
      settings = { max_temp = 85 },
      devices = { { id = "sensor-1", secret = "demo" } },
    })
    device = gateway:connect()
    assert.same({ ok = true }, device:request(LOGIN, { id = "sensor-1", secret = "demo" }))
  end)

  it("needs its secret", function()
    local _, err = gateway:connect():request(LOGIN, { id = "sensor-1", secret = "guess" })
    assert.same({ code = "unauthorized", message = "unauthorized" }, err)
  end)

  it("has its reports stored", function()
    assert.same({ ok = true }, device:request(REPORT, { temp = 90 }))
    assert.same({ { temp = 90, too_hot = true } }, gateway:events("report"))
  end)

  it("gets no acknowledgement for a report that is not stored", function()
    gateway:set_store("failing")
    local _, err = device:request(REPORT, { temp = 21.5 })
    assert.equal("busy", err and err.code)
  end)

  it("switches its relay on command", function()
    local command = gateway:command("sensor-1", "relay", { on = true })
    local request = device:frames()[1]
    assert.same({ RELAY, { on = true } }, { request.type, request.body })
    device:reply(request, { done = true })
    assert.same({ done = true }, command.result)
  end)
end)
