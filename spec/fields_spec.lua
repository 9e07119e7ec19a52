local check = require "spec.support.check"
local gw = require "moongate"
local test = require "moongate.test"
local lib = gw.lib

describe("f:find", function()
  it("gives the first field of a size, within the text", function()
    local f = gw.fields("ab,,cd,e,fg", ",")
    assert.same({ 1, 3, 5, 2, 4 },
      { f:find(2), f:find(2, 2), f:find(2, -2), f:find(0, -99, 99), f:find(1, 4, 4) })
    assert.same({}, { f:find(3), f:find(2, 4, -2), f:find(2, 6), f:find(-1), f:find(2, 3, 1) })
  end)
end)

describe("gw.fields", function()
  it("divides as a pattern does", function()
    check.seed()
    for _ = 1, 2000 do
      local text = ("x"):rep(math.random(0, 12)):gsub(".", function()
        return ({ ",", ",", "a", "\0" })[math.random(4)]
      end)
      local f, count = gw.fields(text, ","), 0
      for field in (text .. ","):gmatch("(.-),") do
        count = count + 1
        check.same({ field, field, #field },
          { f:text(count), f:text(count - f.count - 1), f:size(count) })
      end
      check.same({ count, text, "", "", "" },
        { f.count, f:join(1) or "", f:text(0), f:text(count + 1), f:text(-count - 1) })
    end
  end)

  it("reads numbers strictly", function()
    local f = gw.fields(" -1.50,+2,.5,007,fF,1e5,0x10,nan,1.2.3,-,1 ,,1234567890123456789", ",")
    assert.same({ -1.5, 2, 0.5, 7 }, { f:number(1), f:number(2), f:number(3), f:number(4) })
    for index = 5, 15 do
      assert.is_nil(f:number(index))
    end
    assert.same({ 7, 7, 255, -1.5 }, { f:digits(4), f:digits(4, 3), f:hex(5, 2), f:fixed(1, 2) })
    assert.same({}, { f:digits(2), f:digits(4, 2), f:digits(5), f:hex(7), f:hex(13),
      f:fixed(1, 1) })
  end)

  it("joins fields, and leaves the rest of a long text in the last", function()
    local f = gw.fields("a,b,c,", ",")
    assert.same({ "b,c", "c," }, { f:join(2, 3), f:join(3), f:join(4), f:join(5), f:join(3, 2) })
    f = gw.fields(("1,"):rep(1025), ",")
    assert.same({ 1024, "1,1," }, { f.count, f:text(-1) })
  end)

  it("reads nothing outside its text, whatever a script does to it", function()
    local f = gw.fields("1,2", ",")
    f.starts = ("\127"):rep(4) .. ("\255"):rep(4) .. "\0\0\0\0"
    assert.same({}, { f:number(1), f:number(2), f:number(0 / 0), f:number(2 ^ 40) })
    assert.same({}, { lib.number("12", 0, 1), lib.number("12", 1, 3), lib.digits("12", 2, 1) })
    check.raises("one byte", gw.fields, "a", ", ")
  end)
end)

describe("gw.lib", function()
  it("gives the nearest number to a coordinate", function()
    assert.equal(13.377, lib.degrees(1322.62))
    for i = 0, 180000, 7 do
      local text = ("%d%05.2f"):format(math.floor(i / 1000), i % 1000 * 0.06)
      assert.equal(i / 1000, lib.degrees(tonumber(text)))
    end
  end)

  it("reads degrees and minutes, and needs a hemisphere", function()
    assert.same({ 22.5, -22.5, -1, 1 }, { lib.degrees(2230), lib.latitude(22.5, "S"),
      lib.longitude(-1, "W"), lib.longitude(1, "E") })
    assert.same({}, { lib.degrees(2261), lib.degrees(-1), lib.latitude(1, "E"),
      lib.longitude(1, "") })
  end)

  it("reads a date in either order", function()
    assert.same({ 1731666645, 1731666645, 1731666645, 315964800 },
      { lib.timestamp("dmy", 151124, 103045), lib.timestamp("ymd", 241115, 103045),
        lib.timestamp("ymd", 20241115, 103045), lib.timestamp("dmy", 60180, 0) })
    assert.same({}, { lib.timestamp("dmy", 0, 0), lib.timestamp("ymd", 241115, 240000),
      lib.timestamp("ymd", 241115, nil) })
  end)
end)

describe("a rule's stop_any", function()
  local function load(rule)
    local path = os.tmpname()
    local file = assert(io.open(path, "w"))
    file:write(([[local p = require("moongate").protocol { frame = { %s } }
      function p.on.frame(conn, text) conn:publish("line", text) return "ok" end
      return p]]):format(rule))
    file:close()
    finally(function() os.remove(path) end)
    return test.load(path)
  end

  it("ends a frame at any of its bytes, and sends the first", function()
    local gateway = load 'stop_any = ";*"'
    local outcome = gateway:every_cut("a;bc*d;")
    assert.same({ "ok;ok;ok;", "bc" }, { outcome.written, outcome.events[2].data })
    check.raises("stop marker", gateway.frame, gateway, "a*b")
  end)

  it("goes with no other end", function()
    check.raises("stop_any", load, 'stop_any = ";*", size = 4')
  end)
end)
