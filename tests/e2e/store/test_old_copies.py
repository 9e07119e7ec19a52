"""A store whose file lacks what the gateway had acknowledged."""
import os
import shutil
import subprocess

import pytest

from harness.binary import moongate
from harness.gateway import WORK
from harness.store import REPORTER, data_of, log_in, queue, roll_back, snapshot, store_file, wait_for_command

LOST = "the store has lost its newest events"


def start(gateway):
    return gateway.start(REPORTER, admin="").api()


def flip_byte(log, kept):
    content = bytearray(log.read_bytes())
    content[kept + 100] ^= 1
    log.write_bytes(content)


@pytest.mark.parametrize("spoil", [flip_byte, lambda log, kept: log.write_bytes(log.read_bytes()[:kept])])
def test_damage_in_the_write_ahead_log_is_reported_and_runs_no_command_twice(gateway, spoil):
    log = store_file(gateway).with_name("store.db-wal")
    command, device = queue(start(gateway), "once"), gateway.connect()
    gateway.api().wait_for_events(1, topic="$audit")
    device.call(WORK, "kept")
    kept = log.stat().st_size
    device.call(WORK, "lost")
    device.call(WORK, "lost")
    before = gateway.api().events()
    gateway.kill()
    spoil(log, kept)

    api = gateway.start().api()
    assert gateway.log.wait(LOST)["events"] == 2 == api.metrics()["store_lost_events"]
    assert api.get(command).value["state"] == "unknown"
    gateway.connect().call(WORK, "new")
    assert data_of(api.events(after=before[-1]["id"], topic="report")) == ["new"]
    assert gateway.restart().api().metrics()["store_lost_events"] == 0


@pytest.mark.parametrize("keeps_folder", [False, True])
def test_a_backup_that_is_put_in_place_by_hand_runs_no_command_twice(gateway, keeps_folder):
    command = queue(start(gateway), "once")
    snapshot(gateway)
    log_in(gateway)
    wait_for_command(gateway.api(), command, "failed")  # It has had its turn.
    if keeps_folder:
        gateway.kill()
        store_file(gateway).with_name("store.db-wal").unlink()
        shutil.copy(gateway.folder / "snapshot/store.db", store_file(gateway))
    else:
        roll_back(gateway)
    assert gateway.start().api().get(command).value["state"] == "unknown"
    assert gateway.log.wait("queued commands end as unknown")["commands"] == 1


def test_restore_takes_a_volume_that_was_rolled_back_in_place(gateway):
    command = queue(start(gateway), "once")
    gateway.connect().call(WORK, "only in the log")
    gateway.kill()
    assert moongate("restore", store_file(gateway), gateway.config_path).returncode == 0
    api = gateway.start().api()
    assert api.get(command).value["state"] == "unknown" and not gateway.log.find(LOST)
    assert data_of(api.events(topic="report")) == ["only in the log"]


@pytest.mark.parametrize("left_out", ["lock", "nothing"])
def test_a_folder_that_was_copied_from_a_running_gateway_runs_no_command_twice(gateway, left_out):
    command, data, copy = queue(start(gateway), "once"), gateway.folder / "data", gateway.folder / "copy"
    if subprocess.check_output(["stat", "--format=%W", data]) == b"0\n":
        pytest.skip("the file system keeps no time of birth")
    gateway.kill()  # This leaves the files as a backup finds them, but at rest.
    shutil.copytree(data, copy, ignore=shutil.ignore_patterns(left_out))
    log_in(gateway.start())
    wait_for_command(gateway.api(), command, "failed")  # It has had its turn.
    gateway.stop()
    shutil.rmtree(data)
    shutil.copytree(copy, data)
    assert gateway.start().api().get(command).value["state"] == "unknown"
    assert gateway.log.wait("queued commands end as unknown")["commands"] == 1
    later = queue(gateway.api(), "later")
    gateway.kill()
    assert gateway.start().api().get(later).value["state"] == "queued"


@pytest.mark.parametrize("end, transfer", [("stop", shutil.copy), ("kill", os.rename)])
@pytest.mark.parametrize("left_out", ["lock", "nothing"])
def test_a_store_that_is_only_moved_keeps_its_commands(gateway, end, transfer, left_out):
    command, data = queue(start(gateway), "once"), gateway.folder / "data"
    getattr(gateway, end)()
    shutil.copytree(data.rename(gateway.folder / "old"), data, ignore=shutil.ignore_patterns(left_out),
                    copy_function=transfer)
    assert gateway.start().api().get(command).value["state"] == "queued"
    assert not gateway.log.find(LOST)


@pytest.mark.parametrize("target", ["another folder", "the same path on another machine"])
def test_a_store_that_is_copied_to_a_new_place_after_a_crash_keeps_its_commands(gateway, target):
    """`mv` copies when it crosses file systems, and so does a container's overlay."""
    gateway.start(REPORTER, admin='token = "0123456789abcdef"', gateway='data_dir = "disk/data"')
    command, disk = queue(gateway.api("0123456789abcdef"), "once"), gateway.folder / "disk"
    gateway.kill()
    if target == "another folder":
        shutil.copytree(disk / "data", disk / "new")
        gateway.configure(gateway='data_dir = "disk/new"')
    else:
        shutil.copytree(disk.rename(gateway.folder / "old"), disk)
    assert gateway.start().api("0123456789abcdef").get(command).value["state"] == "queued"
