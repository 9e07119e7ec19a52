-- Modbus TCP and DL/T 645, and what holds for every meter script. See also modbus_dtu_spec.lua.
local check = require "spec.support.check"
local gw = require "moongate"
local test = require "moongate.test"

local METER = "000012345678"

local function rtu(data)
  return data .. gw.pack("<I2", gw.crc("crc16/modbus", data))
end

local function mbap(transaction, data)
  return gw.pack(">I2 I2 s2", transaction, 0, data)
end

local function dlt645(control, data, address)
  data = data:gsub(".", function(byte) return string.char((byte:byte() + 0x33) % 256) end)
  data = "\x68" .. test.hex(address or METER):reverse() .. gw.pack("B B s1", 0x68, control, data)
  return "\xfe\xfe\xfe\xfe" .. data .. string.char(gw.crc("sum8", data)) .. "\x16"
end

local function start(script, settings)
  settings.id, settings.gap = "hall", 0
  local gateway = test.load("scripts/" .. script .. ".lua",
    { settings = settings, time = 1731666645 })
  local link = gateway:connect()
  gateway:advance(0)
  return gateway, link
end

describe("modbus_tcp.lua", function()
  local hex, POINTS = test.hex, { volts = { address = 0, scale = 0.1 } }

  it("polls, and never takes a late reply for the next", function()
    local gateway, link = start("modbus_tcp", { units = { [0] = POINTS, [255] = POINTS } })
    assert.equal(mbap(1, hex "00 03 0000 0001"), link:read())
    gateway:advance(3.1)
    assert.equal(mbap(2, hex "ff 03 0000 0001"), link:read())
    link:send(mbap(1, hex "00 03 02 0001") .. mbap(2, hex "ff 03 02 08fd"))
    assert.equal(1, #gateway:events("raw"))
    assert.same({ { device = "hall-255", topic = "reading",
      data = { unit = 255, values = { volts = 230.1 } } } }, gateway:events())
  end)

  it("stores no value from a reply that does not fit its request", function()
    for _, reply in ipairs { "02 03 02 0001", "01 04 02 0001", "01 03 02 00",
      "01 03 04 0001 0001" } do
      local gateway, link = start("modbus_tcp", { units = { POINTS } })
      link:send(mbap(1, hex(reply)))
      local reading = gateway:events("reading")[1]
      assert.same({}, reading.values)
      assert.is_string(reading.errors.volts)
    end
  end)

  it("takes a unit for silent when its converter says so", function()
    local gateway, link = start("modbus_tcp", { units = { POINTS } })
    link:send(mbap(1, hex "01 83 0b"))
    assert.same({ {}, "a unit does not answer" }, { gateway:events(), gateway:logs()[1].message })
  end)

  it("needs no row for the id that the config names", function()
    local gateway = test.load("modbus_tcp", { settings = { id = "hall" }, devices = { "other" } })
    assert.equal("hall", gateway:connect().id)
  end)

  describe("while the store refuses", function()
    local gateway, link

    local function round(value)
      link:send(mbap(gw.unpack(">I2", link:read()), hex "01 03 02" .. gw.pack(">I2", value)))
      gateway:advance(60)
    end

    before_each(function()
      gateway, link = start("modbus_tcp", { units = { { n = { address = 0 } } } })
      gateway:set_store("failing")
    end)

    it("keeps the readings, and stores them in order and with their times", function()
      for n = 1, 150 do
        round(n)
      end
      gateway:set_store("working")
      round(151)
      local readings = gateway:events("reading")
      assert.equal(151, #readings)
      for n, reading in ipairs(readings) do
        local time = n <= 150 and 1731666645 + 60 * (n - 1) or nil
        assert.same({ unit = 1, values = { n = n }, time = time }, reading)
      end
    end)

    it("keeps those of a unit that then falls silent", function()
      round(1)
      gateway:advance(300)
      gateway:set_store("working")
      gateway:advance(120)
      assert.equal(1, gateway:events("reading")[1].values.n)
      assert.equal("offline", gateway:command("hall-1", "read", { address = 0 }).error.code)
    end)

    it("goes on polling if the disk only stalls, and stores each reading once", function()
      gateway:set_store("stalled")
      for n = 1, 3 do
        round(n)
      end
      gateway:set_store("working")
      round(4)
      assert.equal(4, #gateway:events("reading"))
    end)

    it("bounds what it keeps, and says so", function()
      gateway, link = start("modbus_tcp", { units = { { [("n"):rep(10000)] = { address = 0 } } } })
      gateway:set_store("failing")
      for n = 1, 27 do
        round(n)
      end
      assert.matches("a reading is lost", gateway:logs()[1].message)
      gateway:set_store("working")
      round(28)
      assert.equal(27, #gateway:events("reading"))
    end)

    it("keeps those of a connection that closes", function()
      for n = 1, 149 do
        round(n)
      end
      link:send(mbap(gw.unpack(">I2", link:read()), hex "01 03 02 0096")):close()
      gateway:advance(600)
      gateway:set_store("working")
      gateway:advance(2)
      local readings = gateway:events("reading")
      assert.same({ 150, 150 }, { #readings, readings[150].values.n })
    end)

    it("stores each reading once if the connection closes while they are being stored", function()
      round(1)
      gateway:set_store("stalled")
      link:send(mbap(gw.unpack(">I2", link:read()), hex "01 03 02 0002")):close()
      gateway:advance(10)
      gateway:set_store("working")
      gateway:advance(2)
      local readings = gateway:events("reading")
      assert.same({ 2, 1, 2 }, { #readings, readings[1].values.n, readings[2].values.n })
    end)
  end)

  it("numbers no transaction like the bridge's heartbeat", function()
    local gateway, link = start("modbus_tcp", { heartbeat = "\0", units = { POINTS } })
    link:send("\0" .. mbap(gw.unpack(">I2", link:read()), hex "01 03 02 08fd"))
    assert.equal(230.1, gateway:events("reading")[1].values.volts)
  end)
end)

describe("dlt645.lua", function()
  local hex = test.hex

  for name, case in pairs {
    ["a voltage of 2007"] = { { id = "02010100" }, 0x11, "00010102", "0123", 230.1 },
    ["a negative current"] = { { id = "02020100" }, 0x11, "00010202", "501280", -1.25 },
    ["an energy whose highest bit is no sign"] = { { id = "00010000" }, 0x11, "00000100",
      "78563492", 923456.78 },
    ["an energy of 1997"] = { { id = "9010" }, 0x01, "1090", "78563412", 123456.78 },
    ["a voltage of 1997"] = { { id = "B611" }, 0x01, "11b6", "3002", 230 },
    ["a value with its own format"] = { { id = "02800007", format = "-XXX.X" }, 0x11, "07008002",
      "5580", -5.5 },
  } do
    it("reads " .. name .. " behind its request's echo", function()
      local point, code, id, digits, value = unpack(case)
      local gateway, link = start("dlt645", { units = { [METER] = { it = point } } })
      local request = link:read()
      assert.equal(dlt645(code, hex(id)), request)
      for byte in (request .. dlt645(code + 0x80, hex(id .. digits))):gmatch(".") do
        link:send(byte)
      end
      assert.same({ { device = "hall-" .. METER, topic = "reading",
        data = { unit = METER, values = { it = value } } } }, gateway:events())
    end)
  end

  it("stores no value for a refusal, another identifier or a wrong format", function()
    for reply, message in pairs {
      [dlt645(0xd1, "\2")] = "DL/T 645 error 0x02",
      [dlt645(0x91, hex "00020102 0123")] = "the reply is for another identifier",
      [dlt645(0x91, hex "00010102 ffff")] = 'the value "ffff" does not have the format',
      [dlt645(0x91, hex "00010102 012300")] = 'the value "002301" does not have the format',
    } do
      local gateway, link = start("dlt645", { units = { [METER] = { it = { id = "02010100" } } } })
      link:send(dlt645(0x91, hex "00010102 0123", "000000000001") .. reply)
      assert.same({ { unit = METER, values = {}, errors = { it = message } } },
        gateway:events("reading"))
    end
  end)

  it("runs its commands, and takes no echo for their success", function()
    local gateway, link = start("dlt645", { password = "02123456" })
    local function run(name, args, request, reply)
      local command = gateway:command("hall", name, args)
      assert.equal(request, link:read())
      link:send(request)
      assert.is_false(command.done)
      link:send(reply)
      gateway:advance(reply == "\xfe" and 2 or 0)
      return command.result or command.error.code
    end
    local credentials = "02 563412 00000000"
    assert.same({ digits = "24111505" }, run("read", { unit = METER, id = "04000101" },
      dlt645(0x11, hex "01010004"), dlt645(0x91, hex "01010004 05151124")))
    assert.equal("exception", run("write", { unit = METER, id = "04000103", digits = "15" },
      dlt645(0x14, hex("03010004" .. credentials .. "15")), dlt645(0xd4, "\4")))
    assert.same({ ok = true }, run("write", { unit = METER, id = "c111", digits = "15" },
      dlt645(0x04, hex "11c1 02 563412 15"), dlt645(0x84, "")))
    assert.same({ ok = true }, run("relay", { unit = METER, on = false },
      dlt645(0x1c, hex(credentials .. "1a 00 453019151124")), dlt645(0x9c, "")))
    assert.same({ unit = METER }, run("address", {},
      dlt645(0x13, "", "aaaaaaaaaaaa"), dlt645(0x93, hex(METER):reverse())))
    assert.same({ ok = true }, run("set_time", {},
      dlt645(0x08, hex "453018151124", "999999999999"), "\xfe"))
  end)

  it("names the point at fault in its settings", function()
    for message, units in pairs {
      ["addresses of 12 digits"] = { [12345678] = {} },
      [".it: id is 4 or 8 hex digits"] = { [METER] = { it = { id = 0x9010 } } },
      [".it: this id needs a format"] = { [METER] = { it = { id = "0001ff00" } } },
      [".it: format is up to 14 digits"] = { [METER] = { it = { id = "9010", format = "%d" } } },
    } do
      check.raises(message, start, "dlt645", { units = units })
    end
  end)
end)

local REGISTERS = { { a = { address = 0, type = "f32" }, b = { table = "coil", address = 9 } } }
for script, row in pairs {
  modbus_dtu = { units = REGISTERS, seeds = { "\1\1\1\1", "\1\3\4\0\0\0\0", "\1\x83\2" },
    seal = rtu },
  modbus_tcp = { units = REGISTERS, seeds = { "\1\1\1\1", "\1\3\4\0\0\0\0", "\1\x83\2" },
    seal = function(data, request) return mbap(gw.unpack(">I2", request), data) end },
  dlt645 = { units = { [METER] = { a = { id = "02020100" }, b = { id = "9010" } } },
    seeds = { "\x91\0\1\2\2\1\2\3", "\x81\x10\x90\1\2\3\4", "\xd1\2" },
    seal = function(data) return dlt645(data:byte() or 0, data:sub(2)) end },
} do
  it(script .. ".lua raises on no changed reply", function()
    check.seed()
    local gateway, link = start(script, { units = row.units, interval = 1, timeout = 1, quiet = 0 })
    local request, readings = "", 0
    for _ = 1, check.FUZZ_ROUNDS do
      local data = row.seeds[math.random(#row.seeds)]
      local at = math.random(#data + 3)
      data = data:sub(1, at - 1) .. string.char(math.random(0, 255)):rep(math.random(0, 2))
        .. data:sub(at + math.random(0, 2))
      local written = link:read()
      request = written ~= "" and written or request
      link:send(row.seal(data, request))
      gateway:advance(0.3)
      readings = readings + #gateway:events("reading")
      gateway:events()
      gateway:logs()
    end
    assert.is_true(readings > check.FUZZ_ROUNDS / 100)
  end)
end
