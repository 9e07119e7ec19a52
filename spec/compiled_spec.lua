-- A closure or a C function on a report's path sends it back to the interpreter, at several times
-- the cost. Which traces form differs from run to run, but no run may meet either.
local gw = require "moongate"
local test = require "moongate.test"
local trackers = require "spec.support.trackers"

local ROUNDS = 600

-- Goes before a script. Its command `watch` starts to note what the JIT meets, and `seen` tells.
local WATCHER = [[
local util, vmdef = require "jit.util", require "jit.vmdef"
local find = require("moongate.runtime.digits").originals.find
local seen = { recorded = {}, obstacles = {}, traces = 0 }
local watched_at

-- The path of the command `seen` is not a report's. The clock moves on before that command.
local function note(obstacle)
  seen.obstacles[obstacle] = os.time() == watched_at or seen.obstacles[obstacle]
end

local function on_record(_, fn, pc)
  local info = util.funcinfo(fn, pc)
  if info.source then
    local at = 6 * bit.band(util.funcbc(fn, pc), 0xff)
    seen.recorded[info.source] = true
    if vmdef.bcnames:sub(at + 1, at + 4) == "FNEW" then
      note("a closure at " .. info.loc)
    end
  end
end

local function on_trace(what, _, fn, pc, _, exit)
  seen.traces = seen.traces + (what == "stop" and 1 or 0)
  local info = what == "start" and exit == -1 and util.funcinfo(fn, pc)
  -- The scheduler's yields and resumes are calls of C, as is a step of the collector.
  if info and not find(info.loc, "scheduler") and not find(info.loc, "dispatch") then
    note("a C function at " .. info.loc)
  end
end

local protocol = (function() %s
end)()

function protocol.commands.watch()
  local jit = require "jit"
  watched_at = os.time()
  jit.flush()
  jit.attach(on_record, "record")
  jit.attach(on_trace, "trace")
end

function protocol.commands.seen()
  return seen
end

return protocol
]]

local function load_watched(name, settings, folder)
  local source, path = assert(io.open((folder or "scripts/") .. name .. ".lua")), os.tmpname()
  local file = assert(io.open(path, "w"))
  file:write(WATCHER:format(source:read("*a")))
  file:close()
  source:close()
  local gateway = test.load(path, { settings = settings, listener = { allow_ffi = true } })
  os.remove(path)
  return gateway
end

local function assert_compiles(gateway, device, report)
  local function play()
    for _ = 1, ROUNDS do
      device:send(report)
    end
    assert.equal(ROUNDS, #gateway:events())
  end
  play() -- until the body's shape has its builder
  gateway:command(device.id, "watch")
  play()
  gateway:advance(2)
  local seen = gateway:command(device.id, "seen").result
  assert.same({}, seen.obstacles)
  assert.is_true(seen.recorded["=moongate/api/events.lua"])
end

describe("a stored report can be compiled", function()
  it("in the native protocol", function()
    local gateway = load_watched("sensor")
    assert_compiles(gateway, gateway:connect { as = "1" },
      test.frame { type = 0x0110, sequence = 1, body = { temp = 21.5 } })
  end)

  it("in MQTT, with JSON", function()
    local gateway = load_watched("mqtt", { json = true })
    local connect = gw.pack(">B s1", 0x10, gw.pack(">s2 B B I2 s2", "MQTT", 4, 2, 0, "1"))
    assert_compiles(gateway, gateway:connect():send(connect),
      gw.pack("B s1", 0x32, gw.pack(">s2 I2", "report", 1) .. '{"temp":21.5}'))
  end)

  it("in GT06", function()
    local gateway = load_watched("gt06")
    assert_compiles(gateway, gateway:connect { as = "1" }, gateway:frame(test.hex [[
      25 26 180b0f0a1e2d c9 020d0a00 0c3b1a80 3c 145a 09 01cc 00 0001 000002 60 06 04 00 02 0001]]))
  end)

  it("in JT808", function()
    local gateway = load_watched("jt808")
    assert_compiles(gateway, gateway:connect { as = "013800138000" }, gateway:frame(test.hex [[
      0200 0022 013800138000 0001 00000000 00000003 01e0a6e0 073a20d0 0010 025d 005a
      241115183045 01 04 000004d2]]))
  end)

  for _, name in ipairs { "h02", "queclink", "tk103", "gps103", "watch", "meitrack", "teltonika",
    "ruptela" } do
    it("in " .. name, function()
      local gateway, row = load_watched(name), trackers[name:upper()]
      assert_compiles(gateway, gateway:connect { as = row.id }, row.position)
    end)
  end
end)

describe("a handler that makes many calls", function()
  it("needs no trace for each place at which its fuel could run out", function()
    local gateway = load_watched("long_handler", nil, "spec/support/")
    local device = gateway:connect { as = "1" }
    gateway:command(device.id, "watch")
    for _ = 1, 100 do
      device:send(("count\n"):rep(100))
    end
    local traces = gateway:command(device.id, "seen").result.traces
    assert(traces < 60, traces)
  end)
end)
