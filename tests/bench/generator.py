"""What the load itself costs: the CPU time of `moongate bench`, beside the gateway's."""
from kit.load import BRIEFLY, api_of, play, reports
from kit.page import compared
from kit.run import Table, interleave, main
from kit.servers import moongate


def row(load):
    def measure(_):
        with moongate(admin="") as gateway:
            result = play(gateway, **load, **more, **BRIEFLY, **api_of(gateway) if "push" in load else {})
        count = result["pushes"]["answered"] if "push" in load else result["replies"]
        begin, end = result["window"]
        return result["bench_cpu"] * (end - begin) * 1e6 / count, result["server"]["cpu_seconds"] * 1e6 / count

    more = reports()
    yield compared(interleave(measure, [None])[0])


main(Table("generator", ["`moongate bench`, µs", "The gateway, µs"], {
    "request": (row, {"devices": 1000, "depth": 1}),
    "burst": (row, {"devices": 100, "depth": 32}),
    "fleet": (row, {"devices": 19000, "interval": 0.95}),
    "commands": (row, {"devices": 1000, "interval": 0, "push": "relay", "push_body": '{"on":true}', "callers": 32}),
}))
