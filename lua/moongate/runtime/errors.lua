-- Error objects, and where in a script an error belongs.
local core = require "moongate.core"
local values = require "moongate.api.values"

local errors = {
  --- This is all that a device learns of a fault in a script.
  ---@type any
  INTERNAL = { code = "internal", message = "internal error" },
}

---@class moongate.Error
---@field code string
---@field message string
---@field detail string? For the script and the log: a device is told only the two above.
---@field sent boolean? From `gw.command`: whether anything was written to the device.

---@param err moongate.Error
local function describe(err)
  local text = err.detail or err.message
  return text == err.code and err.code or err.code .. ": " .. text
end

local Failure = { __tostring = describe, __concat = values.concat }
local Refusal = { __tostring = describe, __concat = values.concat }

--- A failure is something that went wrong around a script, such as a timeout.
---@param code string
---@param message string
---@param detail string?
---@return moongate.Error
function errors.failure(code, message, detail)
  return setmetatable({ code = code, message = message, detail = detail }, Failure)
end

---@return moongate.Error
function errors.closed()
  return errors.failure("closed", "the connection is closed")
end

--- Raises a complaint about the options of `gw.protocol`, unless the condition holds.
---@param condition any
---@param complaint string
function errors.demand_option(condition, complaint)
  if not condition then
    error("gw.protocol: " .. complaint, 0)
  end
end

--- The result of a decoder in C, or its fault raised as `bad_body`.
---@param result string?
---@param fault string?
---@return string
function errors.or_bad_body(result, fault)
  return result or error(errors.failure("bad_body", fault --[[@as string]]))
end

--- A refusal is an answer that a script or the gateway chose to give.
---@param code string
---@param message string
---@return moongate.Error
function errors.refusal(code, message)
  return setmetatable({ code = code, message = message }, Refusal)
end

---@param err any
---@return "failure"|"refusal"|nil
function errors.kind(err)
  local meta = getmetatable(err)
  return meta == Failure and "failure" or meta == Refusal and "refusal" or nil
end

--- The code of an error object, or "internal" for any other error and for a code that is no text.
--- A device chooses the code of its own error, and a script may change one.
---@param err any
---@return string
function errors.code(err)
  local code = errors.kind(err) and rawget(err, "code")
  return type(code) == "string" and code ~= "" and code or "internal"
end

---@type table<moongate.Error, true>
local remote = setmetatable({}, { __mode = "k" })

--- Marks an error as a device's or another script's, whose code is not the gateway's own verdict.
---@param err moongate.Error
---@return moongate.Error
function errors.remote(err)
  remote[err] = true
  return err
end

---@param err any
---@return boolean
function errors.is_remote(err)
  return remote[err] or false
end

---@param typed any
---@param names string[]
---@return string # A suggestion to append to a message, or nothing.
function errors.hint(typed, names)
  local nearest = core.nearest(tostring(typed), names)
  return nearest and (' (did you mean "%s"?)'):format(nearest) or ""
end

--- LuaJIT cuts a long path to its last bytes in messages, and this maps it back. The keys are
--- patterns without repetition, since a message may hold a device's text of any length.
---@type table<string, string>
local full_paths = {}

--- The scripts' files, as LuaJIT names them in messages.
---@type table<string, true>
local script_files = {}

---@param path string
function errors.note_path(path)
  local short = debug.getinfo(assert(load("", "@" .. path)), "S").short_src
  script_files[short] = true
  if short ~= path then
    full_paths[short:gsub("%p", "%%%0") .. ":"] = path:gsub("%%", "%%%%") .. ":"
  end
end

--- Any error as text, with whole paths.
---@param err any
---@return string
function errors.text(err)
  local ok, text = pcall(tostring, err)
  if not ok or type(text) ~= "string" then
    return "an error that has no text"
  end
  for short, full in pairs(full_paths) do
    text = text:gsub(short, full)
  end
  return text
end

---@param frame debuginfo
---@return boolean
local function in_script(frame)
  return frame.currentline > 0 and not frame.source:find("^=moongate/")
end

--- The script file and line that an error's text begins with, if it does.
---@param err any
---@return string? file
---@return string? line
local function named_place(err)
  if type(err) == "string" then
    local file, line = err:match("^([^\n]-):(%d+): ")
    return script_files[file] and file, line
  end
end

--- "FILE:LINE" of the innermost script code on a coroutine's stack, or on the running one's. The
--- place that `err` names comes first: a coroutine that dies of an operation such as indexing nil
--- no longer knows its line, and an error may have been caught and raised again.
---@param thread thread?
---@param err any
---@return string?
function errors.place(thread, err)
  local file, line = named_place(err)
  if file then
    return errors.text(file .. ":" .. line)
  end
  for level = 0, 200 do
    local frame = thread and debug.getinfo(thread, level, "Sl")
      or not thread and debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif in_script(frame) then
      return errors.text(frame.short_src .. ":" .. frame.currentline)
    end
  end
end

--- "FILE:LINE" where a script's function starts.
---@param fn any
---@return string?
function errors.origin(fn)
  local info = type(fn) == "function" and debug.getinfo(fn, "S")
  return info and info.linedefined > 0 and errors.text(info.short_src .. ":" .. info.linedefined)
    or nil
end

--- The error's text, starting with `place` unless it names a place itself.
---@param err any
---@param place string?
---@return string
function errors.located(err, place)
  local text = errors.text(err):gsub("^moongate/[%w_./]+:%d+: ", "")
  local has_place = not errors.kind(err) and text:find("^[^\n]-:%d+: ") -- or else HOST:PORT counts
  return place and not has_place and place .. ": " .. text or text
end

--- A coroutine's stack without the runtime's own frames.
---@param thread thread
---@param err any What ended it, which has the line that its innermost frame may lack.
---@return string
function errors.traceback(thread, err)
  local file, line = named_place(err)
  local text = debug.traceback(thread):gsub("^([^\n]*\n\t)([^\n]-): in ", function(head, where)
    return where == file and ("%s%s:%s: in "):format(head, file, line)
  end)
  return errors.text((text:gsub("\n\tmoongate/[^\n]*", ""):gsub("\t", "  ")))
end

return errors
