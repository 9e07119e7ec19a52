"""Builds of earlier commits. The first use makes one from the project's history, in build/COMMIT,
unless a variable such as MOONGATE_7e278fb names it."""
import os
import subprocess
from pathlib import Path

from harness.binary import ROOT
from kit.machine import ON_SERVER_CORE

BEFORE_RECORDS, FIRST_RELEASE = "84e103e", "7e278fb"


def binary_of(commit):
    if f"MOONGATE_{commit}" in os.environ:
        return Path(os.environ[f"MOONGATE_{commit}"])
    folder = ROOT / "build" / commit
    if not (folder / "build/moongate").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(f"git -C '{ROOT}' archive {commit} | tar x && cmake -B build -G Ninja "
                       "-DCMAKE_BUILD_TYPE=Release && ninja -C build moongate",
                       shell=True, check=True, cwd=folder, stdout=subprocess.DEVNULL)
    return folder / "build/moongate"


def running_instead(binary):
    """The `prefix` that starts that binary in place of ours."""
    return [*ON_SERVER_CORE, "sh", "-c", 'shift; exec "$0" "$@"', binary]
