"""A storm of logins, each with its stored `online` event, beside the first release and the floor."""
import functools
import time

from kit.before import FIRST_RELEASE, binary_of, running_instead
from kit.load import Fleet
from kit.machine import cpu_us
from kit.page import compared
from kit.run import Table, interleave, main, require, scaled
from kit.servers import SERVERS, moongate

STORM_SECONDS = 1.5
SETTLING = 1.2  # The devices' records are written within a second.


def logins(rate):
    def measure(start):
        with start() as server:
            before = cpu_us(server)
            with Fleet(server, devices=count, connect_rate=rate, interval=0, duration=600) as fleet:
                time.sleep(count / rate + SETTLING)
                used = cpu_us(server) - before
                assert fleet.stop()["stayed"] == count
        return used / count

    count = scaled(int(rate * STORM_SECONDS))
    release = functools.partial(moongate, prefix=running_instead(binary_of(FIRST_RELEASE)))
    figures = interleave(measure, [moongate, release, SERVERS["floor"]])
    require(figures[0] <= figures[1] / 2, f"at {rate} a second, a login costs half of what it did in 0.1.0")
    yield compared(figures)


main(Table("logins", ["Moongate, µs", "Release 0.1.0", "Floor"],
           {f"logins-{rate}": (logins, rate) for rate in (2000, 10_000)}), runs=5)
