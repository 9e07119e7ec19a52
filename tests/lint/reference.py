"""Makes docs/reference.md, for pages.py, from the LuaCATS annotations in lua/moongate.

It fails if a public function has no description, or waits without being marked `---@async`.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / "lua/moongate"

# A class with methods, and the name that its objects go by.
SCRIPT_OBJECTS = {"Protocol": "protocol", "Connection": "conn", "Device": "device", "Reader": "r",
                  "Fields": "f", "HttpResponse": "response", "Redis": "redis", "Counter": "counter"}
KIT_OBJECTS = {"test.Gateway": "gateway", "test.Device": "device"}

HEAD = """\
# Script reference

<!-- `./dev docs` writes this page from the annotations in lua/moongate. -->

A call that **waits** lets other connections go on, and may be made only in a handler, hook, command
or timer. `?` marks what may be nil. Times are in seconds. [Scripts](scripts.md) explains how the
parts work together.
"""


@dataclass
class Item:
    """A comment block and the line of code under it."""
    module: str
    code: str
    body: str
    text: str = ""
    tags: list = field(default_factory=list)

    def tagged(self, name):
        return [value for tag, value in self.tags if tag == name]


def read_items(path):
    module = path.relative_to(ROOT).with_suffix("").as_posix()
    source = path.read_text("utf-8")
    for match in re.finditer(r"((?:^ *---.*\n)+|^(?=function ))(.*)", source, re.M):
        item = Item(module, match[2].strip(), source[match.end():].split("\nend\n")[0])
        for line in match[1].splitlines():
            line = line.strip()[3:]
            if line.startswith("@"):
                item.tags.append(line[1:].partition(" ")[::2])
            elif line.startswith("|"):
                item.tags[-1] = item.tags[-1][0], item.tags[-1][1] + line[1:]
            else:
                item.text = (item.text + line).strip()
        yield item


ITEMS = [item for path in sorted(ROOT.rglob("*.lua")) for item in read_items(path)]
DECLARATIONS = [(match[1], item) for item in ITEMS for tag, value in item.tags
                if tag in ("class", "alias", "enum")
                if (match := re.match(r"(?:\(key\) )?moongate\.([\w.]+)", value))]
# Other modules may add methods to a class. The declaration with its fields is the main one.
TYPES = dict(sorted(DECLARATIONS, key=lambda pair: len(pair[1].tags)))
mentioned = []


def split_type(text):
    """The type at the start of an annotation, and the words after it."""
    depth = 0
    for at, letter in enumerate(text):
        depth += (letter in "({<[") - (letter in ")}>]")
        if letter == " " and not depth and text[at - 1] not in ":,":
            return text[:at], text[at + 1:]
    return text, ""


def short(type_text):
    mentioned.extend(re.findall(r"moongate\.([\w.]*\w)", type_text))
    return type_text.replace("moongate.", "").replace("ffi.cdata*", "int64")


def row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def function_row(name, item):
    waits = bool(item.tagged("async"))
    if not item.text:
        sys.exit(f"lua/moongate/{item.module}.lua: {name} has no description")
    if "check_can_wait" in item.body and not waits:
        sys.exit(f"lua/moongate/{item.module}.lua: {name} waits, but has no ---@async")
    parameters, results, notes = [], [], []
    for value in item.tagged("param"):
        parameter, _, rest = value.partition(" ")
        kind, note = split_type(rest)
        parameters.append(f"{parameter}: {short(kind)}")
        notes += [f"`{parameter}`: {note}"] * bool(note)
    for value in item.tagged("return"):
        kind, rest = split_type(value)
        label, _, note = rest.partition(" ")
        results.append(short(kind) if label in ("", "#") else f"{label}: {short(kind)}")
        notes += [f"{'Result' if label == '#' else f'`{label}`'}: {note}"] * bool(note)
    forms = [f"{name}({', '.join(parameters)})" + f" → {', '.join(results)}" * bool(results)]
    for value in item.tagged("overload"):
        forms.append(name + short(re.sub(r"^fun\((self: [\w.]+, )?", "(", value)).replace("):", ") →"))
    return row("<br>".join(f"`{form}`" for form in forms), "**waits**" * waits,
               "<br>".join([item.text, *notes]))


def functions_of(module, prefix):
    """The functions and described values under a name in a module, with the rest of their names."""
    for item in ITEMS:
        match = re.match(rf"(?:function )?{re.escape(prefix)}([.:][\w.]+|)(?:\(| = )", item.code)
        if item.module == module and match:
            yield match[1], item


def calls_table(rows):
    return ["", "| Call | | Does |", "|---|---|---|", *rows] if rows else []


def fields_table(item, prefix=""):
    rows = []
    for value in item.tagged("field"):
        name, _, rest = value.partition(" ")
        if name != "package":
            kind, note = split_type(rest)
            rows.append(row(f"`{'' if name[0] == '[' else prefix}{name}`", f"`{short(kind)}`", note))
    return ["", "| Field | Type | |", "|---|---|---|", *rows] if rows else []


def module_of(source):
    """The module in which api/gw.lua finds `source`, such as "events.publish"."""
    required = re.search(rf'local {source.split(".")[0]} = require "moongate\.(.*)"',
                         (ROOT / "api/gw.lua").read_text("utf-8"))
    return required and required[1].replace(".", "/")


def gw_section():
    gw = next(item for item in ITEMS if item.tagged("class") == ["moongate"])
    calls = []
    for name, source in re.findall(r"^  (\w+) = ([\w.]+),$", gw.body.split("\n}\n")[0], re.M):
        found = [(rest, item) for rest, item in functions_of(module_of(source), source)
                 if item.code.startswith("function")]
        calls += [function_row(f"gw.{name}{rest}", item) for rest, item in found]
        if not found and not any(value.startswith(f"{name} ") for value in gw.tagged("field")):
            sys.exit(f"lua/moongate/api/gw.lua: gw.{name} is no function, and has no ---@field")
    calls += [function_row(f"gw{rest}", item) for rest, item in functions_of("api/gw", "gw")]
    return ["", "## `gw`", "", '`local gw = require "moongate"`', *fields_table(gw, "gw."),
            *calls_table(calls)]


def object_section(level, name, variable):
    item = TYPES[name]
    rows = []
    classes = [name, *re.findall(r"^\S+: moongate\.(\w+)", item.tagged("class")[0])]
    for each in (it for wanted in classes for declared, it in DECLARATIONS if declared == wanted):
        if local := re.match(r"local (\w+) = \{\}", each.code):
            rows += [function_row(variable + rest, method)
                     for rest, method in functions_of(each.module, local[1]) if rest[:1] == ":"]
    return ["", f"{level} {name}", *(["", item.text] if item.text else []),
            *fields_table(item, f"{variable}."), *calls_table(rows)]


def type_sections(done):
    lines = []
    for name in mentioned:  # which grows on the way
        if name in done or name not in TYPES:
            continue
        done.add(name)
        item = TYPES[name]
        if item.tagged("class"):
            text = item.text or item.tagged("class")[0].partition(" ")[2]
            lines += ["", f"### {name}", *(["", text] if text else []), *fields_table(item)]
        elif item.tagged("enum"):
            keys = re.findall(r"^  (\w+) = ", item.body.split("\n}\n")[0], re.M)
            lines += ["", f"### {name}", "", ", ".join(f'`"{key}"`' for key in keys)]
        else:
            value = next(it for it in item.tagged("alias") if it.split()[0] == f"moongate.{name}")
            kind, note = split_type(value.partition(" ")[2])
            lines += ["", f"### {name}", "", f"`{short(kind)}` {note or item.text}".strip()]
    return lines


def page():
    done = {*SCRIPT_OBJECTS, *KIT_OBJECTS}
    lines = gw_section()
    for name, variable in SCRIPT_OBJECTS.items():
        lines += object_section("##", name, variable)
    mentioned.append("Error")
    lines += ["", "## Other types", *type_sections(done)]
    lines += ["", "## The test kit", "",
              '`local test = require "moongate.test"`. See [Testing scripts](testing.md).',
              *calls_table([function_row(f"test{rest}", item)
                            for rest, item in functions_of("test", "test")])]
    for name, variable in KIT_OBJECTS.items():
        lines += object_section("###", name, variable)
    return HEAD + "\n".join(lines + type_sections(done))
