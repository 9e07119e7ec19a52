"""Writes the generated parts of the manual, or with --check fails if one is stale.

Usage: pages.py BINARY [--check]

A page marks such a part with `<!-- generated: NAME ... -->` and `<!-- end of generated -->`, where
NAME is one of TABLES below.
"""
import difflib
import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import reference

ROOT = Path(__file__).resolve().parents[2]
PART = re.compile(r"^(<!-- generated: (\w+).*?-->\n).*?^(<!-- end of generated -->)", re.S | re.M)

# The gateway has one of each thing that gives a metric a label.
CONFIG = """
gateway { reactors = 1, workers = 1, log_format = "json" }
admin { listen = "127.0.0.1:0" }
devices { allow_any = true }
listener "it" { listen = "127.0.0.1:0", script = "it.lua" }
sink "it" { pull = true }
"""
SCRIPT = 'local gw = require "moongate" gw.counter("it") return gw.protocol {}'

# A label with more values than this is explained in a page of its own.
LISTED_VALUES = 12


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def fetch(binary, *paths):
    """Starts a gateway on loopback, and returns its answers to those calls."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "moongate.lua").write_text(CONFIG)
        Path(folder, "it.lua").write_text(SCRIPT)
        with subprocess.Popen([binary, "run"], cwd=folder, stderr=subprocess.PIPE, text=True) as gateway:
            try:
                log = ""
                while '"ready"' not in (line := gateway.stderr.readline()):
                    log += line or sys.exit(f"the gateway did not start:\n{log}")
                address = re.search(r"127\.0\.0\.1:\d+", Path(folder, "data/admin.address").read_text())[0]
                client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                return [client.open(f"http://{address}{path}").read().decode() for path in paths]
            finally:
                gateway.kill()


def options(binary):
    return output(binary, "options").strip()


def commands(binary):
    rows = re.findall(r"^  ([a-z]+) +(.*?) +([A-Z][a-z].*)", output(binary, "--help"), re.M)
    return table(["Command", "Does"], [[f"`{f'moongate {name} {rest}'.strip()}`", does] for name, rest, does in rows])


def ctl_verbs():
    """Maps a method and a path, without the names of its arguments, to the verbs that call it."""
    verbs = {}
    for source in sorted(ROOT.glob("core/ctl/*_verbs.c")):
        for name, method, path in re.findall(r'^    \{"([a-z-]+)", ".*?"([A-Z]+)", "(/.*?)"',
                                             source.read_text(), re.S | re.M):
            verbs.setdefault((method, re.sub(r"{\w+}", "{}", path)), []).append(f"`{name}`")
    return verbs


def calls(binary):
    """The table of routes gives the order, the headings and the roles, and OpenAPI the rest."""
    paths, verbs, rows = json.loads(fetch(binary, "/openapi.json")[0])["paths"], ctl_verbs(), []
    for heading, page, method, path, role in re.findall(
            r'^    (?:/\* (.*): docs/(\S+) \*/|\{"(\w+)", +"(\S+)", +ROLE_(\w+))',
            (ROOT / "core/admin/routes.c").read_text(), re.M):
        if heading:
            rows.append([f"**[{heading}]({page})**", "", "", ""])
        else:
            rows.append([f"`{method} {path}`", paths[path][method.lower()]["summary"],
                         "no token" if role == "PUBLIC" else role.lower(),
                         ", ".join(verbs.get((method, re.sub(r"{\w+}", "{}", path)), []))])
    return table(["Call", "Purpose", "Role", "`ctl` verb"], rows)


def metrics(binary):
    rows = []
    for name, text, kind, samples in re.findall(r"^# HELP moongate_(\w+) (.*)\n# TYPE \w+ (\w+)\n((?:[^#].*\n)*)",
                                                fetch(binary, "/metrics")[0], re.M):
        labels = re.findall(r'{(\w+)="(.*?)"}', samples) if kind != "histogram" else []
        if labels:
            name += f"{{{labels[0][0]}}}"
        if 1 < len(labels) <= LISTED_VALUES and labels[0][0] != "thread":
            text += f". `{labels[0][0]}` is one of " + ", ".join(f"`{value}`" for _, value in labels)
        rows.append([f"`{name}`", kind, text])
    return table(["Metric", "Type", "Meaning"], rows)


TABLES = {it.__name__: it for it in (options, commands, calls, metrics)}


def fresh_pages(binary):
    yield ROOT / "docs/reference.md", reference.page() + "\n"
    unused = set(TABLES)

    def fill(part):
        unused.discard(part[2])
        return f"{part[1]}\n{TABLES[part[2]](binary)}\n\n{part[3]}"

    for page in sorted(ROOT.glob("docs/*.md")):
        text, count = PART.subn(fill, page.read_text("utf-8"))
        if count:
            yield page, text
    if unused:
        sys.exit(f"no page has the marks of these tables: {', '.join(sorted(unused))}")


def main(binary, *flags):
    is_stale = False
    for page, text in fresh_pages(Path(binary).resolve()):
        old = page.read_text("utf-8")
        if old != text and "--check" in flags:
            is_stale = True
            sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), text.splitlines(True), str(page), "fresh"))
        elif old != text:
            page.write_text(text, "utf-8")
    return "a generated part of the manual is stale: run ./dev docs" if is_stale else None


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(main(*sys.argv[1:]))
