"""A stopped VM's settings: their form, their privileges and the boot order."""

import re

import pytest

from tests.proxmox.conformance.client import denied, refused

CD = "none,media=cdrom"
NEEDS = {
    "VM.Config.CPU": {"cores": 2, "sockets": 1, "cpu": "host", "numa": 1, "cpuunits": 100, "cpulimit": 1, "vcpus": 1},
    "VM.Config.Memory": {"memory": 128, "balloon": 0},
    "VM.Config.HWType": {
        **{"scsihw": "virtio-scsi-single", "hotplug": "disk,usb", "machine": "q35", "vga": "serial0"},
        **{"serial0": "socket", "tablet": 0, "acpi": 1},
    },
    "VM.Config.Options": {
        **{"agent": "1", "bios": "ovmf", "description": "text", "keyboard": "en-us", "onboot": 0, "ostype": "l26"},
        **{"protection": 0, "tags": "conformance"},
    },
    "VM.Config.CDROM": {"ide3": CD},
    "VM.Config.Disk": {"boot": "order=ide0"},
}
CLOUD_INIT = {"ciuser": "ops", "ciupgrade": 0, "nameserver": "192.0.2.53", "ipconfig0": "ip=dhcp"}
EVERY = [*NEEDS, "VM.Config.Cloudinit", "VM.Config.Network"]


@pytest.mark.parametrize("privilege", NEEDS)
def test_a_setting_needs_its_own_privilege_and_no_other(scratch, privilege):
    vm = scratch.vm(ide0=CD)
    without = scratch.token({vm.acl: " ".join(other for other in EVERY if other != privilege)})
    for key, value in NEEDS[privilege].items():
        with denied(vm.acl, privilege):
            without.put(f"{vm}/config", **{key: value})
    scratch.token({vm.acl: privilege}).put(f"{vm}/config", **NEEDS[privilege])
    assert vm.config.keys() >= NEEDS[privilege].keys()


@pytest.mark.parametrize("privilege", ["VM.Config.Cloudinit", "VM.Config.Network"])
def test_cloud_init_settings_need_either_of_two_privileges(scratch, privilege):
    vm = scratch.vm()
    token = scratch.token({vm.acl: "VM.Config.Options"})
    with denied(vm.acl, "VM.Config.Cloudinit|VM.Config.Network"):
        token.put(f"{vm}/config", **CLOUD_INIT)
    scratch.grant(token, vm.acl, privilege)
    token.put(f"{vm}/config", **CLOUD_INIT)
    assert CLOUD_INIT.items() <= vm.config.items()


def test_the_start_order_needs_the_right_to_modify_the_cluster(scratch):
    vm = scratch.vm(startup="order=1")
    token = scratch.token({vm.acl: "VM.Config.Options"})
    for change in ({"startup": "order=1"}, {"delete": "startup"}):
        with denied("/", "Sys.Modify"):
            token.put(f"{vm}/config", **change)
    scratch.assign(token, "/", scratch.role("Sys.Modify"), propagate=0)
    token.put(f"{vm}/config", startup="order=2")
    assert vm.config["startup"] == "order=2"


def test_some_settings_are_roots_alone_even_to_remove(scratch, place):
    vm, token = scratch.vm(hookscript=place.snippet), scratch.token()
    scratch.assign(token, vm.acl, "Administrator")
    for key in ("hookscript", "args", "affinity", "hugepages", "arch", "lock"):
        with refused(500, f"only root can set '{key}' config"):
            token.put(f"{vm}/config", delete=key)
    with refused(500, "only root can set 'hostpci0' config for non-mapped devices"):
        token.put(f"{vm}/config", hostpci0="0000:01:00")
    with refused(500, "only root can modify 'serial1' config for real devices"):
        token.put(f"{vm}/config", serial1="/dev/ttyS0")
    with refused(400, "skiplock: Only root may use this option"):
        token.put(f"{vm}/config", cores=2, skiplock=1)
    with denied("/", "Sys.Console"):
        token.put(f"{vm}/config", ide3="cdrom,media=cdrom")


def test_a_nic_needs_the_vlan_that_it_leaves_and_the_one_that_it_joins(scratch, place):
    vm, bridge = scratch.vm(net0=f"virtio,bridge={place.bridge},tag=30"), f"/sdn/zones/localnetwork/{place.bridge}"
    token = scratch.token({vm.acl: "VM.Config.Network"})
    for vlan in (31, 30):
        with denied(f"{bridge}/{vlan}", "SDN.Use"):
            token.put(f"{vm}/config", net0=f"virtio,bridge={place.bridge},tag=31")
        scratch.grant(token, f"{bridge}/{vlan}", "SDN.Use")
    token.put(f"{vm}/config", net0=f"virtio,bridge={place.bridge},tag=31")


def test_a_device_needs_its_mapping(scratch):
    vm, mapping = scratch.vm(), scratch.mapping()
    token = scratch.token({vm.acl: "VM.Config.HWType"})
    with denied(f"/mapping/pci/{mapping}", "Mapping.Use"):
        token.put(f"{vm}/config", hostpci0=f"mapping={mapping}")
    scratch.grant(token, f"/mapping/pci/{mapping}", "Mapping.Use")
    token.put(f"{vm}/config", hostpci0=f"mapping={mapping}")


def test_values_come_back_in_proxmoxs_own_form(scratch):
    vm = scratch.vm()
    vm.set(
        cores=2, memory=128, onboot=0, agent=1, cpulimit=2, tags="web,db;web", cipassword="secret", description="a\nb"
    )
    wanted = {"cores": 2, "memory": "128", "onboot": 0, "agent": "1", "cpulimit": "2", "tags": "db;web"}
    wanted |= {"cipassword": "*" * 10, "description": "a\nb"}
    config = vm.config
    assert {key: config[key] for key in wanted} == wanted


def test_a_nic_keeps_its_address_only_if_it_is_given_again(scratch, place):
    vm = scratch.vm(net0=f"model=virtio,tag=30,bridge={place.bridge},firewall=1")
    mac = re.fullmatch(rf"virtio=([0-9A-F:]{{17}}),bridge={place.bridge},firewall=1,tag=30", vm.config["net0"])[1]
    vm.set(net0=f"model=virtio,macaddr={mac},bridge={place.bridge}")
    assert vm.config["net0"] == f"virtio={mac},bridge={place.bridge}"
    vm.set(net0=f"virtio,bridge={place.bridge}")
    assert mac not in vm.config["net0"]


def test_a_bad_request_changes_nothing(scratch):
    vm = scratch.vm()
    before = vm.config
    for change, status, words in (
        ({"kores": 2}, 400, "kores: property is not defined in schema"),
        ({"cores": "two"}, 400, "cores: type check ('integer') failed"),
        ({"name": f"{scratch.prefix}_1"}, 400, "name: invalid format"),
        ({"cores": 2, "delete": "cores"}, 400, "you can't use '-cores' and -delete cores' at the same time"),
        ({"balloon": 128}, 500, "balloon value too large"),
    ):
        with refused(status, words):
            vm.set(onboot=0, **change)
    with refused(500, "no options specified"):
        vm.set()
    vm.set(delete="nameserver")
    assert vm.config == before


def test_a_new_cd_drive_joins_the_boot_order_and_a_removed_device_leaves_it(scratch, place):
    vm = scratch.vm(net0=f"virtio,bridge={place.bridge}", boot="order=net0")
    vm.set(ide2=f"{place.local_storage}:cloudinit", ide3=CD)
    assert vm.config["boot"] == "order=net0;ide3"
    vm.set(delete="net0")
    assert vm.config["boot"] == "order=ide3"
    with refused(500, "invalid bootorder: device 'scsi0' does not exist"):
        vm.set(boot="order=scsi0")


def test_a_cd_drive_may_undo_the_boot_order_that_is_sent_with_it(scratch, place):
    """Proxmox takes a request's keys in any order."""

    def outcome():
        vm.set(boot="order=net0")
        vm.set(ide3=CD, boot="order=net1")
        return vm.config["boot"]

    vm = scratch.vm(net0=f"virtio,bridge={place.bridge}", net1=f"virtio,bridge={place.bridge}")
    assert next((order for _ in range(40) if (order := outcome()) != "order=net1"), None) == "order=net0;ide3"
    vm.set(boot="order=net1")
    assert vm.config["boot"] == "order=net1"
