local check = require "spec.support.check"
local gw = require "moongate.api.gw"

local function packed(...)
  return gw.hex.encode(gw.pack(...))
end

describe("gw.pack and gw.unpack", function()
  it("write what Lua 5.3 writes", function()
    assert.equal("ff0102fffffe04030201", packed(">bI2i3<I4", -1, 0x102, -2, 0x1020304))
    assert.equal("3fc00000000000000000f8bf", packed(">f<d", 1.5, -1.5))
    assert.equal("6162000000026364650000", packed(">c4 s2 z x", "ab", "cd", "e"))
    assert.equal("010000000200000003000000", packed("<!4 B i8", 1, 0x300000002))
    assert.equal("0161000002", packed("!s1Xi4B", "a", 2))
  end)

  it("keep every digit of 64 bits", function()
    local bytes = gw.pack(">I8i8<i7", 0xffffffffffffffffULL, -2 ^ 63, -9007199254740993LL)
    assert.equal("ffffffffffffffff8000000000000000ffffffffffffdf", gw.hex.encode(bytes))
    local a, b, c = gw.unpack(">I8i8<i7", bytes)
    assert.equal("18446744073709551615ULL -9223372036854775808LL -9007199254740993LL",
      tostring(a) .. " " .. tostring(b) .. " " .. tostring(c))
  end)

  it("undo each other for random formats", function()
    math.randomseed(53)
    for _ = 1, 600 do -- more formats than are kept
      local format, given = { math.random(2) == 1 and "" or "!2" }, {}
      for i = 1, math.random(6) do
        local size = math.random(6)
        local number = math.floor(math.random() * 2 ^ (size * 8))
        local option = ({
          { "I" .. size, number }, { "i" .. size, number - 2 ^ (size * 8 - 1) },
          { "d", number / 3 }, { "s" .. size, tostring(number) }, { "z", tostring(number) },
        })[math.random(5)]
        format[i + 1], given[i] = (math.random(2) == 1 and "<" or ">") .. option[1], option[2]
      end
      local bytes = gw.pack(table.concat(format), unpack(given))
      given[#given + 1] = #bytes + 1
      assert.same(given, { gw.unpack(table.concat(format), bytes) })
    end
  end)

  it("compile into their caller's loop, and give the same bytes there", function()
    local function answer(i)
      local r = gw.reader(gw.pack(">I4I4I2B<f c2", 1, 2, i, 0x59, 0.5, "ab"))
      return r:u32be() + r:i32be() + r:u16be() + r:bcd8() + #r:hex(4) + gw.crc("xor8", r:rest())
    end
    local loops, sum = 0, 0
    local function note(event, trace)
      if event == "stop" and require("jit.util").traceinfo(trace).linktype == "loop" then
        loops = loops + 1
      end
    end
    answer(0)
    check.reset_jit()
    jit.attach(note, "trace")
    for i = 1, 10000 do
      sum = sum + answer(i) - i
    end
    jit.attach(note)
    assert.same({ true, 10000 * (1 + 2 + 59 + 8 + 3) }, { loops > 0, sum })
  end)

  it("start at a position", function()
    assert.same({ 2, 3 }, { gw.unpack("B", "\1\2\3", 2) })
    assert.same({ 3, 4 }, { gw.unpack("B", gw.bin("\1\2\3"), -1) })
  end)

  it("take a length that is written into the format", function()
    for size = 0, 600 do
      local format, text = ("c%d B Xc9 c%d"):format(size, 600 - size), ("a"):rep(size)
      local bytes = gw.pack(format, text, 7, "")
      assert.same({ text, 7, ("\0"):rep(600 - size), 602 }, { gw.unpack(format, bytes) })
    end
    assert.error_matches(function() gw.unpack("c1 B Xc9 c99999999", "") end, "up to 16 MiB")
  end)

  it("refuse a value that does not fit", function()
    for _, case in ipairs {
      { "B", 256 }, { "B", -1 }, { "b", 128 }, { "b", -129 }, { "I2", 1.5 }, { "I2", "1" },
      { "I8", 2 ^ 64 }, { "I8", -1LL }, { "i8", 0x8000000000000000ULL }, { "I4", 0x100000000LL },
      { "i4", 0 / 0 }, { "f" }, { "c1", "ab" }, { "s1", ("a"):rep(256) }, { "z", "a\0" },
    } do
      assert.error_matches(function() gw.pack("B" .. case[1], 0, case[2]) end, "value 2 must be")
    end
  end)

  it("name the fault in a format", function()
    for format, complaint in pairs {
      q = 'no option "q"', B2 = 'no option "B2"', i9 = "not 1 to 8", c = "needs a size",
      X = "needs an option", ["!i3"] = "no power of 2", [("B"):rep(151)] = "over 150",
    } do
      assert.error_matches(function() gw.pack(format) end, complaint)
    end
  end)

  it("raise bad_body when the bytes run out", function()
    local _, err = pcall(gw.unpack, ">s2", "\0\5abc")
    assert.equal("bad_body: too short: 5 bytes wanted at offset 2, 3 left", tostring(err))
  end)
end)
