-- The handlers of gateway.lua on Tarantool: a fiber for each connection, bodies decoded in place,
-- a read's answers in one write, and no buffer while idle. Prints the port that it got.
local buffer, ffi, fiber = require "buffer", require "ffi", require "fiber"
local errno, msgpack, socket = require "errno", require "msgpack", require "socket"

local HEADER, HEAD, RESPONSE, READ_SIZE, IDLE_TIMEOUT = 10, 14, 0x02, 4096, 960
local bytes_at, word_at = ffi.typeof("uint8_t *"), ffi.typeof("uint32_t *")

local on = {}

on[0x0110] = function(report)
  local sum, samples = report.hum + report.bat, report.samples
  for i = 1, #samples do
    sum = sum + samples[i]
  end
  return { ok = true, sum = sum }
end

on[0x0111] = function(body)
  return body ~= nil
end

on[0x0112] = function(body)
  return body
end

on[0x0113] = function(ms)
  if ms > 0 then
    fiber.sleep(ms / 1000)
  end
  return ms
end

-- Returns how many bytes the next frame lacks.
local function answer_frames(input, output)
  while input:size() >= HEADER do
    local frame = ffi.cast(bytes_at, input.rpos)
    local size = HEADER + bit.bswap(ffi.cast(word_at, frame + 6)[0])
    if input:size() < size then
      return size - input:size()
    end
    local value = on[frame[4] * 256 + frame[5]]((msgpack.decode(input.rpos + HEAD, size - HEAD)))
    ffi.copy(output:alloc(HEAD), frame, HEAD)
    local body_size = msgpack.encode(value, output)
    local head = output.wpos - body_size - HEAD
    head[3] = RESPONSE
    ffi.cast(word_at, head + 6)[0] = bit.bswap(body_size + HEAD - HEADER)
    input.rpos = input.rpos + size
  end
  return 0
end

local function flush(link, output)
  while output:size() > 0 do
    local written = link:syswrite(output.rpos, output:size())
    if written then
      output.rpos = output.rpos + written
    elseif link:errno() ~= errno.EAGAIN or not link:writable(IDLE_TIMEOUT) then
      return false
    end
  end
  output:recycle()
  return true
end

local function serve(link)
  local input, output, lacking = buffer.ibuf(READ_SIZE), buffer.ibuf(READ_SIZE), 0
  link:setsockopt("tcp", "TCP_NODELAY", true)
  while link:readable(IDLE_TIMEOUT) do
    local size = link:sysread(input:reserve(math.max(lacking, READ_SIZE)), input:unused())
    if not size or size == 0 then
      break
    end
    input.wpos = input.wpos + size
    lacking = answer_frames(input, output)
    if input:size() == 0 then
      input:recycle()
    end
    if not flush(link, output) then
      break
    end
  end
  input:recycle()
  output:recycle()
end

local listener = assert(socket.tcp_server("127.0.0.1", 0, {
  handler = serve,
  prepare = function()
    return 4096 -- the backlog
  end,
}))
print(listener:name().port)
io.stdout:flush()
