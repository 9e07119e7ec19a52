local binary = require "spec.support.binary_trackers"
local gw = require "moongate"
local test = require "moongate.test"
local vectors = require "spec.support.vectors"

local IMEI = "356307042441013"
local HELLO = "\0\15" .. IMEI

local frame = binary.teltonika

local FIX = gw.pack(">I8 B i4 i4 i2 I2 B I2",
  1700000000500, 1, -585000000, -346000000, -5, 90, 7, 42)
local POSITION = { time = 1700000000.5, priority = 1, lon = -58.5, lat = -34.6, altitude = -5,
  course = 90, satellites = 7, speed = 42, valid = true, event = 239 }
local CODEC_8 = frame("\x08\1" .. FIX .. test.hex "ef 02  01 ef 01  01 42 30d4  00 00" .. "\1")

describe("teltonika.lua", function()
  local gateway

  before_each(function()
    gateway = test.load("scripts/teltonika.lua", { devices = { IMEI } })
  end)

  it("refuses an IMEI that is not listed", function()
    local stranger = gateway:connect():send("\0\15" .. ("1"):rep(15))
    assert.same({ "\0", "unauthorized" }, { stranger:read(), stranger.closed })
  end)

  for codec, case in pairs {
    ["8"] = { CODEC_8, { [239] = 1, [66] = 12500 } },
    ["8 Extended"] = {
      frame("\x8e\1" .. FIX
        .. test.hex "00ef 0002  0001 00ef 01  0000 0000 0000  0001 0100 0002 abcd" .. "\1"),
      { [239] = 1, [256] = "abcd" },
    },
    ["8 with elements of 16 bytes"] = {
      frame("\x08\1" .. FIX .. test.hex "ef 02  01 ef 01  00 00 00  01 05" .. ("\xab"):rep(16)
        .. "\1"),
      { [239] = 1, [5] = ("ab"):rep(16) },
    },
    ["16"] = { frame("\x10\1" .. FIX .. test.hex "00ef 05 01  01 00ef 01  00 00 00" .. "\1"),
      { [239] = 1 }, 5 },
  } do
    it("reads Codec " .. codec .. " behind the login and a keepalive, at every cut", function()
      local outcome = gateway:every_cut(HELLO .. "\xff" .. case[1])
      assert.equal("\1\0\0\0\1", outcome.written)
      local position = outcome.events[1].data
      assert.same({ case[2], case[3] }, { position.io, position.generation })
      position.io, position.generation = nil, nil
      assert.same({ { device = IMEI, topic = "position", data = POSITION } }, outcome.events)
    end)
  end

  it("acknowledges only once the records are stored", function()
    local tracker = gateway:connect { as = IMEI }
    gateway:set_store("stalled")
    assert.equal("", tracker:send(CODEC_8):read())
    gateway:set_store("working")
    assert.equal("\0\0\0\1", tracker:read())
  end)

  it("reads Codec 7, and calls no record valid that has no place", function()
    local time = gw.pack(">I4", 0x40000000 + 1700000000 - 1167609600)
    gateway:connect { as = IMEI }:send(frame("\7\3"
      .. time .. gw.pack(">B B f f I2 B B B", 3, 0x1f, -34.5, -58.5, 20, 64, 42, 7) .. "\1\xde\1"
      .. time .. test.hex "05 c0 04 00005c2b  01 43 100c" .. time .. "\0\3"))
    local positions = gateway:events("position")
    assert.same({ time = 1700000000, priority = 1, lat = -34.5, lon = -58.5, altitude = 20,
      course = 90, speed = 42, satellites = 7, valid = true, alarm = "sos", io = { [222] = 1 } },
      positions[1])
    assert.same({ false, { [67] = 4108 }, false },
      { positions[2].valid, positions[2].io, positions[3].valid })
  end)

  it("names the alarm that caused a record, but not its end", function()
    local function record(event, value)
      return FIX .. string.char(event, 1, 1, 252, value, 0, 0, 0)
    end
    gateway:connect { as = IMEI }
      :send(frame("\8\3" .. record(252, 1) .. record(252, 0) .. record(0, 1) .. "\3"))
    local positions = gateway:events("position")
    assert.same({ 3, "power_cut" },
      { #positions, positions[1].alarm, positions[2].alarm, positions[3].alarm })
  end)

  it("stores a datagram under its own IMEI, and only then acknowledges it", function()
    local other, data = "356307042441014", CODEC_8:sub(9, -5)
    gateway = test.load("scripts/teltonika.lua",
      { devices = { IMEI, other }, listener = { transport = "udp" } })
    gateway:set_store("stalled")
    local tracker = gateway:connect():send(binary.teltonika_datagram(IMEI, data))
    assert.equal("", tracker:read())
    gateway:set_store("working")
    assert.equal("0005cafe010701", tracker:read_hex())
    tracker:send(binary.teltonika_datagram(other, data))
      :send(binary.teltonika_datagram(("1"):rep(15), data))
    assert.equal("0005cafe010701", tracker:read_hex())
    local events = gateway:events()
    assert.same({ 2, IMEI, other }, { #events, events[1].device, events[2].device })
    assert.equal("unsupported", gateway:command(other, "text", { text = "getinfo" }).error.code)
    for size = 0, #data - 1 do
      tracker:send(binary.teltonika_datagram(IMEI, data:sub(1, size)))
    end
    assert.equal(#data, #gateway:events("raw"))
  end)

  it("gives a command its response, and closes if none comes", function()
    local tracker = gateway:connect { as = IMEI }
    local command = gateway:command(IMEI, "text", { text = "getinfo" })
    assert.equal(frame("\x0c\1\5\0\0\0\7getinfo\1"), tracker:read())
    tracker:send(frame("\x0c\1\6\0\0\0\2OK\1"))
    assert.same({ text = "OK" }, command.result)

    command = gateway:command(IMEI, "text", { text = "getinfo" }, { timeout = 30 })
    gateway:advance(29)
    assert.is_false(command.done)
    gateway:advance(1)
    assert.same({ "timeout", "request_timeout" }, { command.error.code, tracker.closed })
  end)

  it("takes no data from the serial port for an SMS command's response", function()
    local tracker = gateway:connect { as = IMEI }
    local function response(bytes)
      return frame("\x0c\1\6" .. gw.pack(">s4", bytes) .. "\1")
    end
    local command = gateway:command(IMEI, "text", { text = "getinfo" })
    tracker:send(response "12.5;0\r\n" .. response "\1\3\0" .. response "A:1\r\nB:2")
    assert.same({ text = "A:1\r\nB:2" }, command.result)
    assert.same({ { hex = "31322e353b300d0a" }, { hex = "010300" } }, gateway:events("serial"))

    command = gateway:command(IMEI, "text", { text = "LEVEL?\r\n" })
    tracker:send(response "7\r\n" .. response "8\r\n")
    assert.same({ { text = "7\r\n" }, 1 }, { command.result, #gateway:events("serial") })
  end)

  vectors(it, pending, "teltonika", function(sent, outcome)
    assert.is_true(#outcome.events > 0)
    if outcome.events[1].topic == "position" then
      assert.equal(sent:byte(10), #outcome.events)
      assert.equal(gw.pack(">I4", #outcome.events), outcome.written)
    end
  end)
end)
