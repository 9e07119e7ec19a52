local gw = require "moongate.api.gw"
local raises = require("spec.support.check").raises
local scheduler = require "moongate.runtime.scheduler"

local hex, unhex = gw.hex.encode, gw.hex.decode

describe("hex and base64", function()
  it("encode as RFC 4648 does", function()
    assert.equal("00ff7e", hex("\0\xff\x7e"))
    for bytes, text in pairs { [""] = "", f = "Zg==", fo = "Zm8=", foobar = "Zm9vYmFy" } do
      assert.equal(text, gw.base64.encode(bytes))
    end
  end)

  it("decode what they encode", function()
    for size = 0, 100 do
      local bytes = gw.digest("sha512", tostring(size)):rep(2):sub(1, size)
      assert.equal(bytes, unhex(hex(gw.bin(bytes))))
      assert.equal(bytes, gw.base64.decode(gw.base64.encode(bytes)))
    end
    assert.equal(("61"):rep(70000), hex(("a"):rep(70000)))
  end)

  it("take text as people paste it", function()
    assert.equal("\x7e\xab\1", unhex(" 7E aB\r\n01"))
    assert.equal("\xfb\xff", gw.base64.decode("-_\n8"))
  end)

  it("say where text is bad", function()
    raises("bad_body: not hex: there is no pair of digits at offset 2", unhex, "7e1")
    raises("offset 0", unhex, "7 e")
    raises("bad_body: not base64: byte 0x5a at offset 4", gw.base64.decode, "Zg==Zg==")
    raises("cut short", gw.base64.decode, "Zm9vY")
  end)
end)

describe("character sets", function()
  it("convert both ways", function()
    assert.equal("d4c1423838", hex(gw.gbk.encode("粤B88")))
    assert.equal(("粤"):rep(5000), gw.gbk.decode(("\xd4\xc1"):rep(5000)))
    assert.equal("\0a\x04\x16", gw.charset("UTF-16BE").encode("aЖ"))
  end)

  it("never lose a device's text to a bad byte", function()
    assert.equal("a\u{fffd}粤\u{fffd}", gw.gbk.decode("a\xff\xd4\xc1\xd4"))
    local beyond_unicode = "a\xf4\x90\x80\x80é"
    assert.equal("a" .. ("\u{fffd}"):rep(4) .. "é", gw.charset("UTF-8").decode(beyond_unicode))
  end)

  it("refuse what they cannot write", function()
    raises("bad_body: the character at offset 1 is not UTF-8, or not in GBK", gw.gbk.encode, "a🙂")
    raises("cannot convert KLINGON", gw.charset, "KLINGON")
  end)
end)

describe("gw.crc", function()
  it("goes by name or by parameters", function()
    assert.equal(0x4b37, gw.crc("crc16/modbus", "123456789"))
    assert.equal(0xcbf43926, gw.crc(
      { width = 32, poly = 0x04c11db7, init = 0xffffffff, refin = true, xorout = 0xffffffff },
      "123456789"))
    assert.same({ 0x31, 0xdd }, { gw.crc("xor8", "123456789"), gw.crc("sum8", "123456789") })
  end)

  it("names what is wrong", function()
    raises("did you mean", gw.crc, "crc16/modbuss", "")
    raises('unknown key "pol"', gw.crc, { width = 8, poly = 7, pol = 7 }, "")
    raises("refin must be true or false", gw.crc, { width = 8, poly = 7, refin = 0 }, "")
    raises("a name, or a table", gw.crc, nil, "")
  end)
end)

describe("digests", function()
  it("match their published values", function()
    assert.equal("900150983cd24fb0d6963f7d28e17f72", hex(gw.digest("md5", "abc")))
    assert.equal("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
      hex(gw.hmac("sha256", "Jefe", "what do ya want for nothing?")))
    assert.equal("74e6f7298a9c2d168935f58c001bad88", hex(gw.hmac("md5", "", "")))
    raises('no such digest: "sha9"', gw.hmac, "sha9", "", "")
  end)

  it("keep nothing of the call before", function()
    for _ = 1, 2 do
      gw.hmac("md5", "key", "text")
      assert.equal("74e6f7298a9c2d168935f58c001bad88", hex(gw.hmac("md5", "", "")))
      raises('no such digest: "sha9"', gw.hmac, "sha9", "", "")
      raises('no such digest: "sha9"', gw.hmac, "sha9", "", "")
      raises('no such digest: ""', gw.digest, "", "")
      assert.equal(20, #gw.digest("sha1", ""))
      assert.equal("d41d8cd98f00b204e9800998ecf8427e", hex(gw.digest("md5", "")))
    end
  end)

  it("come with secrets to make and compare", function()
    local secret = gw.random_bytes(16)
    assert.equal(16, #secret)
    assert.is_true(gw.same_secret(secret, secret))
    assert.is_false(gw.same_secret(secret, gw.random_bytes(16)))
    assert.is_false(gw.same_secret(secret, gw.random_bytes(0)))
  end)
end)

describe("gw.aes", function()
  local key = unhex("2b7e151628aed2a6abf7158809cf4f3c")
  local iv = unhex("000102030405060708090a0b0c0d0e0f")

  it("matches NIST SP 800-38A", function()
    local block = unhex("6bc1bee22e409f96e93d7e117393172a")
    assert.equal("3ad77bb40d7a3660a89ecaf32466ef97",
      hex(gw.aes.encrypt({ mode = "ecb", key = key, padding = false }, block)))
    assert.equal("7649abac8119b246cee98e9b12e9197d",
      hex(gw.aes.encrypt({ mode = "cbc", key = key, iv = iv, padding = false }, block)))
  end)

  it("puts GCM's tag last, and verifies it", function()
    local gcm = { mode = "gcm", key = ("\0"):rep(16), iv = ("\0"):rep(12) }
    local sealed = gw.aes.encrypt(gcm, ("\0"):rep(16))
    assert.equal("0388dace60b6a392f328c2b971b2fe78ab6e47d42cec13bdf53a67b21257bddf", hex(sealed))
    raises("bad_body", gw.aes.decrypt, gcm, "short")
    gcm.tag_size = 12
    assert.equal(("\0"):rep(16), gw.aes.decrypt(gcm, sealed:sub(1, -5)))
    gcm.aad = "header"
    raises("bad_body: the key is wrong", gw.aes.decrypt, gcm, sealed:sub(1, -5))
  end)

  it("decrypts what it encrypts, in every mode and size", function()
    for _, mode in ipairs { "ecb", "cbc", "ctr", "cfb", "ofb", "gcm" } do
      for size = 0, 33 do
        local options = { mode = mode, key = (key .. key):sub(1, 16 + size % 3 * 8) }
        options.iv = mode ~= "ecb" and iv or nil
        local bytes = ("x"):rep(size)
        assert.equal(bytes, gw.aes.decrypt(options, gw.aes.encrypt(options, bytes)))
      end
    end
  end)

  it("refuses sizes that do not suit the mode", function()
    raises("the key has 3 bytes", gw.aes.encrypt, { mode = "ecb", key = "key" }, "")
    raises("the iv has 0 bytes, not 16", gw.aes.encrypt, { mode = "cbc", key = key }, "")
    raises("only GCM", gw.aes.encrypt, { mode = "ecb", key = key, aad = "a" }, "")
    raises("bad_body: 3 bytes are not whole", gw.aes.decrypt, { mode = "ecb", key = key }, "abc")
  end)
end)

describe("gw.time", function()
  it("applies the zone", function()
    assert.equal(1709164800, gw.time.unix("+08:00", 2024, 2, 29, 8, 0, 0))
    assert.same({ 2024, 2, 28, 20, 30, 0 }, { gw.time.date("-03:30", 1709164800) })
    raises('not "Asia/Shanghai"', gw.time.offset, "Asia/Shanghai")
    raises('not "8"', gw.time.offset, 8)
  end)

  it("takes digits as text", function()
    local digits = "^(....)(..)(..)(..)(..)(.*)$"
    assert.equal(1234567890, gw.time.unix("UTC", ("20090213233130"):match(digits)))
    assert.equal(1204358889.5, gw.time.unix("UTC", ("20080301080809.50"):match(digits)))
    assert.equal(1204243200, gw.time.unix("UTC", "2008", "02", "29", "00", "00", "00"))
    assert.same({ 2009, 2, 13, 23, 31, 30 }, { gw.time.date("UTC", "1234567890") })
    for at = 1, 6 do
      for _, text in ipairs { "", "0x1", "nan", "1.1.1" } do
        local date = { "2009", "02", "13", "23", "31", "30" }
        date[at] = text
        assert.is_nil(gw.time.unix("UTC", unpack(date)))
      end
    end
  end)

  it("agrees with the C library from 1900 to 2200", function()
    for seconds = -2208988800, 7258118400, 86400 * 11 + 3671 do
      assert(gw.time.unix("+05:45", gw.time.date("+05:45", seconds)) == seconds)
    end
  end)

  it("has no time for a date that does not exist", function()
    for _, date in ipairs {
      { 2000, 0, 0, 0, 0, 0 }, { 2100, 2, 29, 0, 0, 0 }, { 2024, 13, 1, 0, 0, 0 },
      { 2024, 4, 31, 0, 0, 0 }, { 2024, 1, 1, 24, 0, 0 }, { 2024, 1, 1, 0, 60, 0 },
    } do
      assert.is_nil(gw.time.unix("UTC", unpack(date)))
    end
  end)
end)

describe("digits as text", function()
  it("are numbers to gw.join_parts and a reader", function()
    local state = {}
    assert.is_nil(gw.join_parts(state, { key = "k", index = "02", count = "2", bytes = "b" }))
    assert.equal("ab", gw.join_parts(state, { key = "k", index = "1", count = 2, bytes = "a" }))
    assert.equal("cde", gw.reader("abcdef"):skip("02"):bytes("3"))
  end)
end)

describe("gw.join_parts", function()
  local real_now, now, state = scheduler.now, 0, nil

  local function add(key, index, count, bytes, limits)
    return gw.join_parts(state, { key = key, index = index, count = count, bytes = bytes }, limits)
  end

  before_each(function()
    state, scheduler.now = {}, function() return now end
  end)

  after_each(function()
    scheduler.now = real_now
  end)

  it("joins interleaved messages in any order, and keeps nothing", function()
    assert.is_nil(add("a", 3, 3, "c") or add("b", 1, 2, "x") or add("a", 1, 3, "a"))
    assert.is_nil(add("a", 3, 3, "c"))
    assert.same({ "xy", "abc" }, { add("b", 2, 2, "y"), add("a", 2, 3, "b") })
    assert.same({}, state)
  end)

  it("starts anew when a part contradicts the others", function()
    assert.is_nil(add(1, 1, 3, "old") or add(1, 2, 3, "old") or add(1, 1, 3, "a"))
    assert.is_nil(add(1, 3, 3, "c"))
    assert.equal("abc", add(1, 2, 3, "b"))
  end)

  it("forgets old parts", function()
    add(1, 1, 2, "a")
    add(2, 1, 2, "a", { max_age = 200 })
    now = now + 121000
    assert.is_nil(add(1, 2, 2, "b"))
    assert.equal("ab", add(2, 2, 2, "b"))
  end)

  it("keeps within its limits", function()
    for key = 1, 100 do
      add(key, 1, 2, "a")
    end
    assert.equal(8, #state.parts)
    add("large", 1, 3, ("a"):rep(900), { max_size = 1000 })
    assert.equal(1, #state.parts)
    raises("more than 1000 bytes", add, "large", 2, 3, ("a"):rep(900), { max_size = 1000 })
    raises("bad_body: there is no part 0 of 2", add, 1, 0, 2, "")
    assert.same({}, state)
  end)
end)
