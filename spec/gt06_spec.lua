local gw = require "moongate"
local test = require "moongate.test"
local vectors = require "spec.support.vectors"

local IMEI = "353419036066061"

local function frame(frame_type, body, serial, long)
  local data = gw.pack(long and ">I2 B" or "BB", #body + 5, frame_type) .. body
    .. gw.pack(">I2", serial)
  return (long and "yy" or "xx") .. data .. gw.pack(">I2", gw.crc("crc16/x-25", data)) .. "\r\n"
end

local LOGIN = frame(0x01, test.hex("0" .. IMEI), 1)
-- 2024-11-15 10:30:45, north and east. Its latitude holds the stop marker.
local FIX = test.hex "180b0f0a1e2d c9 020d0a00" .. gw.pack(">I4", 114 * 1800000) .. "\x3c\x14\x5a"

describe("gt06.lua", function()
  local gateway

  before_each(function()
    gateway = test.load("scripts/gt06.lua", { devices = { IMEI }, time = 1731666645 })
  end)

  it("closes on an IMEI that is not listed", function()
    assert.equal("unauthorized", gateway:connect():send(frame(0x01, ("\1"):rep(8), 1)).closed)
  end)

  it("reads both forms between noise and a cut-off frame, at every cut", function()
    local outcome = gateway:every_cut("AT\r\n" .. LOGIN .. LOGIN:sub(1, 9) .. frame(0x12, FIX, 2)
      .. frame(0x13, "\x46\6\4\1\2", 3, true))
    assert.equal(frame(0x01, "", 1) .. frame(0x13, "", 3), outcome.written)
    assert.equal(2, #outcome.events)
    assert.same({ time = 1731666645, lat = 0x020d0a00 / 18e5, lon = 114, speed = 60, course = 90,
      satellites = 9, valid = true }, outcome.events[1].data)
    assert.equal("sos", outcome.events[2].data.alarm)
  end)

  it("loses no alarm: in the status byte, without a fix, or in a clone's layout", function()
    local cell = test.hex "01cc 00 0001 000002"
    gateway:connect { as = IMEI }:send(frame(0x16, FIX .. "\9" .. cell .. "\x60\6\4\0\2", 2)
      .. frame(0x16, FIX .. "\1\2", 3) .. frame(0x13, "\x50\6\4", 4)
      .. frame(0x19, cell .. "\0\6\4\1\2", 5))
    local positions, statuses = gateway:events("position"), gateway:events("status")
    assert.same({ "sos", 0x16 }, { positions[1].alarm, positions[2].type })
    assert.same({ "power_cut", "sos", 460 },
      { statuses[1].alarm, statuses[2].alarm, statuses[2].cell.mcc })
  end)

  it("tells the time", function()
    local tracker = gateway:connect { as = IMEI }
    gateway:advance(15)
    assert.equal(frame(0x8a, test.hex "180b0f0a1f00", 5), tracker:send(frame(0x8a, "", 5)):read())
  end)

  it("never takes a late reply for the next command's", function()
    local tracker = gateway:connect { as = IMEI }
    local first = gateway:command(IMEI, "text", { text = "A#" })
    gateway:advance(11)
    local second = gateway:command(IMEI, "text", { text = "B#" })
    tracker:send(frame(0x15, "\8\0\0\0\1late", 1)):send(frame(0x15, "\6\0\0\0\2OK", 2))
    assert.same({ "timeout", { text = "OK" } }, { first.error.code, second.result })
    assert.same({ { text = "late" } }, gateway:events("reply"))
  end)

  vectors(it, pending, "gt06", function(sent, outcome)
    local asks_the_time = sent:byte(sent:find("^xx") and 4 or 5) == 0x8a
    assert.equal(asks_the_time and 0 or 1, #outcome.events)
    assert.is_true(not asks_the_time or #outcome.written == 16)
  end)
end)
