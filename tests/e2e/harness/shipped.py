"""Runs one of the scripts in scripts/, and reads what it publishes."""
import os
from pathlib import Path

import pytest

from harness.binary import ROOT, wait_until


def vectors(name):
    """The frames of a file in $MOONGATE_VECTORS. Skips the test without it."""
    if "MOONGATE_VECTORS" not in os.environ:
        pytest.skip("needs MOONGATE_VECTORS")
    lines = (Path(os.environ["MOONGATE_VECTORS"]) / name).read_text().split()
    assert lines
    return [bytes.fromhex(line) for line in lines]


class Shipped:
    """`devices` is the text of devices.csv; `settings` and `listener` are Lua text."""

    def __init__(self, gateway, script, devices, settings="", listener=""):
        self.gateway = gateway.start(**self.parts(script, devices, settings, listener))
        self.api = gateway.api()
        self.events = []
        self._cursor = {}

    @staticmethod
    def parts(script, devices, settings="", listener=""):
        return {
            "files": {"main.lua": (ROOT / "scripts" / script).read_bytes(), "devices.csv": devices},
            "listener": f"{listener} settings = {{ {settings} }}",
            "admin": "",
            "config": 'devices { file = "devices.csv" }',
        }

    def stored(self):
        """All events so far, without waiting for more."""
        while (page := self.api.get("/v1/events", **self._cursor).value)["events"]:
            self.events += page["events"]
            self._cursor = {"after": page["next"]}
        return self.events

    def find(self, topic, device=None):
        """The data of the events so far with this topic."""
        return [event["data"] for event in self.stored()
                if event["topic"] == topic and device in (None, event["device"])]

    def wait(self, topic, device=None, count=1):
        return wait_until(lambda: self.find(topic, device)[count - 1:], f"{topic} of {device}")[0]

    def play(self, device, frames, marker):
        """Sends the frames, and returns for each the (topic, data) that it led to.

        `marker` is a frame that is published as `raw` and has the bytes "MARK".
        """
        start = len(self.stored())
        device.write(b"".join(frame + marker for frame in frames))

        def groups():
            found = [[]]
            for event in self.stored()[start:]:
                if event["topic"] == "raw" and b"MARK".hex() in event["data"]["hex"]:
                    found.append([])
                elif event["topic"] != "online":
                    found[-1].append((event["topic"], event["data"]))
            return len(found) > len(frames) and found[:-1]

        found = wait_until(groups, "the last frame's events")
        assert not self.find("error") and not self.gateway.log.find("script error")
        return found
