"""What `doctor` reports, before anything is made."""

import re

import pytest

from kubestrata.base.layout import PACKAGE
from kubestrata.base.secrets import SSH_KEY, Secrets
from kubestrata.doctor.proxmox import check_proxmox
from kubestrata.doctor.ssh import check_ssh
from kubestrata.proxmox.privileges import ROLES
from kubestrata.proxmox.saved import SavedVms
from tests.proxmox.lab import IMAGE, KEY
from tests.proxmox.mocks import apply
from tests.proxmox.simulator import serve
from tests.proxmox.simulator.model import GIB
from tests.support.sshd import Hosts


def findings(lab):
    return list(check_proxmox(lab.spec, lab.secrets, SavedVms()))


def troubles(found):
    return [str(finding) for finding in found if finding.status != "ok"]


def test_a_sound_site_passes_every_check(lab, pve):
    lab.pool("web", 2)
    found = findings(lab)
    assert troubles(found) == []
    subjects = {"api", "certificate", "privileges", "template", "ids", "bridge", "capacity", "storage"}
    assert {finding.subject for finding in found} == subjects
    assert "ok    storage: local-lvm on pve2 needs 32 GiB more, and has 8192 GiB free" in map(str, found)
    assert pve.writes == []


def thick(pve):
    pve.storages["local-lvm"].kind = "lvm"


TROUBLES = {
    "old": ({}, lambda pve: setattr(pve, "version", "8.3.5"), "FAIL  api: .* Upgrade it to 8.4"),
    "token": ({}, lambda pve: setattr(pve.access, "secret", "new"), "FAIL  api: .* does not accept the token"),
    "untrusted": ({"proxmox.ca_file": None}, None, "FAIL  api: the certificate .* is not trusted"),
    "insecure": ({"proxmox.ca_file": None, "proxmox.insecure": True}, None, "warn  certificate: not checked"),
    "template": ({"proxmox.template": "debian"}, None, "FAIL  vms: there is no template debian"),
    "storage": ({"proxmox.storage": "fast"}, None, "FAIL  vms: pve1 has no storage fast"),
    "id": ({}, lambda pve: pve.add_guest(201, "pve2", {"name": "nas"}), "FAIL  vms: the id 201 .* taken by nas"),
    "bridge": ({"proxmox.network.bridge": "vmbr7"}, None, "FAIL  bridge: pve1 has no vmbr7 .* vmbr0, vmbr1"),
    "pool": ({"proxmox.pool": "k8s"}, None, "FAIL  pool: .*\n +pvesh create /pools --poolid k8s"),
    "pci": ({"proxmox.pci.hostpci0.mapping": "gpu"}, lambda pve: pve.mappings.update(gpu=["pve2"]), "FAIL  pci: "),
    "snippet": ({"proxmox.vendor_data": "local:snippets/v.yaml"}, None, "FAIL  snippet: pve1 has no local:snip"),
    "cores": ({"proxmox.cores": 64}, None, "FAIL  capacity: web-1 cannot start with 64 cores: pve1 has 32"),
    "sockets": ({"proxmox.extra.cpu.sockets": 17}, None, "FAIL  capacity: web-1 cannot start with 34 cores"),
    "memory": ({}, lambda pve: setattr(pve.hosts["pve1"], "memory", 3 * GIB), "FAIL  capacity: pve1 needs 4.0 GiB"),
    "thin": ({"proxmox.disk": "9Ti"}, None, "warn  storage: local-lvm on pve1 needs 9216 GiB"),
    "thick": ({"proxmox.disk": "9Ti"}, thick, "FAIL  storage: local-lvm on pve1 needs 9216 GiB"),
}


@pytest.mark.parametrize(("edit", "disturb", "pattern"), TROUBLES.values(), ids=TROUBLES)
def test_each_trouble_is_one_finding(lab, pve, edit, disturb, pattern):
    lab.pool("web", 1)
    lab.edit(edit)
    if disturb:
        disturb(pve)
    (trouble,) = troubles(findings(lab))
    assert re.match(pattern, trouble), trouble


def test_a_certificate_near_its_end_and_a_server_that_is_down(lab, pve, tmp_path):
    lab.pool("web", 1)
    with serve(pve, tmp_path, days=9):
        lab.site.write("pve-ca.pem", pve.ca)
        lab.edit({"proxmox.endpoint": pve.endpoint})
        assert [trouble[:26] for trouble in troubles(findings(lab))] == ["warn  certificate: expires"]
    assert [trouble[:34] for trouble in troubles(findings(lab))] == ["FAIL  api: Proxmox does not answer"]


EVERYWHERE = {"/storage/local-lvm": {"PVEDatastoreUser"}, "/sdn/zones/localnetwork/vmbr0": {"PVESDNUser"}}
IN_A_POOL = {"/pool/k8s": {"KubestrataVM", "PVEPoolUser"}}
TEMPLATE = {"/vms/9000": {"KubestrataTemplate"}}
LEAST = {
    "plain": ({}, {"/vms": {"KubestrataVM"}, **TEMPLATE}),
    "other host": ({"host": "pve2"}, {"/vms": {"KubestrataVM", "KubestrataMigrate"}, **TEMPLATE}),
    "pool": ({"pool": "k8s", "vendor_data": "local:snippets/v.yaml"}, IN_A_POOL | TEMPLATE),
    "image": (
        {"pool": "k8s", "image": IMAGE, "tags": ["a"], "extra": {"startup": {"order": 1}}},
        {"/storage/local": {"KubestrataImages"}, "/nodes/pve1": {"KubestrataDownload"}, "/": {"KubestrataStartup"}}
        | IN_A_POOL,
    ),
    "template's devices": (
        {"pool": "k8s", "template": 9001},
        {"/sdn/zones/localnetwork/vmbr1": {"PVESDNUser"}, "/mapping/pci/gpu": {"PVEMappingUser"}}
        | {"/vms/9001": {"KubestrataTemplate"}, **IN_A_POOL},
    ),
}


@pytest.mark.parametrize(("vm", "grants"), LEAST.values(), ids=LEAST)
def test_the_printed_commands_grant_what_is_missing_and_no_more(lab, pve, vm, grants):
    pve.pools.add("k8s")
    pve.add_template(9001, "gpu", net1="virtio=BC:24:11:00:00:01,bridge=vmbr1", hostpci0="mapping=gpu")
    pve.access.entries.clear()
    lab.pool("web", 1, vm=vm)
    assert lab.grant_what_doctor_asks(pve) == []
    assert pve.access.entries == EVERYWHERE | grants
    assert "Sys.Modify" not in pve.access.privileges("/nodes/pve2")
    assert not [each for each in findings(lab) if each.subject == "snippet" and each.status != "ok"]


def test_a_grant_on_the_vm_itself_does_not_serve_its_successor(lab, pve):
    lab.pool("web", 1)
    saved = apply(lab, pve)
    pve.access.entries.clear()
    pve.access.pveum(lab.command("/vms/201", "KubestrataVM"))
    assert (lab.grant_what_doctor_asks(pve, saved), "/vms" in pve.access.entries) == ([], False)
    lab.edit({"nodes.web-1.generation": 2})
    assert (lab.grant_what_doctor_asks(pve, saved), pve.access.entries["/vms"]) == ([], {"KubestrataVM"})


def test_a_missing_privilege_is_named_with_its_line(lab, pve):
    lab.pool("web", 1)
    pve.access.roles["Almost"] = pve.access.roles["Administrator"] - {"SDN.Use"}
    pve.access.entries = {"/": {"Almost"}}
    assert troubles(findings(lab))[0] == (
        "FAIL  privileges: the token lacks SDN.Use on /sdn/zones/localnetwork/vmbr0. As root on a host, run:\n"
        "        pveum acl modify /sdn/zones/localnetwork/vmbr0 --roles PVESDNUser"
        " --users kubestrata@pve --tokens 'kubestrata@pve!pulumi'"
    )


def test_the_manual_gives_the_roles_that_doctor_asks_for():
    manual = (PACKAGE.parent / "docs/proxmox.md").read_text()
    documented = {role: tuple(names.split(",")) for role, names in re.findall(r"role add (\w+) --privs (\S+)", manual)}
    assert documented == {role: names for role, names in ROLES.items() if role.startswith("Kubestrata")}


def test_ssh_to_machines_that_exist_and_addresses_that_must_be_free(lab, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBESTRATA_SSH_KEY", raising=False)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with Hosts(tmp_path / "hosts") as hosts:
        for n, name in enumerate(("fine", "locked", "swapped", "squatted", "vacant"), 1):
            vm = {"vm": {"id": 200 + n}} if n > 3 else {}
            lab.edit({f"nodes.{name}": hosts.add(name, f"127.0.1.1{n}").node(**vm)})
        hosts.install("sudo", "#!/bin/sh\n")
        hosts.install("python3", "#!/bin/sh\n")
        hosts.by_name["locked"].authorized_keys.write_text(KEY)
        hosts.by_name["vacant"].stop()
        secrets = Secrets("lab", {SSH_KEY: hosts.private_key.read_text()})
        key, *nodes = check_ssh(lab.spec, secrets, {"swapped": KEY.rpartition(" ")[0]}, made=())
        assert "would lock you out" in key.text
        expected = ["lets us in", "Permission denied", "another host key", "already answers at 127.0.1.14"]
        assert all(words in finding.text for words, finding in zip(expected, nodes, strict=True)), nodes
        assert [finding.status for finding in nodes] == ["ok", "FAIL", "FAIL", "FAIL"]

        lab.edit({"ssh.public_keys": [hosts.public_key]})
        assert next(check_ssh(lab.spec, secrets, {}, made=())).status == "ok"
