-- What every shipped tracker script must do, whatever its protocol.
local check = require "spec.support.check"
local test = require "moongate.test"
local trackers = require "spec.support.trackers"

local ROUNDS = check.FUZZ_ROUNDS
local PIECES = { ",", ";", "*", "|", ".", "-", " ", "\0", "\255", "0", "9", "A", "V", "N", "W", "L",
  "nan", "1e9", "0x1f", "999999999999999999999", ",,,,,,,,", ";;;;;;;;" }

local REPEATS_POSITIONS = { jt808 = true, ruptela = true, teltonika = true }

local function mutate(bytes, other)
  for _ = 1, math.random(3) do
    local at, choice = math.random(#bytes + 1), math.random(5)
    local inserted = choice == 1 and string.char(math.random(0, 255))
      or choice == 2 and other:sub(math.random(#other)):sub(1, math.random(30))
      or choice == 3 and "" or PIECES[math.random(#PIECES)]
    local removed = choice == 3 and math.random(#bytes + 1) % 40 or math.random(0, 1)
    bytes = bytes:sub(1, at - 1) .. inserted .. bytes:sub(at + removed)
  end
  return bytes
end

local function assert_at_place(position)
  local place = trackers.PLACE
  assert.same({ place.time, true }, { position.time, position.valid })
  assert.near(place.lat, position.lat, 1e-6)
  assert.near(place.lon, position.lon, 1e-6)
end

for _, row in ipairs(trackers.ALL) do
  describe(row.script .. ".lua", function()
    local function load(options)
      return test.load("scripts/" .. row.script .. ".lua", options)
    end

    for _, transport in ipairs { "tcp", "udp" } do
      it("logs in and publishes a position over " .. transport, function()
        local gateway = load { devices = { row.id }, listener = { transport = transport } }
        local tracker = gateway:connect()
        if transport == "udp" and row.datagram then
          tracker:send(row.datagram)
        else
          tracker:send(row.frames[1]):send(row.position)
        end
        assert.equal(row.id, tracker.id)
        assert_at_place(gateway:events("position")[1])
      end)
    end

    it("closes on an id that is not listed", function()
      local gateway = load { devices = { "other" } }
      local stranger = gateway:connect():send(row.frames[1])
      assert.is_nil(stranger.id)
      assert.equal(not row.answers_strangers and "unauthorized" or nil, stranger.closed)
    end)

    it("gives the same events at every cut", function()
      local stream = row.frames[1] .. "\r\n" .. row.position .. row.frames[2]
      assert.is_true(#load { time = 0 }:every_cut(stream).events >= 1)
    end)

    it("acknowledges nothing that the store has yet to take", function()
      for _, frame in ipairs { row.position, unpack(row.frames, 2) } do
        local gateway = load()
        local tracker = gateway:connect():send(row.frames[1])
        tracker:read()
        gateway:events()
        gateway:set_store("stalled")
        local early = tracker:send(frame):read()
        gateway:set_store("working")
        assert.is_true(early == "" or #gateway:events() == 0, frame)
        gateway:close()
      end
    end)

    if not REPEATS_POSITIONS[row.script] then
      it("loses no position while the store refuses, even if the tracker hangs up", function()
        local function positions(state)
          local gateway = load()
          local tracker = gateway:connect():send(row.frames[1])
          gateway:events()
          gateway:set_store(state)
          tracker:send(row.position:rep(3)):close()
          gateway:advance(100)
          gateway:set_store("working")
          gateway:advance(2)
          return #gateway:events("position")
        end
        assert.equal(math.max(positions("working"), 3), positions("failing"))
      end)
    end

    it("raises on no changed frame, and publishes no impossible position", function()
      check.seed()
      local gateway, seeds, positions = load(), { row.position, unpack(row.frames) }, 0
      local open, seal = row.open or tostring, row.seal or tostring
      for _ = 1, ROUNDS / 10 do
        local tracker = gateway:connect():send(row.frames[1])
        for _ = 1, 10 do
          local bytes = mutate(open(seeds[math.random(#seeds)]), seeds[math.random(#seeds)])
          if not tracker.closed then
            tracker:send(seal(bytes)
              .. (math.random(2) == 1 and row.position or row.padding or "\n"))
          end
        end
        tracker:close()
        for _, data in ipairs(gateway:events("position")) do
          positions = positions + 1
          assert(data.time and type(data.valid) == "boolean")
          assert(not data.valid or math.abs(data.lat) <= 90 and math.abs(data.lon) <= 180)
        end
        gateway:events()
        gateway:logs()
      end
      assert.is_true(positions > ROUNDS / 10)
    end)
  end)
end

for _, transport in ipairs { "tcp", "udp" } do
  it("all tracker scripts share one port, in either order, over " .. transport, function()
    local forward, backward = {}, {}
    for i, row in ipairs(trackers.ALL) do
      forward[i], backward[#trackers.ALL + 1 - i] = row.script, row.script
    end
    for _, scripts in ipairs { forward, backward } do
      local gateway = test.load(scripts, { listener = { transport = transport } })
      for _, row in ipairs(trackers.ALL) do
        -- A tracker that names itself in every frame may start with any of them.
        local datagram = transport == "udp" and row.datagram
        local first_frames = { unpack(row.frames, 1, row.first_frames) }
        for _, frame in ipairs(datagram and { datagram } or first_frames) do
          local tracker = gateway:connect():send(frame)
          assert.same({ frame, row.script, true }, { frame, tracker.script, tracker.id ~= nil })
          if not datagram then
            gateway:events()
            tracker:send(row.position)
          end
          assert_at_place(gateway:events("position")[1])
          tracker:close()
        end
      end
    end
  end)
end

describe("a report that is repeated over UDP", function()
  local AFF = trackers.MEITRACK.open(trackers.MEITRACK.position):gsub("AAA", "AFF,0001")
  for name, case in pairs {
    ["a Teltonika datagram"] = { trackers.TELTONIKA, trackers.TELTONIKA.datagram, no_login = true },
    ["Ruptela's records"] = { trackers.RUPTELA },
    ["a JT/T 808 location"] = { trackers.JT808 },
    ["a GT06 alarm"] = { trackers.GT06, trackers.GT06.frames[3] },
    ["a Queclink report"] = { trackers.QUECLINK },
    ["Meitrack's AFF"] = { trackers.MEITRACK, trackers.meitrack(AFF) },
    ["Meitrack's CCC"] = { trackers.MEITRACK, trackers.MEITRACK.frames[3] },
    ["a classic Suntech report"] = { trackers.SUNTECH, trackers.SUNTECH.frames[2] },
  } do
    it("is stored once, and acknowledged each time: " .. name, function()
      local row, frame = case[1], case[2] or case[1].position
      local gateway = test.load(row.script, { listener = { transport = "udp" } })
      local tracker = gateway:connect()
      if not case.no_login then
        tracker:send(row.frames[1]):read()
      end
      local answer = tracker:send(frame):read()
      assert.is_true(#answer > 0 and #gateway:events("position") > 0)
      assert.equal(#answer, #tracker:send(frame):read())
      assert.same({}, gateway:events("position"))
    end)
  end

  it("counts as a new one after 10 minutes", function()
    local gateway = test.load("gt06", { listener = { transport = "udp" } })
    local frames = trackers.GT06.frames
    local tracker = gateway:connect():send(frames[1]):send(frames[3])
    for _ = 1, 6 do
      tracker:send(frames[3])
      gateway:advance(101)
    end
    assert.equal(1, #gateway:events("position"))
    tracker:send(frames[3])
    assert.equal(1, #gateway:events("position"))
  end)

  it("is stored if the store refused it the first time", function()
    local gateway = test.load("teltonika", { listener = { transport = "udp" } })
    local row = trackers.TELTONIKA
    local tracker, frame = gateway:connect { as = row.id }, row.datagram
    gateway:set_store("failing")
    assert.equal("", tracker:send(frame):read())
    gateway:set_store("working")
    tracker:send(frame)
    assert.equal(1, #gateway:events("position"))
  end)
end)

describe("on a connection with two trackers", function()
  local function as_other(row, frame)
    local open, seal = row.open or tostring, row.seal or tostring
    return seal((open(frame):gsub(row.id, row.id:sub(1, -2) .. "9")))
  end

  for script, case in pairs {
    H02 = { "cut_fuel", { cut = true }, trackers.H02.frames[3] },
    TK103 = { "reboot", {}, "(013600000001BT00)" },
    WATCH = { "locate", {}, trackers.WATCH.frames[4] },
    MEITRACK = { "set_interval", { seconds = 60 }, trackers.MEITRACK.frames[4] },
    SUNTECH = { "cut_fuel", { cut = true }, "RES;0100000001;04;01\r" },
  } do
    it("one's reply does not end the other's command: " .. script, function()
      local row, name, args, reply = trackers[script], unpack(case)
      local gateway = test.load(row.script)
      local tracker = gateway:connect():send(row.position .. as_other(row, row.position))
      local command = gateway:command(row.id, name, args)
      tracker:send(as_other(row, reply))
      assert.is_false(command.done)
      tracker:send(reply)
      assert.is_string(command.result.text)
    end)
  end

  it("a Queclink command, which names no tracker, is not sent to the second", function()
    local row, gateway = trackers.QUECLINK, test.load("queclink")
    gateway:connect():send(row.position .. as_other(row, row.position))
    local command = gateway:command("860000000000009", "cut_fuel", { cut = true, password = "x" })
    assert.equal("unsupported", command.error.code)
  end)
end)

it("a pause inside a tracker's first frame does not change its script on a shared port", function()
  check.seed()
  local scripts = { "json_lines" }
  for i, row in ipairs(trackers.ALL) do
    scripts[i + 1] = row.script
  end
  local gateway = test.load(scripts)
  for _, row in ipairs(trackers.ALL) do
    for _, frame in ipairs { unpack(row.frames, 1, row.first_frames) } do
      for _, cut in ipairs { 1, 2, math.random(#frame - 1), #frame - 1 } do
        local tracker = gateway:connect():send(frame:sub(1, cut))
        gateway:advance(3)
        tracker:send(frame:sub(cut + 1))
        assert.same({ frame, cut, row.script }, { frame, cut, tracker.script })
        tracker:close()
      end
    end
  end
end)
