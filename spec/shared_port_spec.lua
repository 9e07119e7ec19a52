local gw = require "moongate"
local test = require "moongate.test"

local function script(name, rules, options, pattern)
  options = options or {}
  options.frame = rules
  local settings = { name = name, options = options, pattern = pattern }
  return { "spec/support/echo.lua", settings = settings }
end

local function skipping()
  return { garbage = "skip" }
end

local LINES = script("lines", { { stop = "\n" } })
local STARS = script("stars", { { start = "*", stop = "#" } }, skipping())
local SIZED = script("sized", { { start = "%", size = "by digit" } }, skipping())
local CHECKED = script("checked", { { length = { type = "u16be", adjust = 1 }, max = 300,
  check = { "sum8" } } })

local function gt06(frame_type, body, serial)
  local content = gw.pack("BB", #body + 5, frame_type) .. body .. gw.pack(">I2", serial)
  return "xx" .. content .. gw.pack(">I2", gw.crc("crc16/x-25", content)) .. "\r\n"
end

local IMEI = test.hex "0123456789012345"

local function listed(events)
  local words = {}
  for i, event in ipairs(events) do
    words[i] = event.topic .. ":" .. (event.data.bytes or event.data)
  end
  return table.concat(words, " ")
end

--- What the stream gives, which must be the same wherever it is cut.
local function outcome(scripts, stream)
  local result = test.load(scripts):every_cut(stream)
  return result.closed == "unknown_protocol" and "nobody" or listed(result.events)
end

describe("a shared port", function()
  it("keeps the script that the first frame picks", function()
    assert.equal("stars:a stars:b", outcome({ LINES, STARS }, "*a#line\n*b#"))
    assert.equal("lines:a lines:*b#", outcome({ STARS, LINES }, "a\n*b#\n"))
    assert.equal("sized:4ab sized:3c", outcome({ LINES, STARS, SIZED }, "%4ab%3c"))
  end)

  it("settles a tie by the order of the list", function()
    local rival = script("rival", { { start = "*", size = 3 } })
    assert.equal("stars:a", outcome({ STARS, rival }, "*a#"))
    assert.equal("rival:a#", outcome({ rival, STARS }, "*a#"))
  end)

  it("takes the frame that ends first", function()
    local short = script("short", { { start = "*", size = 2 } }, skipping())
    assert.equal("short:a", outcome({ STARS, short }, "*ab#"))
  end)

  it("lets no script find its frame inside another's", function()
    assert.equal("lines:see *this#", outcome({ STARS, LINES }, "see *this#\n"))
    assert.equal("sized:6*a#b", outcome({ STARS, SIZED }, "%6*a#b"))
    assert.equal("checked:\0\3*a#", outcome({ STARS, CHECKED }, "\0\3*a#\177"))
  end)

  it("lets no bare delimiter cut a frame that has a marker or a check", function()
    assert.equal("stars:a\nb", outcome({ LINES, STARS }, "*a\nb#"))
    assert.equal("checked:\0\1\n", outcome({ CHECKED, LINES }, "\0\1\n\11"))
    local device = test.load({ LINES, "gt06" }):connect():send(gt06(1, IMEI, 10))
    assert.same({ "gt06", "123456789012345" }, { device.script, device.id })
  end)

  it("gives the line to its script when the marked frame comes to nothing", function()
    assert.equal("lines:%x", outcome({ SIZED, LINES }, "%x\n"))
    assert.equal("lines:*a", outcome({ STARS, LINES }, "*a\n"))
  end)

  it("asks `recognize`", function()
    local picky = script("picky", { { start = "*", stop = "#" } }, nil, "^HQ")
    assert.equal("picky:HQ1", outcome({ picky, STARS }, "*HQ1#"))
    assert.equal("stars:XY1", outcome({ picky, STARS }, "*XY1#"))
  end)

  it("counts a frame as ending where its rule can first tell", function()
    local wary = script("wary", { { start = "*a#bc", size = 9 }, { start = "*", stop = "#" } },
      skipping())
    local four = script("four", { { start = "*", size = 4 } }, skipping())
    assert.equal("four:a#b", outcome({ wary, four }, "*a#bd"))
  end)

  it("skips noise for the scripts that do, and passes over keepalives", function()
    assert.equal("stars:a", outcome({ CHECKED, SIZED, STARS }, "AT+%x\r*a#"))
    local strict = script("strict", { { start = "\r", drop = true }, { start = "@", size = 2 } })
    assert.equal("strict:a", outcome({ STARS, strict }, "\r\r@a"))
    assert.equal("nobody", outcome({ STARS, strict }, "AT@a"))
  end)

  it("closes a connection that no script takes", function()
    local gateway = test.load { STARS, SIZED, "gt06" }
    local quiet, loud = gateway:connect():send("GET /*x"), gateway:connect():send(("a"):rep(300))
    assert.same({ nil, "unknown_protocol" }, { quiet.closed, loud.closed })
    gateway:advance(2)
    assert.equal("unknown_protocol", quiet.closed)
  end)

  it("waits through a long pause inside a frame", function()
    local gateway = test.load { LINES, STARS, SIZED }
    local device = gateway:connect():send("%8\n*a#")
    gateway:advance(20)
    device:send("bc")
    assert.equal("sized:8\n*a#bc", listed(gateway:events()))
  end)

  it("takes a script's shorter frame once the device is quiet", function()
    local either = script("either", { { start = "$", size = 5 }, { start = "$", size = 3 } },
      { garbage = "skip", partial_timeout = 1 })
    local gateway = test.load { STARS, either }
    gateway:connect():send("$ab")
    gateway:advance(4)
    assert.equal("either:ab", listed(gateway:events()))
  end)

  it("outlives a size function that raises", function()
    local gateway = test.load { SIZED, LINES }
    gateway:expect_error("a size function failed", function() gateway:connect():send("%!\n") end)
    assert.equal("lines:%!", listed(gateway:events()))
  end)

  it("gives each script its own timeouts and timers", function()
    local hasty = script("hasty", { { start = "@", size = 2 } }, { idle_timeout = 5 })
    local gateway = test.load { hasty, STARS }
    local first, second = gateway:connect():send("@a"), gateway:connect():send("*a#")
    gateway:advance(61)
    assert.same({ "idle_timeout", "" }, { first.closed, first:read() })
    assert.same({ nil, "stars ticks" }, { second.closed, second:read() })
  end)

  it("serves the native protocol and MQTT beside a vendor's", function()
    local gateway = test.load { LINES, "gt06", "sensor", "mqtt" }
    assert.same({ ok = true }, gateway:connect():request(0x0100, { id = "s", secret = "x" }))
    local client = gateway:connect():send_hex "10 0d 0004 4d515454 04 02 003c 0001 61"
    assert.same({ "mqtt", "20020000" }, { client.script, client:read_hex() })
  end)

  it("gives json_lines only JSON, even if it comes first", function()
    local gateway = test.load { "json_lines", "gt06" }
    assert.equal("gt06", gateway:connect():send(gt06(1, IMEI, 1)).script)
    assert.equal("json_lines", gateway:connect():send('{"type":"login","id":"a"}\n').script)
  end)

  it("picks by the first datagram over UDP", function()
    local gateway = test.load({ STARS, SIZED, script("any", "binary", nil, "^{") },
      { listener = { transport = "udp" } })
    gateway:connect():send("%3a"):send("*b#"):send("%3c")
    gateway:connect():send("{*d#}")
    gateway:connect():send("junk"):send("*e#")
    assert.equal("sized:3a sized:3c any:{*d#} stars:e", listed(gateway:events()))
  end)

  it("keeps each connection's script through reloads", function()
    local gateway = test.load("gt06")
    local tracker = gateway:connect():send(gt06(1, IMEI, 1))
    gateway:reload(nil, { STARS, "gt06" })
    local star, silent = gateway:connect():send("*a#"), gateway:connect()
    for _ = 1, 70 do
      gateway:reload(nil, { "gt06", "sensor", STARS })
      gateway:reload(nil, { STARS, "gt06" })
    end
    tracker:read()
    assert.equal(gt06(0x13, "", 2), tracker:send(gt06(0x13, "\0\6\4", 2)):read())
    gateway:events()
    star:send("*b#")
    assert.equal("stars:b", listed(gateway:events()))

    gateway:reload(nil, "gt06")
    assert.same({ nil, "script_removed" }, { tracker.closed, star.closed })
    assert.equal("gt06", silent:send(gt06(1, IMEI, 1)).script)
  end)

  it("names what is wrong with the list", function()
    local function complaint(scripts, options)
      return select(2, pcall(test.load, scripts, options))
    end
    assert.matches('no shipped script is named "gt6" %(did you mean "gt06"', complaint { "gt6" })
    assert.matches("must have from 1 to 24 items", complaint {})
    assert.matches("item 2 must be a name, a path", complaint { "gt06", { "h02", zone = "UTC" } })
    assert.matches("websocket", complaint({ "gt06" }, { listener = { transport = "websocket" } }))
  end)
end)

describe("a wrapped script", function()
  it("changes one message and keeps the rest", function()
    local gateway = test.load("spec/support/wrapper.lua")
    local device = gateway:connect():send(gt06(1, IMEI, 1))
    assert.equal(gt06(1, "", 1), device:read())
    assert.equal(gt06(0x13, "", 2), device:send(gt06(0x13, "\0\6\4", 2)):read())
    assert.same({ 1 }, gateway:events("heartbeats"))
    assert.equal(6, gateway:events("status")[1].battery)
  end)

  it("has the settings of the wrapper over those of the listener", function()
    local gateway = test.load("spec/support/wrapper.lua", { settings = { zone = "UTC" } })
    local fix = test.hex "18 01 01 08 00 00  c8 026b3f3e 0c38c5d3 00 1400"
    gateway:connect():send(gt06(1, IMEI, 1) .. gt06(0x10, fix, 2))
    assert.equal(gw.time.unix("UTC", 2024, 1, 1, 0, 0, 0), gateway:events("position")[1].time)
  end)
end)

describe("the settings of shipped scripts", function()
  local function fault(scripts, settings)
    local ok, err = pcall(test.load, scripts, { settings = settings })
    return not ok and tostring(err):match("unknown setting.*")
  end

  it("are refused if no script has them", function()
    assert.equal('unknown setting "zoen" for gt06 (did you mean "zone"?)',
      fault("gt06", { zoen = "UTC" }))
    assert.equal('unknown setting "zone" for h02; there are none', fault("h02", { zone = "UTC" }))
    assert.matches("for h02, gt06 %(did", fault({ "h02", "gt06" }, { zoen = "UTC" }))
    assert.matches("for h02;", fault { "gt06", { "h02", settings = { zone = "UTC" } } })
  end)

  it("may be meant for another script on the port, or for a wrapper", function()
    assert.is_false(fault({ "h02", "gt06" }, { zone = "UTC" }))
    assert.is_false(fault({ "h02", "spec/support/wrapper.lua" }, { mine = 1 }))
  end)

  it("may be spare if the config names the script by its path", function()
    assert.is_false(fault("scripts/gt06.lua", { spare = 1 }))
  end)

  it("join those that a wrapper declares", function()
    local wrapper = "spec/support/declaring_wrapper.lua"
    assert.is_false(fault(wrapper, { zone = "UTC", site = "north" }))
    assert.is_false(fault({ wrapper, "queclink" }, { site = "north", password = "gv300" }))
    assert.matches('"stie" for .*declaring_wrapper.lua %(did you mean "site"',
      fault(wrapper, { stie = "north" }))
    assert.matches('"stie"', fault({ wrapper, "h02" }, { stie = "north" }))
  end)
end)

it("each setting that a shipped script reads is one that it may be given", function()
  local shipped = require "moongate.runtime.shipped"
  local function check(declared, source)
    for key in source.text:gmatch("settings%.([%w_]+)") do
      assert.matches(" " .. key .. ",", declared)
    end
    for name in source.text:gmatch('require "(%w+%.[%w_]+)"') do
      check(declared, shipped.find(name) or { text = "" })
    end
  end
  for _, name in ipairs(shipped.names()) do
    local _, err = pcall(test.load, name, { settings = { no_such_name = true },
      listener = { transport = name == "ocpp" and "websocket" or nil } })
    check(tostring(err):match("there are(.*)") .. ",", shipped.find(name))
  end
end)
