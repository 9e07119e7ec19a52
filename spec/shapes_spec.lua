local check = require "spec.support.check"
local gw = require "moongate.api.gw"
local samples = require "spec.support.samples"
local shapes = require "moongate.runtime.shapes"

local encode, decode = gw.msgpack.encode, gw.msgpack.decode

describe("shapes", function()
  local real_load = load
  local made, alive

  before_each(function()
    check.seed()
    shapes.reset()
    made, alive = 0, setmetatable({}, { __mode = "k" })
    _G.load = function(source, name)
      local chunk = real_load(source, name)
      made = made + 1
      return chunk and function(...)
        local builder = chunk(...)
        alive[builder] = true
        return builder
      end
    end
  end)

  after_each(function()
    _G.load = real_load
    shapes.reset()
  end)

  local function round_trips(make, times)
    for _ = 1, times do
      local value, bytes = make()
      local decoded = decode(bytes)
      check.same(value, decoded)
      check.same(value, decode(encode(decoded)))
    end
  end

  local function map_with(key)
    return "\x81" .. encode("key" .. key) .. "\1"
  end

  it("give the same values from the generic builder and from their own", function()
    for i = 1, 200 do
      round_trips(samples.container(3), 40)
      if i % 20 == 0 then
        shapes.reset()
      end
    end
    assert.is_true(made > 50, made)
  end)

  it("give the same values once their builders are compiled", function()
    for _ = 1, 20 do
      shapes.reset()
      local all, decoded, make = {}, {}
      repeat
        make = samples.container(2)
        local before = made
        round_trips(make, 40)
      until made > before
      for i = 1, 300 do
        all[i] = { make() }
      end
      jit.flush()
      local compiled = check.compiled(function()
        for i = 1, #all do
          decoded[i] = decode(all[i][2])
        end
      end)
      assert.is_true(compiled["=moongate/shape"])
      for i = 1, #all do
        check.same(all[i][1], decoded[i])
      end
    end
  end)

  it("give lists of numbers at any length, whichever length their builder saw", function()
    local function report(length)
      local samples_of, track = {}, {}
      for i = 1, length do
        samples_of[i], track[i] = i * 100, { i + 0.5, -i, length > 5 and i or nil }
      end
      return encode { { gw.array(samples_of), "between", gw.array(track) }, length }
    end
    for _, first in ipairs { 1, 2, 8, 16, 17 } do
      local reports = {}
      for length = 0, 20 do
        reports[length] = report(length)
      end
      shapes.reset()
      made = 0
      for _ = 1, 40 do
        decode(reports[first])
      end
      assert.equal(1, made)
      for i = 1, 2000 do
        local bytes = reports[i % 2 == 0 and first or i % 21]
        assert.equal(bytes, encode(decode(bytes)))
      end
    end
  end)

  it("give a number that the next use of the tape does not change, in compiled code", function()
    local small, large, ordered, sum = encode(1.5), encode(10), 0, 0
    for _ = 1, 40 do
      decode(small)
    end
    jit.flush()
    for _ = 1, 500 do
      if decode(small) < decode(large) then
        ordered = ordered + 1
      end
    end
    for _ = 1, 500 do
      local number = decode(small)
      gw.json.encode(10)
      sum = sum + number
    end
    assert.same({ 500, 750 }, { ordered, sum })
  end)

  it("take lists of any length, and lists within them, as one shape", function()
    local function list(make)
      local items = gw.array {}
      for i = 1, math.random(made == 0 and 1 or 0, 20) do
        items[i] = make()
      end
      return items
    end
    local function point()
      return { ["at#$base@"] = math.random(1e6) }
    end
    local function record()
      return gw.array { list(point), gw.bin("b"), list(math.random), tostring(math.random()) }
    end
    round_trips(function()
      local value = gw.array { list(record), "between", list(point), 2ULL ^ 60 }
      return value, encode(value)
    end, 300)
    assert.equal(1, made)
  end)

  it("that are too much for a Lua function still decode", function()
    local runs, wide, deep = gw.array {}, gw.array {}, gw.array { "end" }
    for i = 1, 255 do
      runs[i], wide[i] = i % 2 == 0 and i < 200 and gw.array { i } or 0, i % 2 == 0 and 0 or "text"
    end
    for _ = 1, 31 do
      deep = gw.array { "a", "b", deep, gw.array { 1 } }
    end
    for _, value in ipairs { runs, wide, deep } do
      round_trips(function()
        return value, encode(value)
      end, 40)
    end
  end)

  it("with many booleans do not take a trace for each combination", function()
    local bodies, decoded = {}, {}
    for i = 1, 500 do
      local inputs = {}
      for k = 1, 12 do
        inputs["in" .. k] = math.random() < 0.5
      end
      bodies[i] = encode(inputs)
    end
    jit.flush()
    for i = 0, 9999 do
      decoded[i % 500 + 1] = decode(bodies[i % 500 + 1])
    end
    assert.is_nil(require("jit.util").traceinfo(50))
    assert.equal("boolean", type(decoded[1].in12))
  end)

  it("take bounded memory and no builder when every message differs", function()
    local function memory_after(first, last)
      for i = first, last do
        decode(map_with(i))
      end
      for _ = 1, 10 do -- the table of strings shrinks by half a cycle
        collectgarbage()
      end
      return collectgarbage("count")
    end
    local settled = memory_after(1, 5000)
    assert.is_true(memory_after(5001, 100000) - settled < 256)
    assert.equal(0, made)
  end)

  it("keep at most 64 builders, and follow traffic that has moved on", function()
    for key = 1, 500 do
      for _ = 1, 200 do
        decode(map_with(key))
      end
    end
    collectgarbage()
    local count = 0
    for _ in pairs(alive) do
      count = count + 1
    end
    assert.is_true(made > 64, made)
    assert.is_true(count <= 64, count)
  end)
end)
