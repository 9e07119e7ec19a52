local gw = require "moongate"
local test = require "moongate.test"
local vectors = require "spec.support.vectors"

local ESCAPES = { ["\x7e"] = "\x7d\2", ["\x7d"] = "\x7d\1" }
-- 2024-11-15 18:30:45 in China. The altitude is two bytes that need escaping.
local FIX = gw.pack(">I4 I4 I4 I4 I2 I2 I2", 0, 3, 31500000, 121250000, 0x7e7d, 605, 90)
  .. test.hex "241115183045  01 04 000004d2"
local POSITION = { lat = 31.5, lon = 121.25, altitude = 0x7e7d, speed = 60.5, course = 90,
  time = 1731666645, valid = true, ignition = true, alarms = 0, status = 3, odometer = 123.4 }

for year, phone in pairs { [2013] = "013800138000", [2019] = "00000000013800138000" } do
  local function frame(frame_type, serial, body, part)
    local flags = #body + (year == 2019 and 0x4000 or 0) + (part and 0x2000 or 0)
    local data = gw.pack(">I2 I2", frame_type, flags) .. (year == 2019 and "\1" or "")
      .. test.hex(phone) .. gw.pack(">I2", serial) .. (part or "") .. body
    data = data .. string.char(gw.crc("xor8", data))
    return "\x7e" .. data:gsub("[\x7d\x7e]", ESCAPES) .. "\x7e"
  end

  local function acknowledgement(own_serial, serial, frame_type)
    return frame(0x8001, own_serial, gw.pack(">I2 I2 B", serial, frame_type, 0))
  end

  local LOGIN = frame(0x0102, 1, year == 2019 and gw.pack("s1", "code") or "code")

  describe("jt808.lua, in the form of " .. year, function()
    local gateway

    before_each(function()
      gateway = test.load("scripts/jt808.lua", { devices = { { id = phone, secret = "code" } } })
    end)

    it("reads a location with escapes and a doubled marker, at every cut", function()
      local outcome = gateway:every_cut(LOGIN .. "\x7e" .. frame(0x0200, 0x7e7d, FIX))
      assert.equal(acknowledgement(0, 1, 0x0102) .. acknowledgement(1, 0x7e7d, 0x0200),
        outcome.written)
      assert.same({ { device = phone, topic = "position", data = POSITION } }, outcome.events)
    end)

    it("answers every heartbeat, whatever its check byte", function()
      local terminal = gateway:connect():send(LOGIN)
      terminal:read()
      for serial = 1, 256 do
        assert.equal(acknowledgement(serial, serial, 2), terminal:send(frame(2, serial, "")):read())
      end
    end)

    it("joins a batch from its parts", function()
      local batch = gw.pack(">I2 B s2 s2", 2, 1, FIX, FIX)
      gateway:connect():send(LOGIN .. frame(0x0704, 2, batch:sub(1, 30), "\0\2\0\1")
        .. frame(0x0704, 3, batch:sub(31), "\0\2\0\2"))
      assert.equal(2, #gateway:events("part"))
      local positions = gateway:events("position")
      assert.same({ 2, true, 31.5 }, { #positions, positions[2].buffered, positions[2].lat })
    end)

    it("answers a registration only once it is stored", function()
      gateway = test.load("scripts/jt808.lua", { devices = { phone } })
      gateway:set_store("stalled")
      local terminal = gateway:connect()
      assert.equal("", terminal:send(frame(0x0100, 1, "short")):read())
      gateway:set_store("working")
      assert.equal(frame(0x8100, 0, "\0\1\0" .. phone), terminal:read())
      assert.equal(1, #gateway:events("registration"))
    end)

    it("does not let a wrong code in", function()
      local terminal = gateway:connect():send(frame(0x0102, 1, "\4nope") .. frame(0x0200, 2, FIX))
      assert.same({ nil, {} }, { terminal.id, gateway:events() })
    end)

    it("locates on command", function()
      local terminal = gateway:connect():send(LOGIN)
      terminal:read()
      local command = gateway:command(phone, "locate")
      assert.equal(frame(0x8201, 1, ""), terminal:read())
      terminal:send(frame(0x0201, 2, "\0\1" .. FIX))
      assert.same(POSITION, command.result)
    end)
  end)
end

describe("jt808.lua", function()
  vectors(it, pending, "jt808", function(sent, outcome)
    local is_position = sent:find("^\x7e\x02%z") or sent:find("^\x7e\x07\x04")
    assert.equal(is_position and "position" or "raw", outcome.events[1].topic)
  end)
end)
