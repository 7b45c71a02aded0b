"""Outside changes to VMs: what the observer finds, and what the program does about them."""

import json
import subprocess
import sys
import time

import pytest

from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.drift.machines import observe_machines
from kubestrata.proxmox.upkeep import restart_digest
from kubestrata.spec.drift import not_ignored
from tests.proxmox.mocks import apply, declare
from tests.support.sshd import Hosts
from tests.support.state import snapshot

VM = {
    "disks": {"scsi1": {"size": 10}},
    "network": {"vlan": 20, "dns": ["127.0.1.2"]},
    "nics": {"net1": {"bridge": "vmbr1"}},
    "tags": ["b", "a"],
}
NIC = {"bridge": "vmbr1", "vlan": None, "mtu": None, "model": "virtio", "firewall": False, "disconnected": False}


@pytest.fixture
def saved(lab, pve):
    lab.pool("web", 2, vm=VM)
    return apply(lab, pve)


def observe(lab, saved):
    return observe_machines(lab.spec, lab.secrets, snapshot(saved))


def brief(findings):
    return [(one.field, one.declared, one.live, one.repairable) for one in findings]


def change(pve, vm_id=201, **values):
    """As an edit that has taken effect. A pair replaces text, and None deletes."""
    guest = pve.guests[vm_id]
    for key, value in values.items():
        if key in ("host", "running", "pool"):
            setattr(guest, key, value)
        elif value is None:
            del guest.config[key]
        else:
            guest.config[key] = guest.config[key].replace(*value) if isinstance(value, tuple) else value


def restarts(lab, before, run):
    """Whether the planner is given a reason to roll a restart of web-1."""
    digest = restart_digest(lab.spec.cluster, run.nodes["web-1"])
    return digest != before["machine/web-1"].outputs["record"]["restart"]


# The change; the finding; whether undoing it takes a restart.
REPAIRED = [
    ({"running": False}, ("running", True, False), False),
    ({"cores": 8}, ("cores", 2, 8), True),
    ({"sockets": 2}, ("sockets", 1, 2), True),
    ({"memory": "8192"}, ("memory", 4096, 8192), True),
    ({"cpu": "host"}, ("cpu_type", "x86-64-v2-AES", "host"), True),
    ({"scsi1": ("10G", "4G")}, ("disks.scsi1.size", 10, 4), False),
    ({"net0": ("vmbr0", "vmbr1")}, ("network.bridge", "vmbr0", "vmbr1"), False),
    ({"net0": (",tag=20", "")}, ("network.vlan", 20, None), False),
    ({"net0": ("tag=20", "tag=20,link_down=1")}, ("network.disconnected", False, True), False),
    ({"net1": ("vmbr1", "vmbr1,mtu=1400")}, ("nics.net1.mtu", None, 1400), True),
    ({"net1": None}, ("nics.net1", NIC, None), True),
    ({"net2": "virtio=BC:24:11:00:10:01,bridge=vmbr1"}, ("nics.net2", None, NIC | {"address": None}), True),
    ({"ipconfig0": (".11/", ".77/")}, ("ip", "127.0.1.11/24", "127.0.1.77/24"), True),
    ({"ipconfig0": ("gw=127.0.1.1,", "")}, ("network.gateway", "127.0.1.1", None), True),
    ({"nameserver": "127.0.1.3"}, ("network.dns", ["127.0.1.2"], ["127.0.1.3"]), True),
    ({"onboot": None}, ("on_boot", True, False), False),
    ({"tags": "a"}, ("tags", ["a", "b"], ["a"]), False),
]
# The change; the finding; words of its advice; words of the preview's warning or refusal.
LEFT = [
    ({"host": "pve3"}, ("host", "pve1", "pve3"), "qm migrate 201 pve1", "web-1 has moved from pve1 to pve3"),
    ({"scsi0": ("local-lvm", "ceph")}, ("storage", "local-lvm", "ceph"), "201 scsi0 local-lvm", "is on ceph"),
    ({"scsi0": ("32G", "33280M")}, ("disk", 32, 32.5), "Declare disk: 33Gi", "Declare disk: 33Gi"),
    ({"scsi0": None}, ("disk", 32, None), "as scsi0 again", "has lost its boot disk"),
    (
        {"scsi1": None},
        ("disks.scsi1", {"size": 10, "storage": "local-lvm", "backup": True}, None),
        "as scsi1 again",
        "a blank disk takes its place",
    ),
]


def each_change(pve, cases):
    """One simulator serves them all."""
    guest = pve.guests[201]
    config = guest.config
    for edit, *rest in cases:
        guest.config, guest.host, guest.running = dict(config), "pve1", True
        change(pve, **edit)
        yield rest


def test_what_up_repairs_is_found_and_asked_for_again(lab, pve, saved):
    asked = declare(lab, saved).inputs["vm/web-1"]
    for expected, rolls in each_change(pve, REPAIRED):
        (finding,) = observe(lab, saved)
        assert (finding.layer, finding.kind, finding.address, finding.advice) == ("machines", "VM", "vm/web-1", "")
        assert brief([finding]) == [(*expected, True)]
        run = declare(lab, saved)
        assert (run.inputs["vm/web-1"], restarts(lab, saved, run)) == (asked, rolls), expected
    assert pve.writes == []


def test_the_rest_has_advice_and_is_said_in_the_preview(lab, pve, saved):
    for expected, advice, words in each_change(pve, LEFT):
        (finding,) = observe(lab, saved)
        assert brief([finding]) == [(*expected, False)]
        assert advice in finding.advice
        try:
            said = declare(lab, saved).warnings
        except Refused as refusal:
            said = refusal.reasons
        assert words in " ".join(said)


def test_other_spellings_and_others_settings_are_no_drift(lab, pve, saved):
    change(pve, memory="current=4096", cpu="x86-64-v2-AES,flags=+aes", tags="B a", agent="0", sockets=1, balloon=0)
    change(pve, scsi0=("32G", "32768M"), net1="model=virtio,macaddr=BC:24:11:00:10:01,bridge=vmbr1,firewall=0")
    change(pve, scsi7="ceph:vm-9999-pvc-1,size=1G", searchdomain="lan", description="Rewritten.", lock="backup")
    change(pve, ipconfig0="ip=127.0.1.11/24,gw=127.0.1.1", machine="q35", pool="other", parent="before-upgrade")
    lab.edit({"node_pools.web.vm.cores": 4, "node_pools.web.count": 3})  # not applied yet
    pve.exchanges.clear()
    assert observe(lab, saved) == []
    assert sorted(one.route.rpartition("/")[2] for one in pve.exchanges) == ["current"] * 2 + ["pending"] * 2 + [
        "resources"
    ]


def test_a_change_counts_while_it_or_its_undoing_waits_for_a_restart(lab, pve, saved):
    guest = pve.guests[201]
    guest.pending["memory"] = "8192"
    assert brief(observe(lab, saved)) == [("memory", 4096, 8192, True)]
    assert not restarts(lab, saved, declare(lab, saved))

    guest.config["memory"], guest.pending["memory"] = "8192", "4096"
    assert brief(observe(lab, saved)) == [("memory", 4096, 8192, True)]
    repaired = declare(lab, saved)
    assert restarts(lab, saved, repaired)
    assert repaired.warnings == ["web-1 restarts, to be rid of an outside change of memory."]

    guest.config["memory"] = guest.pending.pop("memory")
    assert not restarts(lab, repaired.saved, declare(lab, repaired.saved))


@pytest.mark.parametrize(
    ("state", "lock", "found"),
    [
        ("paused", None, "paused"),
        ("io-error", None, "io-error"),
        ("io-error", "backup", "io-error"),
        ("paused", "migrate", None),
        ("prelaunch", "backup", False),
    ],
)
def test_a_vm_whose_process_is_there_and_does_not_run_it(lab, pve, saved, state, lock, found):
    pve.lag()
    pve.guests[201].halted = state
    change(pve, **{"lock": lock} if lock else {})
    findings = observe(lab, saved)
    assert brief(findings) == ([] if found is None else [("running", True, found, not found)])
    if found:
        assert findings[0].advice.endswith("qm resume 201")
        assert declare(lab, saved).warnings == [f"web-1 does not run ({state}), and stays so. {findings[0].advice}"]


def test_a_move_stays_a_finding_until_the_file_has_it(lab, pve, saved):
    change(pve, host="pve3", scsi1=("local-lvm", "ceph"))
    saved = declare(lab, saved).saved
    assert [one.field for one in observe(lab, saved)] == ["host", "disks.scsi1.storage"]
    lab.edit({"nodes.web-1.vm": {"host": "pve3", "disks": {"scsi1": {"size": 10, "storage": "ceph"}}}})
    assert observe(lab, saved) == []
    run = declare(lab, saved)
    assert run.warnings == []
    change(pve, host="pve1")
    assert brief(observe(lab, run.saved)) == [("host", "pve3", "pve1", False)]


def test_a_vm_that_is_gone_is_found_after_a_refresh_dropped_it(lab, pve, saved):
    del pve.guests[201], saved["vm/web-1"]
    pve.add_guest(202, "pve1", {"name": "payroll"})
    gone, replaced = observe(lab, saved)
    assert brief([gone, replaced]) == [(None, {"id": 201}, None, False), (None, {"id": 202}, None, False)]
    assert "generation: 2" in gone.advice
    assert "now belongs to payroll" in replaced.advice


def test_the_task_list_says_who_it_was(lab, pve, saved):
    def task(kind, vm_id, user="root@pam"):
        done = pve.tasks[pve.start_task("pve1", kind, vm_id, lambda: None, user=user)]
        while not done.outcome:
            time.sleep(0.001)
        done.started = 1_800_000_000 + len(pve.tasks)

    def who():
        return {one.field: (one.changed_by, one.changed_at) for one in observe(lab, saved)}

    change(pve, running=False, cores=3, scsi0=("32G", "40G"))
    task("resize", 201, pve.access.token_id)
    task("qmshutdown", 201, "ops@pve!phone")
    task("qmstop", 202)
    unknown = dict.fromkeys(("running", "cores", "disk"), (None, None))
    assert who() == unknown | {"running": ("ops@pve!phone", "2027-01-15T08:00:02Z")}
    task("qmstart", 201)  # so the guest must have powered itself off
    assert who() == unknown
    task("qmigrate", 201)
    change(pve, host="pve2")
    assert who()["host"] == ("root@pam", "2027-01-15T08:00:05Z")
    pve.access.entries["/nodes"] = set()
    assert who()["host"] == (None, None)


@pytest.mark.parametrize(
    ("disturb", "words"),
    [
        (lambda pve: pve.access.entries.update({"/vms/202": set()}), "the token may not see web-2"),
        (lambda pve: pve.access.entries.update({"/pool/k8s": set()}), "the token may not see /pool/k8s"),
        (lambda pve: setattr(pve.hosts["pve2"], "online", False), "pve2, which is offline"),
        (lambda pve: pve.fail("GET .*/202/pending", "no quorum"), "500 no quorum"),
    ],
)
def test_a_look_that_fails_is_an_error(lab, pve, disturb, words):
    lab.pool("web", 2, vm={"pool": "k8s"})
    saved = apply(lab, pve)
    pve.access.entries["/pool/k8s"] = {"PVEPoolAdmin"}
    assert observe(lab, saved) == []
    disturb(pve)
    with pytest.raises(KubestrataError, match=words):
        observe(lab, saved)


def test_ignored_fields_are_not_repaired_but_an_edit_of_the_file_is_carried_out(lab, pve, saved):
    lab.ignore({"address": "vm/web-1", "fields": ["memory", "running", "host", "disk*", "network", "nics"]})
    change(pve, memory="8192", cores=3, host="pve3", scsi0=("32G", "40G"), scsi1=None, net0=(",tag=20", ""))
    change(pve, running=False, net2="virtio=BC:24:11:00:10:01,bridge=vmbr1")
    assert [one.field for one in not_ignored(observe(lab, saved), lab.spec.drift.ignore)] == ["cores"]
    run = declare(lab, saved)
    inputs = run.inputs["vm/web-1"]
    assert (inputs["memory"], inputs["cpu"]["cores"], inputs["started"]) == ({"dedicated": 8192}, 2, False)
    assert [disk["size"] for disk in inputs["disks"]] == [40]
    assert [warning[:29] for warning in run.warnings] == ["a disk of web-1 was detached."]
    assert [(nic["bridge"], nic.get("vlanId")) for nic in inputs["networkDevices"]] == [
        ("vmbr0", None),
        ("vmbr1", None),
        ("vmbr1", None),
    ]

    change(pve, running=True, cores=2)
    assert not restarts(lab, saved, declare(lab, run.saved))
    lab.edit({"nodes.web-1.vm.memory": "6Gi"})
    assert declare(lab, run.saved).inputs["vm/web-1"]["memory"] == {"dedicated": 6144}
    lab.edit({"nodes.web-1.vm.network.bridge": "vmbr1"})
    with pytest.raises(Refused, match=r"cannot change network\.bridge of web-1 and leave nics\.net2 alone"):
        declare(lab, run.saved)


def test_the_observer_loads_no_pulumi():
    code = "import sys, kubestrata.drift.machines; print([name for name in sys.modules if 'pulumi' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.engine
def test_up_repairs_exactly_what_is_called_repairable(plugin, lab, pve, tmp_path):
    """Through the whole stack, since a repair may take a restart."""

    def found():
        done = lab.site.run("drift", "--json", code=None)
        report = json.loads(done.stdout)
        assert (report["errors"], done.returncode) == ([], 2 if report["findings"] else 0)
        return {f"{one['name']} {one['field']}": one["repairable"] for one in report["findings"]}

    with Hosts(tmp_path / "hosts") as hosts:
        lab.site.env["KUBESTRATA_SSH_KEY"] = str(hosts.private_key)
        lab.edit({"ssh.public_keys": [hosts.public_key]})
        for n, name in enumerate("abc", 1):
            host = hosts.add(name, f"127.0.1.1{n}")
            node = host.node(vm={"id": 200 + n, **VM})
            node["host_vars"]["kubestrata_cloud_dir"] = str(host.home)
            lab.edit({f"nodes.{name}": node})
        lab.site.up()
        assert found() == {}

        lab.ignore({"address": "vm/c", "fields": ["memory", "disk", "network.vlan", "nics", "host"]})
        nic = "virtio=BC:24:11:00:10:01,bridge=vmbr1"
        change(pve, 201, memory="8192", sockets=2, net1=None, nameserver="127.0.1.3", scsi1=("10G", "4G"))
        change(pve, 202, running=False, host="pve1", net0=("vmbr0", "vmbr1,link_down=1"), net2=nic, tags="a", onboot=0)
        change(
            pve, 203, memory="8192", scsi0=("32G", "40G"), net0=("tag=20", "tag=30"), host="pve1", net2=nic, name="x"
        )
        fields = {
            "a": "memory sockets nics.net1 network.dns disks.scsi1.size",
            "b": "running network.bridge network.disconnected nics.net2 tags on_boot",
            "c": "name",
        }
        expected = {f"{name} {field}": True for name in fields for field in fields[name].split()} | {"b host": False}
        assert found() == expected
        lab.site.shell("pulumi", "refresh", "-fys", "lab-cluster")
        assert found() == expected

        preview = lab.site.shell("pulumi", "preview", "-s", "lab-cluster", "--expect-no-changes", code=None)
        assert preview.returncode and "b has moved from pve2 to pve1" in preview.output
        plan = lab.site.plan()
        changed = {change["address"]: change["fields"] for change in plan["changes"]}
        assert changed["vm/c"] == ["name"]
        assert {"vm/a", "vm/b"} < changed.keys()
        assert [(step["playbook"], step["limit"]) for step in plan["steps"]] == [("restart", ["a"])]

        lab.site.up()
        assert found() == {"b host": False}
        assert lab.fields() == {}
        kept = pve.named("c")
        assert (kept.config["memory"], kept.pending, kept.boots, kept.config["net2"]) == ("8192", {}, 1, nic)
