local gw = require "moongate"
local test = require "moongate.test"

local BRIDGE = "860000000000001"
local METER = { volts = { address = 0, scale = 0.1 }, watts = { address = 1, type = "i16" } }
local SETTINGS = { heartbeat = "\xff", gap = 0, units = { METER, METER } }

local function rtu(hex)
  local data = test.hex(hex)
  return data .. gw.pack("<I2", gw.crc("crc16/modbus", data))
end

describe("modbus_dtu.lua", function()
  local gateway, bridge

  before_each(function()
    gateway = test.load("scripts/modbus_dtu.lua", { settings = SETTINGS })
    bridge = gateway:connect():send(BRIDGE)
    gateway:advance(0)
    assert.equal(rtu "01 03 0000 0002", bridge:read())
  end)

  it("polls each unit in turn, and drops ff only between replies", function()
    bridge:send("\xff" .. rtu "01 03 04 08fd ffff" .. "\xff")
    gateway:advance(0)
    assert.equal(rtu "02 03 0000 0002", bridge:read())
    bridge:send(rtu "02 83 02")
    local events = gateway:events()
    assert.same({ device = BRIDGE .. "-1", topic = "reading",
      data = { unit = 1, values = { volts = 230.1, watts = -1 } } }, events[1])
    assert.equal("Modbus exception 2", events[2].data.errors.volts)
    gateway:advance(60)
    assert.equal(rtu "01 03 0000 0002", bridge:read())
  end)

  it("polls within a shorter interval after a reload, and no sooner for another change", function()
    local function reload_with(interval)
      gateway:reload { settings = { interval = interval, gap = 0, units = { METER } } }
      gateway:advance(2.5)
      return bridge:read()
    end
    bridge:send(rtu "01 03 04 0000 0000")
    gateway:advance(0)
    bridge:send(rtu "02 03 04 0000 0000"):read()
    assert.equal("", reload_with(60))
    assert.equal(rtu "01 03 0000 0002", reload_with(2))
  end)

  it("does not put off a poll that is nearly due for a shorter interval", function()
    bridge:send(rtu "01 03 04 0000 0000")
    gateway:advance(0)
    bridge:send(rtu "02 03 04 0000 0000"):read()
    gateway:advance(59.9)
    gateway:reload { settings = { interval = 59, gap = 0, units = { METER } } }
    gateway:advance(0.2)
    assert.equal(rtu "01 03 0000 0002", bridge:read())
  end)

  it("takes a byte order as a meter's manual spells it", function()
    local points = { a = { address = 0, type = "u32", order = "ABCD" },
      b = { address = 2, type = "u32", order = "dcba" } }
    gateway = test.load("scripts/modbus_dtu.lua", { settings = { units = { points } } })
    bridge = gateway:connect():send(BRIDGE)
    gateway:advance(0)
    bridge:send(rtu "01 03 08 00000001 02000000")
    assert.same({ a = 1, b = 2 }, gateway:events("reading")[1].values)
  end)

  it("goes on after a dead unit, and keeps its late reply apart", function()
    gateway:advance(3.5)
    assert.equal("", bridge:send(rtu "01 03 04 0001 0001"):read())
    gateway:advance(0.5)
    assert.equal(rtu "02 03 0000 0002", bridge:read())
    bridge:send(rtu "02 03 04 0014 0002")
    assert.same({ { unit = 2, values = { volts = 2, watts = 2 } } }, gateway:events("reading"))
    assert.equal(1, #gateway:events("raw"))
  end)

  it("never stores a very late reply as the unit's next point", function()
    local points = { a = { address = 0 }, b = { address = 10 }, c = { address = 20 } }
    gateway = test.load("scripts/modbus_dtu.lua", { settings = { gap = 0, units = { points } } })
    bridge = gateway:connect():send(BRIDGE)
    gateway:advance(0)
    bridge:send(rtu "01 03 02 0001")
    gateway:advance(4.5)
    bridge:send(rtu "01 03 02 0002")
    local reading = gateway:events("reading")[1]
    assert.same({ a = 1 }, reading.values)
    assert.matches("did not reply", reading.errors.c)
  end)

  it("writes a unit's register ahead of the next poll", function()
    bridge:send(rtu "01 03 04 0000 0000")
    gateway:advance(0)
    bridge:read()
    local command = gateway:command(BRIDGE .. "-1", "write", { address = 5, value = 7 })
    bridge:send(rtu "02 03 04 0000 0000")
    gateway:advance(0)
    assert.equal(rtu "01 06 0005 0007", bridge:read())
    bridge:send(rtu "01 06 0005 0007")
    assert.same({ ok = true }, command.result)
  end)

  it("awaits a command's reply for as long as the command's own timeout", function()
    bridge:send(rtu "01 03 04 0000 0000")
    gateway:advance(0)
    bridge:send(rtu "02 03 04 0000 0000")
    local command = gateway:command(BRIDGE .. "-1", "read", { address = 5 }, { timeout = 40 })
    gateway:advance(39)
    bridge:send(rtu "01 03 02 0007")
    assert.same({ values = { 7 } }, command.result)
  end)

  for _, echoes in ipairs { true, false } do
    describe(echoes and "behind a bridge that echoes" or "behind one that does not", function()
      --- Answers the next request a byte at a time, or not at all.
      local function serve(request, reply)
        gateway:advance(0)
        assert.equal(rtu(request), bridge:read())
        for byte in ((echoes and rtu(request) or "") .. (reply and rtu(reply) or "")):gmatch(".") do
          bridge:send(byte)
        end
      end

      local function start(units)
        gateway = test.load("scripts/modbus_dtu.lua", { settings = { gap = 0, units = units } })
        bridge = gateway:connect():send(BRIDGE)
      end

      local function write(args, request, reply)
        args.unit, args.address = 1, 5
        local command = gateway:command(BRIDGE, "write", args)
        serve(request, reply)
        gateway:advance(reply and 0 or 12)
        return command.result or command.error.code
      end

      it("reads addresses at which a request looks like a reply", function()
        for _, address in ipairs { 0, 0x0200, 0x0300, 0x4000, 0xff00 } do
          start { { volts = { address = address } } }
          serve(("01 03 %04x 0001"):format(address), "01 03 02 0007")
          assert.same({ { device = BRIDGE .. "-1", topic = "reading",
            data = { unit = 1, values = { volts = 7 } } } }, gateway:events())
        end
      end)

      it("tells a write that is done from one that is refused or lost", function()
        start { { volts = { address = 0 } } }
        serve("01 03 0000 0001", "01 03 02 0007")
        assert.equal("exception", write({ value = 7 }, "01 06 0005 0007", "01 86 02"))
        assert.equal("timeout", write({ value = 7 }, "01 06 0005 0007"))
        assert.same({ ok = true }, write({ value = 7 }, "01 06 0005 0007", "01 06 0005 0007"))
        assert.equal("exception", write({ value = 7 }, "01 06 0005 0007", "01 86 02"))
        assert.equal("exception", write({ table = "coil", value = true }, "01 05 0005 ff00",
          "01 85 02"))
        assert.equal("exception", write({ values = { 7 } }, "01 10 0005 0001 02 0007", "01 90 02"))
        assert.same({ ok = true },
          write({ values = { 7 } }, "01 10 0005 0001 02 0007", "01 10 0005 0001"))
        assert.same({}, gateway:events("raw"))
      end)

      it("finds out with a read, if nothing was polled before a write", function()
        start {}
        local command = gateway:command(BRIDGE, "write", { unit = 1, address = 5, value = 7 })
        serve("01 03 0005 0001", "01 83 02")
        serve("01 06 0005 0007", "01 86 04")
        assert.equal("Modbus exception 4", command.error.message)
        assert.same({ ok = true }, write({ value = 7 }, "01 06 0005 0007", "01 06 0005 0007"))
      end)
    end)
  end

  it("frames a registration, replies and heartbeats alike at every cut", function()
    local outcome = gateway:every_cut("860000000000002" .. rtu "01 03 02 ffff" .. "\xff"
      .. rtu "02 86 01")
    assert.same({ "010302ffff", "028601" },
      { outcome.events[1].data.hex, outcome.events[2].data.hex, outcome.events[3] })
  end)
end)
