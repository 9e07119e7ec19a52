-- The Modbus that is the same over RTU and TCP: the register map, and the commands.
--
--   settings = { units = { [1] = { voltage = { address = 0, type = "u16", scale = 0.1 } } } }
local gw = require "moongate"
local polling = require "common.polling"

local within = gw.lib.is_integer

local READ = { coil = 1, discrete = 2, holding = 3, input = 4 }
local WRITE_COIL, WRITE_REGISTER, WRITE_REGISTERS = 5, 6, 16
local READ_LIMIT, WRITE_LIMIT = 125, 123
local WORDS = { u16 = 1, i16 = 1, u32 = 2, i32 = 2, f32 = 2, u64 = 4, i64 = 4, f64 = 4 }
--- Meters' manuals name all four orders by their letters.
local ORDERS = { be = "be", le = "le", abcd = "be", dcba = "le", cdab = "cdab", badc = "badc" }
local KEYS = { address = true, table = true, type = true, order = true, scale = true }

---@class modbus.Point
---@field name string?
---@field code integer The function that reads it.
---@field address integer
---@field count integer
---@field type string
---@field order moongate.ByteOrder?
---@field scale number?

---@alias modbus.Block { code: integer, address: integer, count: integer, points: modbus.Point[]? }
---@alias modbus.Reply { code: integer, data: moongate.Reader }

--- The part of Modbus that differs between RTU and TCP.
---@class modbus.Link
---@field first_unit integer
---@field last_unit integer
---@field decode moongate.Decoder
---@field request fun(conn: moongate.Connection, unit: integer, code: integer, data: string): any

local modbus = { FAILED = 0x80 } -- An exception has this bit set in its function code.

---@param given table
---@param need polling.Need
---@return modbus.Point
local function new_point(given, need)
  local code = need(READ[given.table or "holding"], "table is holding, input, coil or discrete")
  local words = need(WORDS[given.type or "u16"], "type is u16, i16, u32, i32, f32, u64, i64 or f64")
  need(within(given.address, 0, 0x10000 - words), "address is 0 to 65535")
  local order = need(ORDERS[tostring(given.order or "be"):lower()],
    "order is be, le, abcd, dcba, cdab or badc")
  need(type(given.scale or 1) == "number", "scale is a number")
  need(code > READ.discrete or not (given.type or given.scale), "a bit has no type or scale")
  return { code = code, address = given.address, count = words, type = given.type or "u16",
    order = order, scale = given.scale }
end

--- Neighbours share a request. A gap is never read, since many meters refuse unmapped addresses.
---@param points modbus.Point[]
---@return polling.Block[]
local function into_blocks(points)
  table.sort(points, function(a, b)
    return a.code * 0x10000 + a.address < b.code * 0x10000 + b.address
  end)
  local blocks, block = {}, nil
  for _, point in ipairs(points) do
    if not block or block.code ~= point.code or point.address > block.address + block.count
      or point.address + point.count - block.address > READ_LIMIT then
      block = { code = point.code, address = point.address, count = 0, points = {} }
      blocks[#blocks + 1] = block
    end
    block.count = math.max(block.count, point.address + point.count - block.address)
    table.insert(block.points, point)
  end
  return blocks
end

--- The reply's data. Raises `timeout`, or `exception` if the unit refuses.
---@param link modbus.Link
---@param conn moongate.Connection
---@param unit integer
---@param code integer
---@param data string
---@return moongate.Reader
local function ask(link, conn, unit, code, data)
  local reply = link.request(conn, unit, code, data) ---@type modbus.Reply
  if reply.code == code + modbus.FAILED then
    gw.fail("exception", ("Modbus exception %d"):format(reply.data:u8()))
  elseif reply.code ~= code then
    gw.fail("bad_body", "the reply is to another function")
  end
  return reply.data
end

--- The bytes of a block's registers or bits.
---@param link modbus.Link
---@param conn moongate.Connection
---@param unit integer
---@param block modbus.Block
---@return string
local function read(link, conn, unit, block)
  local r = ask(link, conn, unit, block.code, gw.pack(">I2 I2", block.address, block.count))
  local size = block.code <= READ.discrete and math.ceil(block.count / 8) or block.count * 2
  if r:u8() ~= size or r:left() ~= size then
    gw.fail("bad_body", "the reply has another size than was asked for")
  end
  return r:rest()
end

---@param bytes string
---@param index integer Of the register or bit in `bytes`, from 0.
---@param point { code: integer, type: string, order: moongate.ByteOrder?, scale: number? }
---@return moongate.Integer|number|boolean
local function value_at(bytes, index, point)
  if point.code <= READ.discrete then
    return bit.band(bytes:byte(math.floor(index / 8) + 1), 2 ^ (index % 8)) ~= 0
  end
  local r = gw.reader(bytes):skip(index * 2)
  local kind, size = point.type:sub(1, 1), WORDS[point.type] * 2
  local value = kind == "f" and r[point.type](r, point.order)
    or kind == "i" and r:int(size, point.order) or r:uint(size, point.order)
  -- 2301 / 10 is 230.1, where 2301 * 0.1 is 230.10000000000002.
  return point.scale and tonumber(value) / (1 / point.scale) or value
end

--- The function that reads a command's table.
---@param args table
---@return integer
local function read_code(args)
  gw.lib.check_range(args, "address", 0, 0xffff)
  return READ[args.table or "holding"] or gw.fail("bad_arguments", "there is no such table")
end

--- { address = 0, count = 2, table = "input" }
---@param link modbus.Link
---@param conn moongate.Connection
---@param unit integer
---@param args table
---@return table
local function read_command(link, conn, unit, args)
  local code, count, values = read_code(args), args.count or 1, {}
  if not within(count, 1, READ_LIMIT) then
    gw.fail("bad_arguments", "the count is 1 to 125")
  end
  local bytes = read(link, conn, unit, { code = code, address = args.address, count = count })
  for i = 1, count do
    values[i] = value_at(bytes, i - 1, { code = code, type = "u16" })
  end
  return { values = values }
end

--- { address = 0, value = 7 }, { address = 0, values = { 1, 2 } }, or a coil's true or false
---@param link modbus.Link
---@param conn moongate.Connection
---@param unit integer
---@param args table
---@return table
local function write_command(link, conn, unit, args)
  local code, values, data = read_code(args), args.values or { args.value }, ""
  if code == READ.coil and type(args.value) == "boolean" then
    values = { args.value and 0xff00 or 0 }
  elseif code ~= READ.holding or not within(#values, 1, WRITE_LIMIT) then
    gw.fail("bad_arguments", "give a coil true or false, or holding registers 1 to 123 values")
  end
  for _, value in ipairs(values) do
    if not within(value, -0x8000, 0xffff) then
      gw.fail("bad_arguments", "a register holds -32768 to 65535")
    end
    data = data .. gw.pack(">I2", value % 0x10000)
  end
  local address, many = gw.pack(">I2", args.address), args.values and code == READ.holding
  local request = address .. (many and gw.pack(">I2 s1", #values, data) or data)
  code = many and WRITE_REGISTERS or code == READ.coil and WRITE_COIL or WRITE_REGISTER
  if ask(link, conn, unit, code, request):rest() ~= request:sub(1, 4) then
    gw.fail("bad_body", "the reply confirms another write")
  end
  return { ok = true }
end

--- Makes a protocol poll the units in the settings, and gives it the commands `read` and `write`.
---@param bridge moongate.Protocol
---@param link modbus.Link
function modbus.serve(bridge, link)
  ---@type polling.Driver
  local driver = {
    is_address = function(unit) return within(unit, link.first_unit, link.last_unit) end,
    address_rule = ("%d to %d"):format(link.first_unit, link.last_unit),
    keys = KEYS,
    new_point = new_point,
    into_blocks = into_blocks,
    read = function(conn, unit, block, values)
      local bytes = read(link, conn, unit, block)
      for _, point in ipairs(block.points) do
        values[point.name] = value_at(bytes, point.address - block.address, point)
      end
    end,
  }
  polling.serve(bridge, driver, link.decode)

  bridge.arguments.read = { unit = "integer?", table = "string?", address = "integer",
    count = "integer?" }
  function bridge.commands.read(conn, args, device)
    return read_command(link, conn, polling.target(driver, args, device), args)
  end

  bridge.arguments.write = { unit = "integer?", table = "string?", address = "integer",
    value = "integer|boolean?", values = "array?" }
  function bridge.commands.write(conn, args, device)
    return write_command(link, conn, polling.target(driver, args, device), args)
  end
end

return modbus
