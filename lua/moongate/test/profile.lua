-- `moongate replay --profile`: plays a capture again and again, and tells where the script's time
-- went and what the compiler left out.
local playback = require "moongate.test.playback"
local sandbox = require "moongate.runtime.sandbox"
local shipped = require "moongate.runtime.shipped"
local show = require "moongate.test.show"
local testbed = require "moongate.testbed"
local values = require "moongate.api.values"

--- The profile ends at this many seconds of CPU time.
local SECONDS = 2

local LINE_LIMIT, SOURCE_WIDTH, FEW_SAMPLES = 15, 60, 100

local ACTIVITIES = { N = "compiled", I = "interpreted", C = "library", G = "garbage" }

local ADVICE = {
  closure = "This line makes a function each time it runs, so the code around it is interpreted.\n"
    .. "Define the function once, at the top of the file, and pass it what it needs.",
  captured = "A function that was made here uses this block's locals, so this is interpreted.\n"
    .. "Define that function at the top of the file, and pass those locals as arguments.",
  varargs = "This use of ... is interpreted.\nName the arguments, or pass a table.",
  size = "The path through this line is too long to compile.\n"
    .. "Put work that repeats into a loop, and turn deep recursion into one.",
  other = "The compiler cannot handle this line (%s).\n"
    .. "If the line runs for each frame, try another way to write it.",
  library = "Compiled code stops to call %s, and starts again after it.\n",
}

local FOR_PATTERNS = "If the line is slow, use sub, byte, a plain find, or gw.lib's text helpers."

local FOR_LIBRARY = {
  ["string.find"] = FOR_PATTERNS, ["string.match"] = FOR_PATTERNS, ["string.gsub"] = FOR_PATTERNS,
  ["string.gmatch"] = FOR_PATTERNS, ["string.gmatch_aux"] = FOR_PATTERNS,
  ["os.date"] = "If the line is slow, keep the text until the second changes.",
  unpack = "If you know how many items there are, write them out: list[1], list[2].",
}

local profile = {}

---@param line moongate.test.ProfiledLine
---@return integer total
---@return string activity The one with the most samples.
local function sum_up(line)
  local total, most, activity = 0, 0, ""
  for letter, count in pairs(line.samples) do
    total = total + count
    if count > most then
      most, activity = count, ACTIVITIES[letter]
    end
  end
  -- LuaJIT counts most of its own library as the interpreter.
  return total, line.obstacle == "library" and activity == "interpreted" and "library" or activity
end

--- The line's place, and the start of its text.
---@param line moongate.test.ProfiledLine
---@return string
local function quote(line)
  local name = shipped.name_of(line.file)
  local source = name and shipped.find(name)
  local text = values.line_of(source and source.text or sandbox.read(line.file) or "", line.line)
  text = text:gsub("%s+", " "):match("^ ?(.-) ?$"):sub(1, SOURCE_WIDTH)
  return ("%s:%d  %s"):format(show.text(line.file), line.line, show.text(text))
end

---@param lines moongate.test.ProfiledLine[]
local function print_times(lines)
  local all = 0
  for _, line in ipairs(lines) do
    all = all + sum_up(line)
  end
  if all < FEW_SAMPLES then
    print(("Only %d samples fell in the script, so its shares are rough."):format(all))
  end
  print("Share  Mostly       Line")
  for i = 1, math.min(#lines, LINE_LIMIT) do
    local total, activity = sum_up(lines[i])
    if total > all / 200 then
      print(("%4.0f%%  %-11s  %s"):format(100 * total / all, activity, quote(lines[i])))
    end
  end
end

---@param lines moongate.test.ProfiledLine[]
local function print_obstacles(lines)
  local count = 0
  for _, line in ipairs(lines) do
    if line.obstacle then
      local advice = ADVICE[line.obstacle]:format(((line.detail or ""):gsub("_aux$", "")))
      if line.obstacle == "library" then
        advice = advice .. (FOR_LIBRARY[line.detail] or "That matters only if the line is slow.")
      end
      count = count + 1
      print(("%s\n%s\n  %s"):format(count == 1 and "\nNot compiled:\n" or "", quote(line),
        (advice:gsub("\n", "\n  "))))
    end
  end
  if count == 0 then
    print("\nNothing in the script kept it from being compiled.")
  end
end

---@param it moongate.test.Playback
---@param steps moongate.test.Step[]
function profile.run(it, steps)
  playback.play(it, steps)
  if it.output.frames == 0 then
    error("the script found no frame; replay without --profile to see why", 0)
  end
  testbed.sample_often()
  it.world:ask("start_profile")
  local stop = os.clock() + SECONDS
  repeat
    playback.play(it, steps)
    it.world.faults, it.world.events, it.world.logs = {}, {}, {}
  until os.clock() >= stop
  local lines = it.world:ask("stop_profile")
  table.sort(lines, function(a, b)
    local first, second = sum_up(a), sum_up(b)
    return first > second or first == second and a.line < b.line
  end)
  print_times(lines)
  print_obstacles(lines)
  if it.output.has_failed then
    print("\nThe script raised an error; replay without --profile to see it.")
  end
end

return profile
