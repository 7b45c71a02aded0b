"""The test bed itself, without kubespray."""

from __future__ import annotations

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.support.processes import is_alive
from tests.testhosts import BedError, Host, Machine, Testbed
from tests.testhosts.commands import run, wait_for
from tests.testhosts.fixture import testbed as testbed

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
HOST_KEY = "cat /etc/ssh/ssh_host_ed25519_key.pub"


def ssh(bed: Testbed, login: str, command: str) -> str:
    options = ["-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
    return run(*bed.wrap(["ssh", "-F", "none", "-i", bed.private_key, *options, login, command]))


def test_a_power_cut_keeps_the_disk_and_a_wipe_does_not(testbed: Testbed) -> None:
    host = testbed.boot(1, name="alpha", user="ops")
    assert ssh(testbed, f"ops@{host.address}", "sudo touch /etc/kept; hostname") == "alpha\n"
    boot_id, key = host.run(BOOT_ID), host.run(HOST_KEY)
    with pytest.raises(BedError, match="taken by alpha"):
        testbed.boot(1)

    host.kill()
    with pytest.raises(BedError, match="not running"):
        host.run("true")
    Testbed.attach(testbed.workdir).host(1).start()
    assert (host.root / "etc/kept").exists()
    assert host.run(BOOT_ID) != boot_id
    assert host.run(HOST_KEY) == key

    host.wipe()
    host = testbed.boot(1, name="alpha", authorized_keys=[])
    assert not (host.root / "etc/kept").exists()
    assert host.run(HOST_KEY) != key
    with pytest.raises(BedError, match="Permission denied"):
        ssh(testbed, f"root@{host.address}", "true")


def test_cloud_init_runs_again_only_for_a_new_instance_id(testbed: Testbed) -> None:
    def machine(instance: str, name: str, **more: object) -> Machine:
        card = {"type": "physical", "name": "eth0", "mac_address": "bc:24:11:00:00:01"}
        subnet = {"type": "static", "address": "10.77.0.11/24", "gateway": "10.77.0.1"}
        user = {"hostname": name, "user": "ops", "ssh_authorized_keys": [testbed.public_key.read_text()], **more}
        seed = {
            "meta-data": f"instance-id: {instance}\n",
            "user-data": f"#cloud-config\n{json.dumps(user)}",
            "network-config": json.dumps({"version": 1, "config": [{**card, "subnets": [subnet]}]}),
        }
        return Machine(card["mac_address"], seed)

    def boot_again(machine: Machine) -> tuple[bool, bool]:
        """Whether cloud-init wrote the keys, and whether it upgraded the packages."""
        host.run("cloud-init status --wait && : >/home/ops/.ssh/authorized_keys && : >/var/log/cloud-init.log")
        host.kill()
        host.start(machine)
        log = host.run("cloud-init status --wait && cat /var/log/cloud-init.log")
        return bool(host.run("cat /home/ops/.ssh/authorized_keys")), "dist-upgrade" in log

    host = testbed.boot_seeded(1, machine("one", "alpha"))
    assert ssh(testbed, f"ops@{host.address}", "sudo hostname") == "alpha\n"
    assert "via 10.77.0.1 " in host.run("ip route show default")
    assert boot_again(machine("one", "alpha", package_upgrade=True)) == (False, False)
    assert boot_again(machine("two", "beta", package_upgrade=True)) == (True, True)
    assert ssh(testbed, f"ops@{host.address}", "hostname") == "beta\n"


def test_the_balancer_passes_over_a_dead_host(testbed: Testbed) -> None:
    def serve(n: int) -> Host:
        host = testbed.boot(n)
        host.run("systemd-run socat TCP-LISTEN:6443,fork,reuseaddr EXEC:hostname")
        wait_for(lambda: host.run("ss -Hltn sport 6443"), "socat", 10)
        return host

    def answers(address: str) -> set[bytes]:
        names = set()
        for _ in range(4):
            with testbed.enter(), socket.create_connection((address, 6443), timeout=10) as connection:
                names.add(connection.recv(100).strip())
        return names

    with ThreadPoolExecutor() as pool:
        hosts = list(pool.map(serve, (1, 2)))
    assert answers(testbed.balancer([hosts[0].address])) == {b"node1"}
    address = testbed.balancer([host.address for host in hosts])
    assert answers(address) == {b"node1", b"node2"}
    hosts[0].kill()
    assert answers(address) == {b"node2"}


def test_a_second_bed_is_separate_and_leaves_nothing(testbed: Testbed, tmp_path: Path) -> None:
    first = testbed.boot(1, name="first")
    with Testbed(tmp_path / "bed") as other:
        second = other.boot(1, name="second")
        assert ssh(other, f"root@{second.address}", "hostname") == "second\n"
        daemon = psutil.Process(int(run(*other.wrap(["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"]))))
    wait_for(lambda: not is_alive(daemon), "the daemon to end", 5)
    assert str(tmp_path) not in Path("/proc/mounts").read_text()
    assert ssh(testbed, f"root@{first.address}", "hostname") == "first\n"


def test_our_python_runs_inside_a_host(testbed: Testbed, tmp_path: Path) -> None:
    host = testbed.boot(1, inside=True, writable=[tmp_path])
    program = (
        "import kubestrata, os, socket; assert not os.access(kubestrata.__file__, os.W_OK); "
        "open(os.environ['NAME'], 'w').write(socket.gethostname())"
    )
    subprocess.run(host.wrap([sys.executable, "-c", program], env={"NAME": "out"}, cwd=tmp_path), check=True)
    host.wipe()
    assert (tmp_path / "out").read_text() == "node1"
