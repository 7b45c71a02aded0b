"""mount-disks.yml on loop devices, in a mount namespace of the test's own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubestrata.base.layout import PACKAGE

MIB = 2**20


def run(*argv):
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, text=True).stdout.strip()


class Machine:
    def __init__(self, folder, pid):
        self.folder, self.devices = folder, {}
        self.enter = ["nsenter", f"--target={pid}", "--mount", "--"]
        self.fstab = folder / "fstab"
        self.fstab.touch()

    def disk(self, name, mib=64):
        file = self.folder / f"{name}.img"
        file.touch()
        os.truncate(file, mib * MIB)
        self.devices[name] = run("losetup", "--find", "--show", file)
        return self.devices[name]

    def play(self, *names):
        """Mounts each disk at the folder of its name."""
        disks = [{"path": str(self.folder / it), "device": self.devices[it], "filesystem": "ext4"} for it in names]
        variables = {
            "kubestrata_mounts": disks,
            "kubestrata_fstab": str(self.fstab),
            "ansible_become": False,
            "ansible_pipelining": True,
            "ansible_python_interpreter": sys.executable,
        }
        playbook = PACKAGE / "ansible/playbooks/mount-disks.yml"
        argv = [Path(sys.executable).with_name("ansible-playbook"), "-c", "local", "-i", "node,", playbook]
        argv += ["-e", json.dumps(variables)]
        return subprocess.run([*self.enter, *argv], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout

    def inside(self, *argv):
        return run(*self.enter, *argv)


@pytest.fixture
def machine(tmp_path):
    if os.geteuid() and not os.environ.get("CI"):
        pytest.skip("loop devices need root; in CI this is a failure")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", "echo; read _"], **pipes) as keeper:
        assert keeper.stdout.readline(), "this machine allows no mount namespace"
        machine = Machine(tmp_path, keeper.pid)
        yield machine
    for device in machine.devices.values():
        run("losetup", "--detach", device)


def test_blank_disks_are_formatted_and_used_ones_keep_their_files(machine, tmp_path):
    blank, used = machine.disk("blank"), machine.disk("used")
    (tmp_path / "content").mkdir()
    (tmp_path / "content/precious").write_text("data")
    run("mkfs.ext4", "-q", "-d", tmp_path / "content", used)
    assert "failed=0" in machine.play("blank", "used")
    assert machine.inside("findmnt", "-no", "SOURCE,FSTYPE", tmp_path / "blank").split() == [blank, "ext4"]
    assert machine.inside("cat", tmp_path / "used/precious") == "data"
    assert [line.split()[:2] for line in machine.fstab.read_text().splitlines()] == [
        [f"UUID={run('blkid', '-p', '-s', 'UUID', '-o', 'value', device)}", str(tmp_path / name)]
        for name, device in machine.devices.items()
    ]
    assert "changed=0" in machine.play("blank", "used")


def test_a_file_system_grows_with_its_disk(machine, tmp_path):
    """XFS, since growing a mounted ext4 needs CAP_SYS_RESOURCE, which root in a container may lack."""
    device = machine.disk("data", 320)
    run("mkfs.xfs", "-q", device)
    os.truncate(tmp_path / "data.img", 1024 * MIB)
    run("losetup", "--set-capacity", device)
    output = machine.play("data")
    assert int(machine.inside("findmnt", "-nbo", "SIZE", tmp_path / "data")) > 900 * MIB, output


def test_nothing_that_holds_data_is_formatted_or_hidden(machine, tmp_path):
    run("mkswap", machine.disk("signed"))
    with Path(machine.disk("unsigned")).open("r+b") as device:
        device.seek(5 * MIB)
        device.write(b"a database on the raw disk")
        os.fsync(device.fileno())
    machine.disk("hiding")
    (tmp_path / "hiding").mkdir()
    (tmp_path / "hiding/file").touch()
    machine.disk("occupied")
    (tmp_path / "occupied").mkdir()
    machine.inside("mount", "-t", "tmpfs", "tmpfs", tmp_path / "occupied")
    before = {name: Path(device).read_bytes() for name, device in machine.devices.items()}

    output = machine.play(*machine.devices)
    reasons = [json.loads(line.partition(" => ")[2])["stderr"] for line in output.splitlines() if line[:7] == "failed:"]
    expected = ["holds data", "holds data", "holds files that the disk would hide", "another disk is mounted"]
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True)), output
    assert [name for name, device in machine.devices.items() if Path(device).read_bytes() != before[name]] == []
    assert machine.fstab.read_text() == ""
