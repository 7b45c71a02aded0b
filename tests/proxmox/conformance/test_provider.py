"""Requests spelt as the proxmoxve provider spells them, and the whole configuration that they leave."""

import re
from urllib.parse import quote

from tests.proxmox.lab import KEY

OPTIONS = "aio=io_uring,backup=1,iothread=1,ssd=0,discard=on,cache=none,replicate=1"
SORTED = "aio=io_uring,backup=1,cache=none,discard=on,iothread=1,replicate=1,size={},ssd=0"
KEPT_AS_SENT = {
    **{"agent": "enabled=0,fstrim_cloned_disks=0,type=virtio", "balloon": 0, "boot": "order=scsi0", "ciupgrade": 0},
    **{"ciuser": "ops", "cores": 2, "cpu": "x86-64-v2-AES", "hotplug": "disk,usb", "memory": "128", "numa": 0},
    **{"ipconfig0": "gw=192.0.2.1,ip=192.0.2.11/24", "nameserver": "192.0.2.53 192.0.2.54", "onboot": 0},
    **{"ostype": "l26", "scsihw": "virtio-scsi-single", "serial0": "socket", "sockets": 1},
    **{"description": "web-1, generation 1.\n\nkubestrata:5e1f:web-1:1", "sshkeys": quote(KEY, safe="")},
}


def devices(place):
    nic = f"model=virtio,bridge={place.bridge},firewall=0,tag=20,mtu=1400"
    return {"ide0": "file=none,media=cdrom,", "ide2": f"file={place.local_storage}:cloudinit,", "net0": nic}


def shape(vm):
    """Without the ids, and with volumes and MAC addresses under names that are the same everywhere."""

    def plain(text):
        return re.sub(r"(\w\w:){5}\w\w", "MAC", re.sub(rf"^\S*vm-{vm.id}-([-\w]+)[.\w]*", r"\1", text))

    ids = ("name", "digest", "meta", "smbios1", "vmgenid")
    config = {key: value for key, value in vm.config.items() if key not in ids}
    return {key: plain(value) if isinstance(value, str) else value for key, value in config.items()}


def test_a_vm_from_an_image(scratch, root, place):
    local, mapping = place.local_storage, scratch.mapping()
    further = {"acpi": 1, "bios": "ovmf", "keyboard": "en-us", "machine": "q35", "protection": 0, "startup": "order=3"}
    further |= {"tablet": 1, "template": 0, "hostpci0": f"mapping={mapping},pcie=1,rombar=1,x-vga=0"}
    vm = scratch.vm(
        efidisk0=f"file={local}:1,format=raw,efitype=4m,pre-enrolled-keys=0",
        scsi0=f"file={local}:0,import-from={scratch.image()},size={8 * 2**30},{OPTIONS}",
        scsi1=f"file={local}:1,size={2**30},{OPTIONS}",
        **KEPT_AS_SENT | further | devices(place),
    )
    root.put(f"{vm}/resize", disk="scsi0", size=8 * 2**30)
    config = shape(vm)
    assert config.pop("efidisk0").startswith("disk-0,efitype=4m,pre-enrolled-keys=0,size=")
    assert config == KEPT_AS_SENT | further | {
        "scsi0": f"disk-1,{SORTED.format('8G')}",
        "scsi1": f"disk-2,{SORTED.format('1G')}",
        "ide0": "none,media=cdrom",
        "ide2": "cloudinit,media=cdrom",
        "net0": f"virtio=MAC,bridge={place.bridge},firewall=0,mtu=1400,tag=20",
    }


def test_a_clone_and_its_settings(scratch, root, place):
    local, nic = place.local_storage, f"virtio,bridge={place.bridge}"
    vm = scratch.clone(scratch.template(scsi0=f"{local}:1", ide2=f"{local}:cloudinit", net0=nic, net1=nic, vga="std"))
    vm.set(delete="ide2")
    vm.set(delete=",".join([*(f"net{n}" for n in range(1, 32)), "serial1"]), **KEPT_AS_SENT | devices(place))
    vm.set(scsi0=f"file={vm.config['scsi0'].partition(',')[0]},size={2**30},{OPTIONS}")
    root.put(f"{vm}/resize", disk="scsi0", size=2 * 2**30)
    vm.set(boot="order=scsi0")
    assert shape(vm) == KEPT_AS_SENT | {
        "scsi0": f"disk-0,{SORTED.format('2G')}",
        "ide0": "none,media=cdrom",
        "ide2": "cloudinit,media=cdrom",
        "net0": f"virtio=MAC,bridge={place.bridge},firewall=0,mtu=1400,tag=20",
        "vga": "std",
    }


def test_a_cd_drive_that_is_sent_unchanged_joins_a_running_vms_next_boot_order(scratch, root, place):
    vm = scratch.vm(scsi0=f"{place.local_storage}:1", ide0="none,media=cdrom", boot="order=scsi0").start()
    vm.set(ide0="file=none,media=cdrom,")
    assert (vm.config["boot"], vm.waiting) == ("order=scsi0;ide0", {"boot"})
    vm.set(boot="order=scsi0")
    assert vm.waiting == set()


def test_a_rules_empty_fields_are_dropped(scratch, root):
    rules = f"{scratch.vm()}/firewall/rules"
    given = {"action": "ACCEPT", "comment": "SSH", "dport": "22", "enable": 1, "proto": "tcp", "type": "in"}
    root.post(rules, **given, dest="", macro="", source="", sport="")
    (rule,) = root.get(rules)
    assert {key: value for key, value in rule.items() if key != "digest"} == given | {"pos": 0}
