-- `wait_for_store`. tests/e2e/protocols/test_mqtt_outages.py has it with a real store.
local test = require "moongate.test"

local LOGIN, PUBLISH, EMIT, SAVE, HASTY = 0x100, 0x101, 0x102, 0x103, 0x104

local SCRIPT = [[
  local gw = require "moongate"
  local p = gw.protocol { wait_for_store = gw.settings.waits }
  p.on[0x100] = function(conn, id) conn:login(id) end
  p.on[0x101] = function(conn, n) conn:publish("n", n) conn:publish("n", -n) end
  p.on[0x102] = function(conn, n) conn:emit("n", n) end
  p.on[0x103] = function(conn, n) conn:save({ last = n }, { events = { { "n", n } } }) end
  p.on[0x104] = function(conn, n) conn:publish("n", n, { timeout = 5 }) end
  function p.commands.note(conn) conn:publish("n", 0) end
  return p
]]

describe("wait_for_store", function()
  local gateway, device

  local function start(waits, state)
    local path = os.tmpname()
    local file = assert(io.open(path, "w"))
    file:write(SCRIPT)
    file:close()
    gateway = test.load(path, { settings = { waits = waits } })
    os.remove(path)
    device = gateway:connect()
    device:request(LOGIN, "d")
    gateway:set_store(state)
  end

  local function after_outage()
    gateway:advance(200)
    gateway:set_store("working")
    gateway:advance(2)
    return gateway:events("n")
  end

  for _, state in ipairs { "failing", "stalled" } do
    it("keeps every event, in order, while the store is " .. state, function()
      start(true, state)
      device:notify(PUBLISH, 1)
      device:notify(EMIT, 2)
      device:notify(SAVE, 3)
      assert.same({ 1, -1, 2, 3 }, after_outage())
    end)
  end

  for name, frame_type in pairs { emit = EMIT, save = SAVE } do
    it("lets " .. name .. " wait too, beside another device's events", function()
      start(true, "failing")
      device:notify(frame_type, 1)
      local other = gateway:connect()
      other:request(LOGIN, "other")
      other:notify(frame_type, 2)
      local numbers = after_outage()
      table.sort(numbers)
      assert.same({ 1, 2 }, numbers)
    end)
  end

  it("still fails a request, a command and a call with a timeout", function()
    start(true, "failing")
    assert.equal("busy", select(2, device:request(PUBLISH, 1)).code)
    assert.equal("busy", gateway:command("d", "note").error.code)
    device:notify(HASTY, 2)
    assert.same({}, after_outage())
  end)

  it("is off by default", function()
    start(nil, "failing")
    device:notify(PUBLISH, 1)
    assert.same({}, after_outage())
  end)

  it("refuses the device's next login until its events are stored", function()
    start(true, "failing")
    device:notify(PUBLISH, 1)
    gateway:advance(100)
    assert.equal("not_stored", select(2, gateway:connect():request(LOGIN, "d")).code)
    after_outage()
    gateway:advance(3)
    assert.is_nil((select(2, gateway:connect():request(LOGIN, "d"))))
  end)
end)
