"""Faults in a gateway's system calls, from the library that faults.c is built into."""
from harness.binary import BINARY

# Files that make the disk seem so, for as long as they are in the gateway's folder.
DISK_FULL, DISK_LOW = "disk-full", "disk-low"


def faults(**odds):
    """The `env` for a gateway in which one call in so many meets each fault.

    short   a read or write takes only some of the bytes
    again   EINTR or EAGAIN, and for an accept also ECONNABORTED
    reset   ECONNRESET
    """
    library = BINARY.parent / "tests/libfaults.so"
    assert library.exists(), "build the target `faults`, with -DMOONGATE_TESTS=ON"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0",
            **{f"FAULT_{name.upper()}": str(value) for name, value in odds.items()}}
