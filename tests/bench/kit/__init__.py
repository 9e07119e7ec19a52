"""What the benchmarks share. Importing it also makes the end-to-end tests' harness importable.

run      the command line, cases, interleaved runs
page     Markdown tables, and their places in the manual
machine  cores, and the CPU time and memory of a process
servers  Moongate and its peers, each on one core
before   builds of earlier commits
load     `moongate bench`
"""
import resource
import sys
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[2] / folder) for folder in ("e2e", "e2e/sinks")]

DESCRIPTOR_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT))
