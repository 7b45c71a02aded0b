"""Which changes reach a running VM at once, and which wait for its next start."""

import pytest

MAC = "BC:24:11:00:00:01"


def test_some_settings_take_effect_at_once(scratch):
    vm = scratch.vm(balloon=32).start()
    changes = {"name": scratch.name(), "description": "text", "tags": "a", "onboot": 0, "protection": 1}
    changes |= {"startup": "order=1", "cpulimit": 1, "cpuunits": 200, "balloon": 48, "hotplug": "disk,usb"}
    changes |= {"ciuser": "ops", "ciupgrade": 0, "ipconfig0": "ip=dhcp", "nameserver": "192.0.2.53"}
    vm.set(**changes)
    assert (vm.waiting, changes.keys() - vm.config.keys()) == (set(), set())


def test_hardware_waits_for_the_next_start(scratch, root):
    vm = scratch.vm(ostype="l26").start()
    changes = {"cores": 2, "memory": 128, "cpu": "kvm64", "numa": 1, "machine": "q35", "scsihw": "virtio-scsi-single"}
    changes |= {"agent": 1, "balloon": 0, "serial0": "socket", "ide3": "none,media=cdrom", "boot": "order=ide3"}
    vm.set(delete="ostype", **changes)
    assert vm.waiting == {*changes, "ostype"}
    root.post(f"{vm}/status/stop")
    assert vm.start().waiting == set()
    assert (vm.config["cores"], "ostype" in vm.config) == (2, False)


def test_the_config_shows_what_is_to_come_and_the_pending_list_both(scratch, root):
    vm = scratch.vm(cores=1, ostype="l26").start()
    vm.set(cores=2, memory=128, numa=1, delete="ostype")
    assert (vm.config["cores"], vm.config["numa"], "ostype" in vm.config) == (2, 1, False)
    rows = {row.pop("key"): row for row in root.get(f"{vm}/pending")}
    assert [rows[key] for key in ("cores", "memory", "numa", "ostype")] == [
        {"value": 1, "pending": 2},
        {"value": "64", "pending": "128"},
        {"pending": 1},
        {"value": "l26", "delete": 1},
    ]
    vm.set(cores=1, ostype="l26", delete="numa")
    assert vm.waiting == {"memory"}


def test_a_stop_applies_what_waited(scratch, root):
    vm = scratch.vm().start()
    vm.set(cores=2)
    root.post(f"{vm}/status/stop")
    assert (vm.waiting, vm.config["cores"]) == (set(), 2)


def test_a_disks_options_wait_except_for_backup_and_limits(scratch, place):
    def waits(option):
        vm.set(scsi0=f"{disk},{option}")
        return "scsi0" in vm.waiting

    vm = scratch.vm(scsi0=f"{place.local_storage}:1", scsihw="virtio-scsi-single").start()
    disk = vm.config["scsi0"]
    late = ["aio=threads", "cache=writeback", "discard=on", "iothread=1", "ssd=1", "queues=2"]
    assert [option for option in (*late, "backup=0", "replicate=0", "mbps_rd=10") if waits(option)] == late


@pytest.mark.parametrize(("hotplug", "late"), [("disk,usb", {"sata0", "net0"}), ("network", {"sata0", "scsi0"})])
def test_a_new_device_is_plugged_in_if_its_kind_may_be(scratch, place, hotplug, late):
    vm, disk = scratch.vm(hotplug=hotplug, scsihw="virtio-scsi-single").start(), f"{place.local_storage}:1"
    vm.set(scsi0=disk, sata0=disk, net0=f"virtio,bridge={place.bridge}")
    assert vm.waiting == late


def test_a_nic_that_cannot_be_replugged_waits_for_a_new_model_address_mtu_or_queues(scratch, place):
    def waits(nic):
        vm.set(net0=f"{nic},bridge={place.bridge}")
        return "net0" in vm.waiting

    same = f"virtio={MAC}"
    vm = scratch.vm(net0=f"{same},bridge={place.bridge}", hotplug="disk,usb").start()
    late = [f"e1000={MAC}", "virtio=BC:24:11:00:00:02", f"{same},mtu=1400", f"{same},queues=2"]
    assert [
        nic for nic in (*late, f"{same},firewall=1", f"{same},rate=10", f"{same},link_down=1") if waits(nic)
    ] == late


def test_growing_a_disk_whose_options_wait_keeps_them_waiting(scratch, root, place):
    vm = scratch.vm(scsi0=f"{place.local_storage}:1").start()
    vm.set(scsi0=f"{vm.config['scsi0']},discard=on")
    root.put(f"{vm}/resize", disk="scsi0", size="2G")
    (row,) = (row for row in root.get(f"{vm}/pending") if row["key"] == "scsi0")
    assert [row[side].partition(",")[2] for side in ("value", "pending")] == ["size=2G", "discard=on,size=1G"]
