"""A benchmark is tables of named cases. This runs those that the command line asks for."""
import argparse
import statistics
import sys
import time
import traceback
from fnmatch import fnmatch

from kit import machine, page

options = argparse.Namespace()
_failures = []


class Table:
    """`cases` maps a name to a function and its arguments. The function yields rows of cells."""

    def __init__(self, name, columns, cases, after_write=lambda: None):
        self.name, self.columns, self.cases, self.after_write = name, columns, cases, after_write
        self.measured = {}

    def rows(self):
        """By case: what this run has measured, and for the rest what the manual says."""
        known = {**page.read_rows(self.name), **self.measured}
        return {case: known[case] for case in self.cases if case in known}

    def lines(self, case):
        return [page.line([f"`{case}`", *row]) for row in self.rows().get(case, [])]

    def run(self, cases):
        print(f"\n{self.name}\n", *page.heading(self.columns), sep="\n", flush=True)
        for case in cases:
            function, *arguments = self.cases[case]
            try:
                self.measured[case] = list(function(*arguments))
                print(*self.lines(case), sep="\n", flush=True)
            except Exception:  # the other cases are still worth having
                traceback.print_exc()
                _failures.append(f"{case} broke")

    def write(self):
        page.write(self.name, page.heading(self.columns) + sum(map(self.lines, self.cases), []))
        page.write("machine", [machine.describe() + "."])
        self.after_write()


def require(holds, what):
    """If not, the benchmark goes on and fails at its end."""
    if not holds:
        _failures.append(f"missed: {what}")


def scaled(amount):
    """A count or a time, made small by --quick."""
    if not options.quick:
        return amount
    return max(amount // 20, 1) if isinstance(amount, int) and amount >= 20 else amount / 5


def median(results):
    if isinstance(results[0], tuple):
        return tuple(map(statistics.median, zip(*results)))
    return statistics.median(results)


def interleave(measure, contestants, runs=None):
    """For each contestant, the median of `measure(contestant)`, which is a number or a tuple.

    They take turns, so that a machine that speeds up or slows down does so for all.
    """
    rounds = [[measure(it) for it in contestants] for _ in range(runs or options.runs)]
    return [median(results) for results in zip(*rounds)]


def parse(tables, runs):
    listing = "\n".join(f"  {table.name}: {' '.join(table.cases)}" for table in tables)
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__, epilog=f"tables and their cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a case, a table or a pattern")
    parser.add_argument("--runs", type=int, default=runs, help=f"of each case (default {runs})")
    parser.add_argument("--write", action="store_true", help="put the rows into the manual")
    parser.add_argument("--beside", action="append", metavar="PEER",
                        choices=["floor", "netty-inline", "netty-pool", "tarantool", "none"],
                        help="only these of: %(choices)s")
    parser.add_argument("--quick", action="store_true", help="tiny loads, to see that it works")
    parser.parse_intermixed_args(namespace=options)
    if options.write and (options.quick or options.beside):
        parser.error("only whole rows at full size go into the manual")
    if options.runs < 1:
        parser.error("it takes at least one run")
    for pattern in options.cases:
        if not any(chosen(table, [pattern]) for table in tables):
            parser.error(f'there is no case "{pattern}"; there are\n{listing}')


def chosen(table, patterns):
    return [case for case in table.cases
            if any(fnmatch(case, it) or it == table.name for it in patterns)]


def main(*tables, runs=3):
    parse(tables, runs)
    for table in tables:
        if cases := chosen(table, options.cases or ["*"]):
            began = time.monotonic()
            table.run(cases)
            print(f"({time.monotonic() - began:.0f} s)", file=sys.stderr)
            if options.write:
                table.write()
    sys.exit("\n".join(_failures) or 0)
