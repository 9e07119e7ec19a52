---@meta moongate.core
-- The module that core/vm/bindings.c defines.

---@alias moongate.LogLevel "debug"|"info"|"warn"|"error"

---@class moongate.core
---@field vm lightuserdata
---@field null lightuserdata
---@field builder fun(array: table, map: table, leaf: fun(index: integer): any): fun(): any
---@field declarations fun(): string The headers written for the FFI.
---@field enforce fun() Raises if script code must stop.
---@field instrument fun(source: string): string
---@field is_utf8 fun(text: string): boolean
---@field json_from_msgpack fun(msgpack: string): string?, string?
---@field json_to_msgpack fun(json: string): string?, string?
---@field log fun(level: moongate.LogLevel, message: string, triples: string[], key: string?)
---@field log_enabled fun(level: moongate.LogLevel): boolean
---@field nearest fun(typed: string, names: string[]): string?
---@field pcall fun(fn: function, ...): boolean, any The JIT cannot inline `fn` through this one.
---@field required_names fun(source: string): string[]
local core = {}

return core
