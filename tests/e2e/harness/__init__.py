"""Runs the real binary and plays devices against it. Start with `Gateway` in gateway.py."""
import pytest

pytest.register_assert_rewrite("harness.api", "harness.device", "harness.gateway", "harness.log")
