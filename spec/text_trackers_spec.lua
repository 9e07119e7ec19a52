-- The messages and commands of the trackers that `gw.lib.tracker` serves.
local merge = require("moongate.api.values").merge
local test = require "moongate.test"
local trackers = require "spec.support.trackers"

local NOW, meitrack = trackers.PLACE.time, trackers.meitrack
local gateway, tracker, id

local function start(row, settings)
  gateway = test.load("scripts/" .. row.script .. ".lua", { time = NOW, settings = settings })
  tracker, id = gateway:connect():send(row.frames[1]), row.id
  gateway:events()
  return tracker:read()
end

-- Sends a frame, which must give one event that has these fields, and that answer.
local function expect(frame, topic, fields, answer)
  assert.equal(answer or "", tracker:send(frame):read())
  local events = gateway:events()
  assert.same({ 1, topic }, { #events, events[1] and events[1].topic })
  for key, value in pairs(fields) do
    local got = events[1].data[key]
    got = type(got) == "number" and tonumber(("%.6f"):format(got)) or got
    assert.same({ key, value }, { key, got })
  end
end

local function at_place(fields)
  return merge({}, trackers.PLACE, fields)
end

-- Gives a command, which must write `sent`. Returns its result after `reply`, or its error's code.
local function command(name, args, sent, reply)
  local call = gateway:command(id, name, args)
  assert.equal(sent, tracker:read())
  if reply then
    tracker:send(reply)
  end
  return call.result or call.error.code
end

local function refuses(...)
  for _, text in ipairs { "", "A\r", "A\0", ... } do
    assert.equal("bad_arguments", command("text", { text = text }, ""))
  end
end

describe("gw.lib.tracker", function()
  local row = trackers.TK103

  it("logs in from a position, and stores it", function()
    gateway = test.load("scripts/tk103.lua")
    assert.equal(row.id, gateway:connect():send(row.position).id)
    assert.equal(1, #gateway:events("position"))
  end)

  it("stores a second id under that id, and an unlisted one raw", function()
    gateway = test.load("scripts/tk103.lua", { devices = { row.id, "013600000002" } })
    gateway:connect():send(row.position .. row.position:gsub("01BR", "02BR")
      .. row.position:gsub("01BR", "03BR"))
    local events = gateway:events()
    assert.same({ "013600000002", "position", row.id, "raw" },
      { events[2].device, events[2].topic, events[3].device, events[3].topic })
  end)

  it("shows no tenant the frames of another's tracker on the same connection", function()
    gateway = test.load("scripts/tk103.lua",
      { devices = { { id = row.id, tenant = "a" }, { id = "013600000002", tenant = "b" } } })
    gateway:connect():send(row.position .. row.position:gsub("01BR", "02BR"))
    assert.equal(1, #gateway:events())
  end)

  it("refuses a login while the store refuses, so that the tracker buffers", function()
    start(row)
    gateway:set_store("failing")
    assert.equal("not_stored", gateway:connect():send(row.frames[1]).closed)
  end)

  it("logs in before a handler that a wrapper adds, also for a reply", function()
    local path = os.tmpname()
    local file = assert(io.open(path, "w"))
    file:write [[local t = require("moongate").extend("tk103")
      function t.on.BZ00(_, message) message.device:publish("cells", message.body) end
      t.on.BT00 = t.on.BZ00
      return t]]
    file:close()
    gateway = test.load(path)
    os.remove(path)
    gateway:connect():send("(013600000001BZ00,1)"):send("(013600000001BT002)")
    assert.same({ ",1", "2" }, gateway:events("cells"))
  end)

  it("closes a connection that names no device", function()
    gateway = test.load("scripts/tk103.lua")
    tracker = gateway:connect():send("(hello)")
    gateway:advance(31)
    assert.same({ "login_timeout", {} }, { tracker.closed, gateway:events() })
  end)
end)

describe("h02.lua", function()
  local row, ACK = trackers.H02, "*HQ,4100000001,V4,V1,20241115103045#"

  it("reads each way to write a fix", function()
    assert.equal("*HQ,4100000001,HTBT#", start(row))
    expect(row.position, "position", at_place { speed = 18.52, course = 90, ignition = true }, ACK)
    expect(row.frames[2], "position", at_place { speed = 18.52, course = 90, ignition = false })
    expect(row.frames[3], "position", at_place { alarm = "sos" })
    expect(row.frames[4], "position", at_place { status = 0xfffffbff })
    expect(row.position:gsub("090,", "090,4,"), "position", at_place {}, ACK)
    expect(row.position:gsub(row.id, ""), "position", at_place {}, ACK)
  end)

  it("keeps an alarm that has no fix, and guesses no time", function()
    start(row)
    expect(row.frames[5], "status", { alarm = "sos" }, (ACK:gsub("V1", "NBR")))
    expect(row.position:gsub("151124", ""), "raw", { type = "V1" }, ACK)
    expect("*HQ,4100000001,V1,000000,V,0.0,0,0.0,0,0,0,000000,FFFFFFFD#", "status",
      { alarm = "sos" }, ACK)
    expect("*HQ,4100000001,XT,20241115#", "raw", { type = "XT" })
    expect("*hq,4100000001,VP1,A,3330.0000,S,07045.0000,W,0.5,0.0,151124#", "raw", {})
  end)

  it("reads binary frames of any size, whose tails hold markers", function()
    gateway = test.load("scripts/h02.lua", { time = NOW })
    local short = row.frames[2]
    for _, tail in ipairs { "", "\0\0$*\0\1\2\3\4\5\6\7$", ("$"):rep(13), "\r*\0\0\1" } do
      local stream = (short .. tail):rep(3) .. row.position
      for cut = 1, #stream do
        gateway:connect():send(stream:sub(1, cut)):send(stream:sub(cut + 1)):close()
        local positions, kept = 0, ""
        for _, event in ipairs(gateway:events()) do
          local data = event.data
          kept = kept .. (data.hex or data.extra or "")
          if event.topic == "position" then
            positions = positions + 1
            assert.same({ row.id, NOW, -70.75 }, { event.device, data.time, data.lon })
          end
        end
        -- A CR at the start of a packet passes for a line end.
        assert.same({ cut, 4, (short:sub(-3) .. tail:gsub("\r", "")):rep(3) },
          { cut, positions, (test.hex(kept):gsub("\r", "")) })
      end
    end
  end)

  it("keeps a binary frame's tail in its position", function()
    start(row)
    expect(row.frames[2] .. "\0\0$\xab*\1", "position", at_place { extra = "ff0001000024ab2a01" })
  end)

  it("keeps a frame of 45 bytes whole, wherever its tail has a $", function()
    for at = 2, 13 do
      start(row)
      local tail = ("\0"):rep(at - 1) .. "$" .. ("\0"):rep(13 - at)
      tracker:send(row.frames[2] .. tail):send((row.frames[2] .. tail):rep(2))
      local kept = ""
      for _, position in ipairs(gateway:events("position")) do
        kept = kept .. test.hex(position.extra):sub(4)
      end
      assert.equal(tail:rep(3), kept)
    end
  end)

  it("reads a binary frame with an IMEI", function()
    gateway = test.load("scripts/h02.lua")
    tracker = gateway:connect()
    expect(test.hex "24 8600000010101010" .. row.frames[2]:sub(7) .. ("\0"):rep(7), "position",
      at_place {})
    assert.equal("860000001010101", tracker.id)
  end)

  it("has commands, and fails one that the tracker refuses", function()
    start(row)
    local sent = "*HQ,4100000001,S20,103045,1,1#"
    assert.matches("^S20,DONE", command("cut_fuel", { cut = true }, sent, row.frames[3]).text)
    assert.equal(1, #gateway:events("position"))
    assert.equal("failed",
      command("cut_fuel", { cut = true }, sent, (row.frames[3]:gsub("DONE", "ERROR"))))
    assert.equal("bad_arguments", command("set_interval", { seconds = 0 }, ""))
    refuses("S20#", "*HQ")
  end)
end)

describe("queclink.lua", function()
  local row = trackers.QUECLINK

  it("finds each location, and acknowledges by count", function()
    assert.equal("+SACK:GTHBD,060100,019F$", start(row))
    expect(row.position, "position", at_place { speed = 60, altitude = 500, hdop = 1,
      cell = { mcc = 730, mnc = 1, lac = 0xa1, id = 0xb2 } }, "+SACK:01A0$")
    tracker:send(row.frames[2]):read()
    local first, second = unpack(gateway:events("position"))
    assert.same({ true, NOW + 10, true }, { first.buffered, second.time, second.last_known })
    expect(row.position:gsub("FRI", "GEO"), "position", { alarm = "fence_out" }, "+SACK:01A0$")
  end)

  it("takes no other numbers for a location", function()
    start(row)
    expect(row.frames[3], "status", { alarm = "sos" }, "+SACK:01A2$")
    expect("+RESP:GTINF,060100,860000000000001,,1,2,3,4,5,6,10.5,20.5,20241115103050,01A4$", "raw",
      { type = "GTINF" }, "+SACK:01A4$")
  end)

  it("matches a reply by its serial number", function()
    start(row, { password = "secret" })
    assert.matches("RTL", command("locate", {}, "AT+GTRTO=secret,1,,,,,,0001$", row.frames[4]).text)
    expect(row.frames[4], "reply", {})
    refuses("GTRTO=1$", "RTO")
    assert.equal("bad_arguments", command("locate", { password = "a,3" }, ""))
    start(row)
    assert.equal("bad_arguments", command("locate", {}, ""))
  end)
end)

describe("tk103.lua", function()
  local row = trackers.TK103

  it("reads fixed widths and commas", function()
    assert.equal("(013600000001AP01HSO)", start(row))
    expect(row.position, "position", at_place { speed = 60, ignition = true, odometer = 1.5 })
    expect(row.position:gsub("BR00", "BP05000013600000001"), "position", at_place {},
      "(013600000001AP05)")
    expect(row.frames[2], "position", at_place { alarm = "sos" }, "(013600000001AS012)")
    expect(row.frames[3], "position", at_place { alarm = "overspeed" })
    expect(row.frames[4], "position", at_place { alarm = "sos", satellites = 9 })
    expect(row.position:gsub("S070", "S 70"), "position", at_place {})
    expect(row.frames[2]:gsub("241115", "000000"), "status", { alarm = "sos" },
      "(013600000001AS012)")
    expect("(013600000001BZ00,730,1,a1,b2)", "raw", { type = "BZ00" })
  end)

  it("takes a short id, and an IMEI before a comma", function()
    gateway = test.load("scripts/tk103.lua")
    assert.equal("13600000001", gateway:connect():send((row.position:gsub("^%(0", "("))).id)
    assert.equal("860013600000001", gateway:connect():send((row.frames[4]:gsub("^%(", "(860"))).id)
    assert.equal(2, #gateway:events("position"))
  end)

  it("has commands", function()
    start(row)
    assert.same({ text = "BS08001E0000" }, command("set_interval", { seconds = 30 },
      "(013600000001AR00001E0000)", "(013600000001BS08001E0000)"))
    assert.same({ sent = true }, command("locate", {}, "(013600000001AP00)"))
    refuses("AP00)", "(AT00")
  end)
end)

describe("gps103.lua", function()
  local row, STOP = trackers.GPS103, "**,imei:860000000000002,E;"

  local function time_of(here, utc)
    tracker:send((row.position:gsub("241115073045,,F,103045", here .. ",,F," .. utc)))
    return (gateway:events("position")[1] or {}).time
  end

  it("answers, and reads each layout", function()
    assert.same({ "LOAD", "ON" }, { start(row), tracker:send(row.frames[2]):read() })
    expect(row.position, "position", at_place { speed = 18.52, ignition = true })
    expect(row.frames[3], "position", at_place { alarm = "sos" }, STOP)
    expect(row.frames[4], "status", { alarm = "sos" }, STOP)
    expect(row.frames[5], "position", at_place { speed = 60 })
    expect(row.position:gsub(",W,", ",,"), "raw", {})
    expect(row.position:gsub(";", "\r\n"), "position", at_place {})
    expect(row.frames[5]:sub(1, -2), "position", at_place {})
  end)

  it("finds the date in UTC from any local time", function()
    start(row)
    for offset = -10 * 3600, 13 * 3600, 1800 do
      for _, time in ipairs { NOW - 10 * 3600, NOW, NOW + 13 * 3600 } do
        assert.equal(time, time_of(os.date("!%y%m%d%H%M", time + offset), os.date("!%H%M%S", time)))
      end
    end
  end)

  it("needs the zone for a report with no time in UTC", function()
    start(row)
    assert.is_nil(time_of("241115073045", "0"))
    start(row, { zone = "-03:00" })
    assert.equal(NOW, time_of("241115073045", "0"))
    start(row, { zone = "+14:00" })
    assert.equal(NOW, time_of("2411160030", "103045"))
  end)

  it("has commands", function()
    start(row)
    assert.same({ sent = true },
      command("set_interval", { seconds = 120 }, "**,imei:860000000000002,C,02m;"))
    assert.equal("bad_arguments", command("set_interval", { seconds = 101 }, ""))
    refuses("B;", "**")
  end)
end)

describe("watch.lua", function()
  local row = trackers.WATCH

  it("reads locations, alarms and measurements", function()
    assert.equal("[3G*8800000001*0002*LK]", start(row))
    expect(row.position, "position", at_place { speed = 6, battery_percent = 75 })
    expect(row.position:gsub("33.500000,S,70", "-33.5,N,-70"), "position", at_place {})
    expect(row.position:gsub(",W,", ",,"), "raw", {})
    expect(row.frames[2], "status", { alarm = "sos" }, "[ZJ*8800000001*0007*0002*AL]")
    expect(row.frames[3], "status", { systolic = 120, diastolic = 80, pulse = 70 })
    expect("[3G*8800000001*0003*TKQ]", "raw", {}, "[3G*8800000001*0003*TKQ]")
    expect("[3G*8800000001*0005*ICCID]", "raw", { type = "ICCID" })
  end)

  it("has commands", function()
    start(row)
    assert.same({ text = "CR" }, command("locate", {}, row.frames[4], row.frames[4]))
    assert.same({ text = "UPLOAD" }, command("set_interval", { seconds = 600 },
      "[3G*8800000001*000A*UPLOAD,600]", "[3G*8800000001*0006*UPLOAD]"))
    refuses("CR]", "[CR", "A*B")
  end)
end)

describe("meitrack.lua", function()
  local row = trackers.MEITRACK
  local function to_tracker(body)
    return meitrack(row.id .. "," .. body, "@@")
  end

  it("reads text, and both binary layouts", function()
    assert.equal(to_tracker "AAC,1", start(row))
    expect(row.position, "position", at_place { speed = 60, odometer = 1.5, event = 35 })
    expect(meitrack((row.open(row.position):gsub("AAA,35", "AFF,7,1"))), "position",
      at_place { alarm = "sos" }, to_tracker "AFF,1")
    assert.equal(to_tracker "CCC,2", tracker:send(row.frames[2] .. row.frames[3]):read())
    local positions = gateway:events("position")
    assert.same(at_place { speed = 60, altitude = -5, event = 1, alarm = "sos",
      io = { [0x1c] = 7, [0xfe31] = "abcd" } }, positions[2])
    assert.same({ 4, NOW, -33.5 }, { #positions, positions[4].time, positions[4].lat })
  end)

  it("stores a cut record raw, and takes no frame with a wrong sum", function()
    start(row)
    expect(meitrack(row.open(row.frames[2]):sub(1, -4)), "raw", { type = "CCE" })
    tracker:send((row.position:gsub("33%.5", "34.5")))
    assert.same({}, gateway:events())
  end)

  it("has commands", function()
    start(row)
    assert.same({ text = "A12,OK" },
      command("set_interval", { seconds = 60 }, to_tracker "A12,6", row.frames[4]))
    assert.equal("failed", command("cut_fuel", { cut = true }, to_tracker "C01,0,12222",
      meitrack(row.id .. ",C01,Error")))
    refuses("A10*")
  end)
end)

describe("suntech.lua", function()
  local row = trackers.SUNTECH

  it("reads the universal protocol by its mask", function()
    start(row)
    expect(row.position, "position", at_place { speed = 60, ignition = true, buffered = false })
    expect(row.frames[4], "position", at_place { alarm = "sos" })
    expect(row.frames[5], "position", at_place { alarm = "sos" })
    expect("A" .. row.position, "position", at_place {})
    expect("A" .. row.frames[4], "position", at_place { alarm = "sos" })
    expect("RES;" .. row.position, "position", at_place { speed = 60 })
    expect("TRV;0100000001;1;2\r", "raw", { type = "TRV" })
    expect("STT;0100000001;000031;20241115;10:30:45\r", "raw", {})
  end)

  it("keeps serial data that holds a CR, and takes a report that miscounts it", function()
    start(row)
    local head = "ST300UEX;0100000001;1;2;20241115;10:30:45;b2;-33.500000;-070.750000;060.000;"
      .. "090.00;9;1;0;12.50;000000;"
    expect(head .. "6;a\r\nb\r\n;F1\r", "position", at_place { extra = "000000;6;a\r\nb\r\n;F1" })
    expect(head .. "2;abc;B1\r", "position", at_place { extra = "000000;2;abc;B1" })
  end)

  it("reads each classic family", function()
    start(row)
    expect(row.frames[2], "position", at_place { alarm = "sos", voltage = 12.5, odometer = 1.5 },
      "ST300CMD;0100000001;02;AckEmerg\r")
    expect(row.frames[3], "position", at_place { speed = 60 })
    expect(row.frames[6], "position", at_place { speed = 60, voltage = 12.5, ignition = true })
    local fix = "-33.500000;-070.750000;060.000;090.00;9;1\r"
    expect("ST600STT;0100000001;1;2;20241115;10:30:45;b2;730;1;a1;20;" .. fix, "position",
      at_place {})
    expect("ST410STT;0100000001;" .. ("0;"):rep(48) .. "20241115;10:30:45;" .. fix, "position",
      at_place {})
    expect("ST300HTE;0100000001;1;2;20241115;10:30:45;" .. fix, "raw", {})
  end)

  it("acknowledges a classic report over UDP", function()
    gateway = test.load("scripts/suntech.lua", { listener = { transport = "udp" } })
    tracker = gateway:connect()
    expect(row.frames[2]:gsub("EMG", "STT"), "position", {}, "ST300ACK;0100000001\r")
    expect(row.frames[3], "position", {})
    expect(row.frames[6], "position", {}, test.hex "15 0100000001")
    expect(row.position, "position", {})
  end)

  it("writes commands in the tracker's own protocol", function()
    start(row)
    assert.matches("^RES", command("cut_fuel", { cut = true }, "CMD;0100000001;04;01\r",
      "RES;0100000001;04;01\r").text)
    tracker:send(row.frames[2]):read()
    assert.matches("Enable1", command("cut_fuel", { cut = true },
      "ST300CMD;0100000001;02;Enable1\r", row.frames[7]).text)
    refuses()
  end)
end)
