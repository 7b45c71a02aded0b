"""Each way of losing a cluster, and `restore` after it, on real kubespray. The tests run in order.

The cluster has no stable API address, which makes the loss of its first node the hardest case.
"""

import json

import pytest

from tests.kubespray.keepsakes import Keepsakes
from tests.kubespray.lab import kubectl, lab_file, over_ssh, ready_nodes

pytestmark = [pytest.mark.kubespray, pytest.mark.timeout(3600)]
STACKED = ("control-plane", "etcd", "worker")
PACKAGE = """
    mkdir -p /srv/repo /tmp/probe/DEBIAN; cd /srv/repo; rm -f *.deb
    printf 'Package: probe\\nVersion: %s\\nArchitecture: all\\nMaintainer: none\\nDescription: x\\n' $1 > control
    cp control /tmp/probe/DEBIAN; dpkg-deb --build /tmp/probe probe.deb
    { cat control; echo Filename: ./probe.deb; echo Size: $(stat -c %s probe.deb)
      echo SHA256: $(sha256sum < probe.deb | cut -c-64); } > Packages
"""


@pytest.fixture
def kept(bed, lab):
    return Keepsakes(bed, lab)


def reinstall(bed, *numbers):
    for n in numbers:
        bed.host(n).wipe()
    for n in numbers:
        bed.boot(n, user="ops")


def has(host, name):
    return bool(kubectl(host, f"get configmap {name} --ignore-not-found -o name"))


def write(host, name):
    kubectl(host, f"delete configmap {name} --ignore-not-found")
    kubectl(host, f"create configmap {name}")


def test_install(bed, lab):
    reinstall(bed, 1, 2, 3, 4)
    nodes = {f"node{n}": over_ssh(n, *STACKED) for n in (1, 2, 3)} | {"node4": over_ssh(4, "worker")}
    document = lab_file(bed, nodes)
    document["cluster"]["ssh"] = {"user": "ops"}
    document["cluster"]["kubespray"]["group_vars"] = {"k8s_cluster": {"kube_encrypt_secret_data": True}}
    lab.write("clusters/lab.yaml", document)
    assert lab.apply("first install") == ["cluster.yml"]
    bed.smoke(bed.hosts)


def test_back_up_and_rehearse(bed, kept):
    kept.make(bed.host(1))
    assert bed.host(1).run("ls -A /var/backups/kubestrata") == ""
    said = kept.timed("rehearsal", "restore", "lab", kept.backup, "--rehearse")
    for fact in ("node1, node2, node3", "team-a/hello", "all readable", "kubernetes/secrets_encryption.yaml"):
        assert fact in said


def test_every_machine_and_the_state_are_lost(bed, kept):
    reinstall(bed, 1, 2, 3, 4)
    kept.lose_the_state()
    assert "every machine and the state are lost" in kept.restore("everything is lost")
    kept.put_the_passphrase_back()
    kept.compare_with_the_install()
    kept.check(bed.hosts)


def test_a_bad_change(bed, kept):
    host = bed.host(1)
    write(host, "later")
    seen = json.loads(kubectl(host, "get --raw /api/v1/configmaps?limit=1"))["metadata"]["resourceVersion"]
    kubectl(host, "delete secret kept")
    kubectl(host, "delete namespace team-a")
    assert "undoes a bad change" in kept.restore("a bad change")
    assert not has(host, "later")
    watched = kubectl(host, f"get --raw '/api/v1/configmaps?watch=1&timeoutSeconds=5&resourceVersion={seen}'")
    assert json.loads(watched.splitlines()[0])["object"]["code"] == 410
    kept.check(bed.hosts)


def test_the_first_of_three_is_lost_and_the_restore_is_killed(bed, lab, kept):
    write(bed.host(2), "later")
    bed.host(1).wipe()
    assert "node1 may still hold" in lab.run("restore", "lab", kept.backup, "--yes", code=1).stderr
    reinstall(bed, 1)
    lab.kill_up((bed.host(1).root / "var/lib/etcd/member").exists, "restore", "lab", kept.backup)
    assert "etcd has its quorum, and lost node1" in lab.said
    assert "a restore of lab has begun" in lab.up(code=1).stderr
    assert "Nothing is rolled back" in kept.restore("one of three is lost")
    assert has(bed.host(1), "later")
    kept.check(bed.hosts)


def test_the_quorum_is_lost(bed, kept):
    write(bed.host(1), "later")
    reinstall(bed, 2, 3)
    assert "quorum is lost" in kept.restore("the quorum is lost")
    assert has(bed.host(3), "later")
    kept.check(bed.hosts)


def test_reboot_stops_at_a_failure_and_carries_on(bed, lab, kept):
    def boots():
        return [host.run("cat /proc/sys/kernel/random/boot_id") for host in bed.hosts]

    for host in bed.hosts:
        host.run(f"set -e; set 1; {PACKAGE} dpkg -i probe.deb; set 2; {PACKAGE}")
        place = "absent" if host.n == 2 else "repo"
        host.run(f"echo 'deb [trusted=yes] file:/srv/{place} ./' > /etc/apt/sources.list.d/probe.list")
    before = boots()
    with bed.with_firmware():
        assert "host: node2" in lab.run("reboot", "--patch", code=1).stderr
        halfway = boots()
        assert [old != new for old, new in zip(before, halfway, strict=True)] == [True, False, False, False]
        assert sorted(ready_nodes(bed.host(1))) == ["node1", "node3", "node4"]
        bed.host(2).run("sed -i s/absent/repo/ /etc/apt/sources.list.d/probe.list")
        kept.timed("patch and reboot three nodes", "reboot")
    assert [old != new for old, new in zip(halfway, boots(), strict=True)] == [False, True, True, True]
    for name in ready_nodes(bed.host(1)):
        assert lab.run("ssh", "lab", name, "dpkg-query", "-W", "probe").stdout == "probe\t2\n"
    assert len(ready_nodes(bed.host(1))) == 4
    kept.check(bed.hosts)
