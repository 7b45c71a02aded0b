"""What a VM's next boot gets from cloud-init: no withdrawn key, no upgrade, and no new instance without an edit."""

from urllib.parse import quote

import pytest

from kubestrata.base.changes import FieldChange
from kubestrata.doctor.proxmox import check_proxmox
from kubestrata.proxmox.saved import SavedVms
from tests.proxmox.lab import KEY, OTHER_KEY
from tests.proxmox.mocks import apply, declare
from tests.proxmox.simulator import seed
from tests.proxmox.tofu import address, live
from tests.support.state import snapshot


@pytest.fixture
def saved(lab, pve):
    """A VM as the first release made it, which upgrades its packages."""
    lab.pool("web", 1)
    lab.edit({"ssh.public_keys": [KEY, OTHER_KEY]})
    saved = apply(lab, pve)
    del pve.guests[201].config["ciupgrade"]
    return saved


def next_boot(pve):
    return seed(pve, pve.guests[201])


def up(lab, saved):
    """Makes our own writes. The provider's are left out."""
    run = declare(lab, saved)
    if "change_seed/web-1" in run.hooks:
        run.call_hook("change_seed/web-1")
    return run


def test_a_new_vm_upgrades_no_packages_unless_asked(lab, pve):
    lab.pool("web", 2)
    lab.edit({"nodes.web-2.vm.extra.initialization.upgrade": True})
    saved = apply(lab, pve)
    assert ["package_upgrade" in seed(pve, pve.guests[n])["user-data"] for n in (201, 202)] == [False, True]
    lab.edit({"nodes.web-2.vm.name": "renamed"})
    assert "seed/web-2" not in declare(lab, saved).inputs


def test_a_withdrawn_key_leaves_the_seed_at_once(lab, pve, saved):
    lab.edit({"ssh.public_keys": [OTHER_KEY]})
    run = up(lab, saved)
    pve.hosts["pve1"].dns = "127.0.0.54"  # a new instance that nobody asked us for
    data = next_boot(pve)["user-data"]
    assert (KEY in data, OTHER_KEY in data, "package_upgrade" in data) == (False, True, False)
    assert [urn.rpartition("::")[2] for urn in run.requests["vm/web-1"].dependencies].count("seed/web-1") == 1
    assert "initialization.userAccount" in run.requests["vm/web-1"].ignoreChanges, "the provider would want a restart"
    assert (
        run.saved["machine/web-1"].outputs["record"]["restart"] == saved["machine/web-1"].outputs["record"]["restart"]
    )

    again = declare(lab, run.saved)
    assert (again.inputs["seed/web-1"], "change_seed/web-1" in again.hooks) == (run.inputs["seed/web-1"], False)


EDITS = {
    "name": ({"nodes.web-1.vm.name": "renamed"}, False),
    "dns": ({"proxmox.network.dns": ["127.0.1.2"]}, True),
    "further address": ({"nodes.web-1.vm.nics.net1": {"bridge": "vmbr1", "address": "127.0.2.1/24"}}, True),
    "mac": ({"proxmox.extra.network_devices": [{"mac_address": "BC:24:11:AA:AA:AA"}]}, False),
    "ipv6": ({"proxmox.extra.initialization.ip_configs": [{"ipv6": {"address": "auto"}}]}, True),
}


@pytest.mark.parametrize(("edit", "by_the_provider"), EDITS.values(), ids=EDITS)
def test_an_edit_that_makes_a_new_instance_mends_the_seed(lab, pve, saved, edit, by_the_provider):
    pve.guests[201].config["sshkeys"] = quote("ssh-ed25519 AAAAremoved long@ago", safe="")
    lab.edit(edit)
    run = up(lab, saved)
    data = next_boot(pve)["user-data"]
    assert ("removed" in data, KEY in data, "package_upgrade" in data, run.warnings) == (False, True, False, [])
    # With a cloud-init edit of its own, the provider would send the keys that it read before.
    assert ("initialization.userAccount" not in run.requests["vm/web-1"].ignoreChanges) == by_the_provider


NO_OCCASION = {
    "nothing": ({}, {}),
    "a further key": ({"ssh.public_keys": [KEY, OTHER_KEY, "ssh-ed25519 " + KEY.split()[1][:-1] + "C third"]}, {}),
    "a key's comment": ({"ssh.public_keys": [KEY.replace("first", "new"), OTHER_KEY]}, {}),
    "a restart": ({"proxmox.memory": "8Gi", "proxmox.network.mtu": 1400}, {}),
    "a name set back": ({}, {"name": "renamed"}),
    "an address set back": ({}, {"ipconfig0": "ip=127.0.1.77/24,gw=127.0.1.1"}),
}


@pytest.mark.parametrize(("edit", "outside"), NO_OCCASION.values(), ids=NO_OCCASION)
def test_nothing_else_touches_the_seed(lab, pve, saved, edit, outside):
    lab.edit(edit)
    pve.guests[201].config |= outside
    run = up(lab, saved)
    assert (pve.writes, "upgrade" in run.inputs["vm/web-1"]["initialization"]) == ([], False)
    assert "initialization.userAccount" in run.requests["vm/web-1"].ignoreChanges


def test_what_an_earlier_release_left_is_named_with_its_cure(lab, pve, saved):
    lab.edit({"ssh.public_keys": [OTHER_KEY]})
    del saved["machine/web-1"].outputs["record"]["keys"]
    (warning,) = up(lab, saved).warnings
    assert "first@example.net" in warning and warning.endswith("qm set 201 --delete sshkeys --ciupgrade 0")
    assert pve.writes == []
    found = check_proxmox(lab.spec, lab.secrets, SavedVms.read(snapshot(saved)))
    assert [each.command for each in found if each.subject == "cloud-init"] == ["qm set 201 --ciupgrade 0"]

    # Had the key been there at that release's last `up`, the cluster's record would say so.
    found = check_proxmox(lab.spec, lab.secrets, SavedVms.read(snapshot(saved), {"web-1": [KEY, OTHER_KEY]}))
    assert [each.text for each in found if each.status != "ok"] == []


def test_an_adopted_vm_loses_just_a_key_that_the_file_withdrew(lab, pve):
    guest = live(pve, 201, "web-1", ipconfig0="ip=dhcp", sshkeys=quote(f"{KEY}\n{OTHER_KEY}", safe=""), ciupgrade=None)
    vm = {"id": 201, "cores": 4, "cpu_type": "host", "memory": 8192, "disk": 40, "tags": ["k8s"]}
    lab.edit({"adopted": True, "nodes.web-1": {"ip": address(201), "vm": vm}})
    saved = up(lab, None).saved
    saved["vm/web-1"].outputs.update(vmId=201, rebootAfterUpdate=True, disks=[{"interface": "scsi0"}])
    assert (up(lab, saved).warnings, pve.writes) == ([], [])

    lab.edit({"ssh.public_keys": None})
    assert up(lab, saved).changes["seed/web-1"] == [
        FieldChange("keys", [KEY, OTHER_KEY], [OTHER_KEY]),
        FieldChange("upgrade_packages", True, False),
    ]
    assert (guest.config["sshkeys"], guest.config["ciupgrade"]) == (quote(OTHER_KEY, safe=""), 0)
