"""What counting costs: pipelined reports, beside a build without metrics.

`./dev bench metrics` makes that build in build/uncounted, with -DCMAKE_C_FLAGS=-DMETRICS_ON=0.
"""
from kit.load import BRIEFLY, cost, reports
from kit.machine import ON_SERVER_CORE
from kit.page import compared
from kit.run import Table, interleave, main
from kit.servers import moongate

from harness.binary import BINARY


def burst():
    def measure(binary):
        instead = ["sh", "-c", 'shift; exec "$0" "$@"', binary]
        with moongate(prefix=[*ON_SERVER_CORE, *instead]) as gateway:
            return cost(gateway, devices=100, depth=32, **load, **BRIEFLY)

    load = reports()
    yield compared(interleave(measure, [BINARY, BINARY.parent / "uncounted/moongate"]))


main(Table("metrics", ["CPU, µs", "Built without metrics, µs"], {"burst": (burst,)}), runs=11)
