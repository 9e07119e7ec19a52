local sandbox = require "moongate.runtime.sandbox"

local function compile(source)
  return assert(sandbox.compile(source, "=t", (sandbox.environment())))
end

-- Each gives "<DIGITS>" for the number `n`.
local WAYS = {
  '"<" .. n .. ">"',
  '"<" .. body.id .. ">"',
  '"<" .. body["id"] + 0 .. ">"',
  '"<" .. select(1, n, 2) .. ">"',
  '"<" .. (nil or n .. "") .. ">"',
  '"<" .. tostring(n) .. ">"',
  'load("return \'<\' .. ... .. \'>\'")(n)',
  '("<%s>"):format(n)',
  'string.format("%.0s%.0s%.0s%c%s>", 1, 2, 3, 60, n)',
  '("%% %d <%s>"):format(n, n):match("<.*")',
  '("%q"):format(n):gsub(\'"(.*)"\', "<%1>")',
  '("<x>"):gsub("x", n)',
  '("<id>"):gsub("id", body)',
  '("<x>"):gsub("x", function() return n end)',
  '"<" .. string.sub(n, 1, string.len(n)) .. ">"',
  '"<" .. string.match(n, ".*") .. ">"',
  '"<" .. tostring(n):match(n) .. ">"',
  '"<" .. tostring(n):sub(tostring(n):find(n, 1, true)) .. ">"',
}

local NUMBERS = {
  ["356840123456789"] = 356840123456789,
  ["100000000000000"] = 1e14,
  ["99999999999999"] = 1e14 - 1,
  ["9007199254740991"] = 2 ^ 53 - 1,
}
local WIDE = { ["18446744073709551615"] = 18446744073709551615ULL }

-- The loop runs for long enough to be compiled.
local function assert_keeps(way, numbers, prelude)
  local run = compile((prelude or "") .. [[
    local n, expected = ...
    local body = { id = n }
    for _ = 1, 200 do
      local text = ]] .. way .. [[

      if text ~= expected then return text end
    end
    return expected]])
  for text, number in pairs(numbers) do
    assert.equal("<" .. text .. ">", run(number, "<" .. text .. ">"))
  end
end

describe("a whole number keeps every digit in", function()
  for _, way in ipairs(WAYS) do
    it(way, function()
      assert_keeps(way, NUMBERS)
      assert_keeps(way, WIDE)
      assert_keeps(way, NUMBERS, "local __fuel ") -- This script is instrumented by call.
    end)
  end

  it("table.concat", function()
    assert_keeps('table.concat({ "<", n, ">" })', NUMBERS)
    assert_keeps('table.concat({ 1, "<", n, ">", {} }, "", 2, 4)', NUMBERS)
  end)

  it("a negative number", function()
    assert_keeps(WAYS[1], { ["-356840123456789"] = -356840123456789, ["-5"] = -5LL })
  end)
end)

describe("as in plain Lua", function()
  for _, source in ipairs {
    "return 0.1 + 0.2 .. '', 1e300 .. '', 1 / 0 .. '', ('%s'):format(1 / 3)",
    "return ('%x %015d %.1f s'):format(2 ^ 50, 2 ^ 47, 2 ^ 50), ('%x s'):format(-1ULL)",
    "return ('abc'):find('(b)(c)')",
    "return ('abc'):find('x', 1, true)",
    "return ('abc'):gsub('%w', { a = 1, b = false }, 2)",
    "return ('a=b'):gsub('(%w)=(%w)', function(key, value) return value .. key, 1 end)",
    "return table.concat({ '1e+1', 2 }, ',')",
  } do
    it(source, function()
      assert.same({ assert(load(source))() }, { compile(source)() })
    end)
  end
end)

it("names the string function that got a bad argument", function()
  for name in ("find format gmatch gsub len lower match reverse sub upper"):gmatch("%a+") do
    local _, err = pcall(compile("string." .. name .. "(nil, 1)"))
    assert.matches("bad argument #1 to '" .. name .. "'", err, 1, true)
  end
end)
