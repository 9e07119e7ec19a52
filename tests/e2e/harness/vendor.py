"""For tests of vendor protocols."""


def script(options, body):
    """The `files` for a protocol `p` with those keys of gw.protocol and that Lua."""
    return {"main.lua": f'local gw = require "moongate"\nlocal p = gw.protocol {{ {options} }}\n'
                        f"{body}\nreturn p\n"}


def crc16(data, reflected_poly, value=0xffff):
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (reflected_poly if value & 1 else 0)
    return value
