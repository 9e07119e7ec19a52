local gw = require "moongate"
local test = require "moongate.test"

local LOGIN = '{"type":"login","id":"pump-1","secret":"s"}\r\n'

describe("json_lines.lua", function()
  local gateway

  before_each(function()
    gateway = test.load("scripts/json_lines.lua", { devices = { { id = "pump-1", secret = "s" } } })
  end)

  it("closes on a login without its secret", function()
    local pump = gateway:connect():send('{"type":"login","id":"pump-1"}\n')
    assert.equal("unauthorized", gw.json.decode(pump:read()).code)
    assert.equal("unauthorized", pump.closed)
  end)

  it("publishes by type and keeps every digit, at every cut", function()
    local outcome = gateway:every_cut(LOGIN .. '\n{"type":"flow","total":9007199254740993}\nOK\n')
    assert.equal(('{"type":"ack"}\n'):rep(3), outcome.written)
    assert.same({ device = "pump-1", topic = "flow", data = { total = 9007199254740993ULL } },
      outcome.events[1])
    assert.same({ "raw", "4f4b" }, { outcome.events[2].topic, outcome.events[2].data.hex })
  end)

  it("matches replies to commands in any order", function()
    local pump = gateway:connect():send(LOGIN)
    local first = gateway:command("pump-1", "send", "open")
    local second = gateway:command("pump-1", "send", "shut")
    pump:send('{"type":"reply","seq":2,"error":"stuck"}\n{"type":"reply","seq":1,"data":true}\n')
    assert.same({ true, "stuck" }, { first.result, second.error.message })
  end)
end)
