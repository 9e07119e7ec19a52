"""Lets a test decide when a waiting handler goes on. For a gateway with one worker."""
from harness.device import PING

OPEN = 0x0F00

# Goes before a test's script. `gate(name)` logs "at the gate", and waits for `open_gate`.
GATE = """
local opened = {}
p.on[0x0F00] = function(_, name) opened[name] = true end
local function gate(name)
  name = name or "gate"
  if not opened[name] then gw.log("at the gate", { name = name }) end
  while not opened[name] do gw.sleep(0.005) end
end
"""


def open_gate(gateway, name="gate"):
    device = gateway.connect()
    device.call(OPEN, name)
    device.close()


def assert_nothing_came(device):
    """A ping overtakes waiting handlers, and its answer follows all that was written before."""
    assert device.call(PING, "anything before this?") == "anything before this?"
