"""The cores, and what processes and the kernel use."""
import contextlib
import os
import platform
import re
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))
ON_SERVER_CORE, ON_LOAD_CORE = (["taskset", "-c", str(core)] for core in (CORES[0], CORES[-1]))
PAGE, MIB = os.sysconf("SC_PAGE_SIZE"), 2**20


@contextlib.contextmanager
def on_load_core():
    """For load that this process makes itself, or that its children do."""
    os.sched_setaffinity(0, CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def cpu_us(server, named=""):
    """Of all its threads, or of those with that in their name; kernel included."""
    total = 0
    for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            if named in (thread / "comm").read_text():
                total += int((thread / "schedstat").read_text().split()[0])
    return total / 1000


def field(path, pattern):
    return re.search(pattern, Path(path).read_text())[1]


def resident(server):
    return int(field(f"/proc/{server.process.pid}/smaps_rollup", r"Rss: +(\d+)")) * 1024


def kernel_memory():
    """Bytes of the whole machine: in slabs, where sockets live, and charged for their buffers."""
    pages = sum(int(field("/proc/net/sockstat", rf"{kind}: .*mem (\d+)")) for kind in ("TCP", "UDP"))
    return int(field("/proc/meminfo", r"Slab: +(\d+)")) * 1024 + pages * PAGE


def describe():
    model = field("/proc/cpuinfo", r"(?:model name|CPU part)\s*: (.*)")
    memory = int(field("/proc/meminfo", r"MemTotal: +(\d+)")) / 2**20
    return (f"{len(CORES)} cores of an {model}, {memory:.0f} GiB, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release().split('-')[0]}")
