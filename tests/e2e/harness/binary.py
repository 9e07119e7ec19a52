"""The binary under test, and how long to wait for it."""
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("MOONGATE", ROOT / "build/moongate")).resolve()
ASAN, TSAN = (mark in BINARY.read_bytes() for mark in (b"__asan_init", b"__tsan_init"))
SANITIZED = ASAN or TSAN

# Or else TSan waits a second at the exit of each process that has threads left, as nats.c does.
os.environ["TSAN_OPTIONS"] = "atexit_sleep_ms=0 " + os.environ.get("TSAN_OPTIONS", "")

# Seconds until a wait counts as a hang. Only a failing test takes this long.
PATIENCE = 60


def scaled(count):
    """A number of repetitions, made smaller under the sanitizers."""
    return max(count // 10, 1) if SANITIZED else count


def check_for_sanitizer_report(text):
    if "Sanitizer" in text or "runtime error:" in text:
        raise AssertionError("a sanitizer reported:\n" + text)


def moongate(*arguments, env=None, **options):
    """Runs a command to its end, and returns the `CompletedProcess` with text output."""
    result = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True,
                            timeout=PATIENCE, env={**os.environ, **(env or {})}, **options)
    check_for_sanitizer_report(result.stderr)
    return result


def wait_until(condition, what="a condition", pause=0.005):
    """Polls `condition`, and returns its first true result."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(pause)
    return result
