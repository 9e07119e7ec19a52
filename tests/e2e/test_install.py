"""`cmake --install`."""
import json
import subprocess

import pytest

from harness.binary import BINARY, PATIENCE


@pytest.mark.skipif(not (BINARY.parent / "cmake_install.cmake").exists(),
                    reason="the binary is not in a build folder")
def test_the_installed_binary_needs_nothing_from_the_source_tree(gateway, tmp_path):
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", BINARY.parent, "--prefix", prefix], check=True,
                   timeout=PATIENCE)
    for installed in ("share/moongate/conf", "share/moongate/scripts", "share/doc/moongate"):
        assert any((prefix / installed).iterdir())
    subprocess.run([prefix / "bin/moongate", "check", gateway.configure().config_path], cwd="/",
                   check=True, timeout=PATIENCE)

    project = tmp_path / "project"
    subprocess.run([prefix / "bin/moongate", "new", project], cwd="/", check=True, timeout=PATIENCE)
    subprocess.run([prefix / "bin/moongate", "test"], cwd=project, check=True, timeout=PATIENCE)
    library = json.loads((project / ".luarc.json").read_text())["workspace.library"]
    assert library == [str(prefix.resolve() / "share/moongate/lua")]
    assert (prefix / "share/moongate/lua/moongate/api.lua").exists()
