"""Markdown tables, and their places in the manual."""
import re

from harness.binary import ROOT

PAGE = ROOT / "docs/performance.md"


def figure(value, unit=""):
    """Three significant digits, but every digit before the point."""
    if value is None:
        return ""
    text = f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}" if value else "0"
    return f"{text} {unit}".strip()


def compared(figures, unit=""):
    """Cells for ours, which comes first, and for each other with ours as a multiple of it."""
    ours, *others = figures
    return [figure(ours, unit), *(f"{figure(it, unit)} ({ours / it:.2f}×)" if it else figure(it, unit)
                                  for it in others)]


def number_in(cell):
    return float(cell.split()[0].replace(",", ""))


def line(cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def heading(columns):
    return [line(["Case", *columns]), "|---" * (len(columns) + 1) + "|"]


def _find(name):
    found = re.search(rf"<!-- bench: {name} -->\n(.*?)<!-- end -->", PAGE.read_text(), re.DOTALL)
    assert found, f"{PAGE} has no place for {name}"
    return found


def write(name, lines):
    found = _find(name)
    PAGE.write_text(found.string[:found.start(1)] + "\n".join(lines) + "\n" + found.string[found.end(1):])


def read_rows(name):
    """Each case's rows of cells."""
    rows = {}
    for text in _find(name)[1].splitlines()[2:]:
        case, *cells = (cell.strip() for cell in text.split("|")[1:-1])
        rows.setdefault(case.strip("`"), []).append(cells)
    return rows
