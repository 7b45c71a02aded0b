"""Each row of the table of VM keys, from the file to the provider, the restart, the drift check and the import.

A new key gets a line in SAMPLES.
"""

from functools import reduce

import pytest

from kubestrata.base.data import dig
from kubestrata.drift.machines import observe_machines
from kubestrata.importing.move import make_draft
from kubestrata.proxmox.settings import needs_restart
from kubestrata.proxmox.upkeep import restart_digest
from kubestrata.spec.vms.keys import VmSettings
from kubestrata.spec.vms.setting import settings_of
from tests.proxmox.mocks import apply, declare
from tests.proxmox.tofu import bpg, write_state
from tests.support.state import snapshot

# A value; the provider's argument; what Proxmox then has; whether it takes a restart.
SAMPLES = {
    "cores": (6, "cpu.cores", {"cores": 6}, True),
    "cpu_type": ("kvm64", "cpu.type", {"cpu": "kvm64,flags=+aes"}, True),
    "memory": (5000, "memory.dedicated", {"memory": "current=5000"}, True),
    "machine": ("q35", "machine", {"machine": "q35"}, True),
    "bios": ("ovmf", "bios", {"bios": "ovmf"}, True),
    "tags": (["a", "b"], "tags", {"tags": "b;a"}, False),
    "pool": ("k8s", "pool_id", {"pool": "k8s"}, False),
    "on_boot": (False, "on_boot", {"onboot": 0}, False),
}
# These make or remove devices, or count only when a VM is made, and each has code of its own.
NO_ROWS = {"template", "image", "disk", "storage", "disks", "network", "nics", "pci", "vendor_data", "extra"}
each_key = pytest.mark.parametrize(
    ("key", "value", "argument", "config", "restart"), [(k, *v) for k, v in SAMPLES.items()]
)


def test_every_key_has_a_row_and_a_sample():
    assert settings_of(VmSettings).keys() == VmSettings.model_fields.keys() - NO_ROWS == SAMPLES.keys()


@each_key
def test_the_key_reaches_the_provider_and_restarts_as_its_row_says(lab, key, value, argument, config, restart):
    lab.pool("web", 1)
    before = restart_digest(lab.spec.cluster, lab.spec.nodes[0])
    lab.edit({f"proxmox.{key}": value})
    path = [name[0] + name.title().replace("_", "")[1:] for name in argument.split(".")]
    assert dig(declare(lab).inputs["vm/web-1"], *path) == value
    assert (restart_digest(lab.spec.cluster, lab.spec.nodes[0]) != before, needs_restart(key)) == (restart, restart)


@each_key
def test_drift_is_found_until_proxmox_has_the_value(lab, pve, key, value, argument, config, restart):
    lab.pool("web", 1)
    apply(lab, pve)
    guest = pve.guests.pop(201)
    lab.edit({f"proxmox.{key}": value})
    saved = snapshot(declare(lab).saved)
    pve.guests[201] = guest
    pve.pools.add("k8s")
    assert [(each.field, each.declared) for each in observe_machines(lab.spec, lab.secrets, saved)] == [(key, value)]
    guest.config |= {name: text for name, text in config.items() if name != "pool"}
    guest.pool = config.get("pool")
    assert observe_machines(lab.spec, lab.secrets, saved) == []


@each_key
def test_the_key_is_imported(tmp_path, key, value, argument, config, restart):
    values, (*blocks, name) = bpg(201, "a"), argument.split(".")
    reduce(lambda holder, block: holder[block][0], blocks, values)[name] = value
    state = write_state(tmp_path, {"proxmox_virtual_environment_vm.a": values})
    assert make_draft("lab", tmp_path, states=[state]).cluster["proxmox"][key] == value
