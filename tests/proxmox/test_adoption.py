"""Taking over VMs that Tofu made."""

from urllib.parse import unquote

import pytest
import yaml

from kubestrata.base.errors import Refused
from kubestrata.base.state import SavedResource, Snapshot
from kubestrata.drift.machines import observe_machines
from kubestrata.importing.move import make_draft
from tests.proxmox.mocks import declare
from tests.proxmox.tofu import PASSWORD, address, bpg, bpg_address, bpg_disk, bpg_nic, live, mac, telmate, write_state
from tests.support.sshd import Hosts

BPG = "proxmox_virtual_environment_vm"


def with_endpoint(lab, cluster):
    """What the user adds to the imported file."""
    cluster["proxmox"] |= {key: lab.proxmox[key] for key in ("endpoint", "ca_file")}
    lab.cluster = cluster
    lab.edit({})


@pytest.fixture
def vm(lab, pve, tmp_path):
    state = write_state(tmp_path / "tofu", {f"{BPG}.a": bpg(201, "a")})
    with_endpoint(lab, make_draft("lab", lab.site.root, states=[state]).cluster)
    return live(pve, 201, "a")


def adopted(lab):
    """The state after the adoption, in which the provider has its own defaults."""
    saved = declare(lab).saved
    saved["vm/a"].outputs.update(vmId=201, rebootAfterUpdate=True, disks=[{"interface": "scsi0"}])
    return saved


def refusal(lab, saved=None):
    with pytest.raises(Refused) as raised:
        declare(lab, saved)
    return str(raised.value)


def test_a_vm_that_is_as_declared_is_imported_and_then_left_alone(lab, pve, vm):
    lab.kubernetes()
    lab.edit({"nodes.a.roles": ["control-plane", "etcd"]})
    run = declare(lab)
    request = run.requests["vm/a"]
    assert (request.importId, "owner" in run.requests) == ("pve1/201", False)
    assert {"cdrom", "memory", "rebootAfterUpdate"} < set(request.ignoreChanges)
    assert (run.nodes["a"].labels, run.warnings) == ({}, [])
    saved = adopted(lab)
    lab.edit({"adopted": None})
    request = declare(lab, saved).requests["vm/a"]
    assert (request.importId, "memory" in request.ignoreChanges, pve.writes) == ("", True, [])


def test_each_difference_is_named(lab, vm):
    vm.host, vm.running = "pve2", False
    vm.config |= {
        "memory": "4096",
        "tags": "k8s;x",
        "ipconfig0": "ip=127.0.1.99/24",
        "net1": "virtio=BC:24:11:00:00:09",
    }
    vm.config |= {"scsi0": "ceph:vm-201-disk-0,size=20G", "scsi1": "ceph:vm-201-disk-1,size=5G"}
    said = refusal(lab).removeprefix("refused: VM 201 is not adopted as a, since it differs from the file: ")
    assert sorted(said.partition(". Make")[0].split("; ")) == [
        "disk is 20, not 40",
        "disks.scsi1 is there, with size: 5Gi, and not declared",
        "host is pve2, not pve1",
        "ip is 127.0.1.99/24, not 127.0.1.11/24",
        "memory is 4096, not 8192",
        "network.gateway is absent, not 127.0.1.1",
        "nics.net1 is present, not absent",
        "running is false, not true",
        "storage is ceph, not local-lvm",
        "tags is k8s x, not k8s",
    ]


CASES = {
    "a restart is due": ({}, lambda vm: (vm.config.update(cores=2), vm.pending.update(cores=4)), "2 until the VM rest"),
    "not adopted": ({"adopted": None}, None, "which this stack did not make"),
    "another stack's": ({}, lambda vm: vm.config.update(description="kubestrata:1b-2c:a:"), "this stack did not make"),
    "a template": ({}, lambda vm: vm.config.update(template=1), "which this stack did not make"),
    "extra": ({"proxmox.extra.vga.type": "std"}, None, "extra.vga.type of a cannot be compared"),
    "silent agent": ({}, lambda vm: vars(vm).update(has_agent=False, config=vm.config | {"agent": "1"}), "15 minutes"),
    "no controller": ({}, lambda vm: vm.config.pop("scsihw"), "qm set 201 --scsihw lsi"),
    "a CSI volume": ({}, lambda vm: vm.config.update(scsi4="ceph:vm-9999-pvc-1,size=1G"), "scsi4 of a is not the VM's"),
    "wrong id": ({"nodes.a.vm.id": 210, "proxmox.template": None}, None, "there is no VM 210 to adopt"),
    "no keys": (
        {"nodes.b": {"ip": address(202), "vm": {"id": 202}}, "ssh.public_keys": None},
        None,
        "nobody could log",
    ),
}


@pytest.mark.parametrize(("edit", "disturb", "words"), CASES.values(), ids=CASES)
def test_what_is_refused(lab, vm, edit, disturb, words):
    lab.edit(edit)
    if disturb:
        disturb(vm)
    assert words in refusal(lab)


def test_a_run_that_was_killed_after_the_import_compares_again(lab, vm):
    saved = adopted(lab)
    del saved["machine/a"]
    assert declare(lab, saved).requests["vm/a"].importId == ""
    vm.config["cores"] = 2
    assert "cores is 2, not 4" in refusal(lab, saved)


def test_later_a_new_vm_is_cloned_and_a_strangers_is_refused(lab, pve, vm):
    saved = adopted(lab)
    lab.edit({"nodes.b": {"ip": address(202), "vm": {"id": 202}}})
    assert declare(lab, saved).inputs["vm/b"]["clone"]["vmId"] == 9000
    live(pve, 202, "payroll")
    assert "name is payroll, not b" in refusal(lab, saved)
    lab.edit({"nodes.b": None})
    live(pve, 201, "payroll", smbios1="uuid=00000000-0000-4000-8000-000000000000")
    assert "VM 201 is now payroll" in refusal(lab, saved)


def test_an_edit_asks_for_nothing_else(lab, vm):
    saved = adopted(lab)
    lab.edit({"proxmox.memory": "6Gi"})
    run = declare(lab, saved)
    inputs, ignored = run.inputs["vm/a"], set(run.requests["vm/a"].ignoreChanges)
    assert (inputs["memory"], inputs["rebootAfterUpdate"]) == ({"dedicated": 6144}, False)
    assert {"disks", "scsiHardware", "cdrom", "agent", "initialization", "cpu", "memory.floating"} < ignored
    assert inputs["networkDevices"][0]["queues"] == 4
    assert not {"memory", "memory.dedicated", "rebootAfterUpdate", "started", "networkDevices[0].vlanId"} & ignored


def test_disks_are_grown_and_added_without_the_provider(lab, pve, vm):
    vm.config |= {"virtio1": "/dev/disk/by-id/ata-X,size=9G", "scsi2": "local-lvm:vm-201-disk-1,size=2G,ssd=1"}
    lab.edit({"nodes.a.vm.disks.scsi2.size": 2})
    saved = adopted(lab)
    vm.config["scsi4"] = "ceph:vm-9999-pvc-1,size=1G"
    before = dict(vm.config)
    lab.edit({"proxmox.disk": 41, "nodes.a.vm.disks": {"scsi1": {"size": 5}, "scsi2": {"size": 2, "backup": False}}})
    run = declare(lab, saved)
    assert {"disks", "memory"} < set(run.requests["vm/a"].ignoreChanges)
    run.call_hook("change_disks/a")
    assert changed(before, vm.config) == {
        "scsi0": before["scsi0"].replace("40G", "41G"),
        "scsi1": "local-lvm:vm-201-disk-2,backup=1,discard=on,size=5G",
        "scsi2": "local-lvm:vm-201-disk-1,backup=0,size=2G,ssd=1",
    }
    saved |= {name: run.saved[name] for name in ("disks/a", "machine/a")}
    assert declare(lab, saved).inputs["disks/a"] == run.inputs["disks/a"]
    lab.edit({"nodes.a.vm.disks.scsi1": None})
    assert "would lose its disk scsi1" in refusal(lab, saved)
    saved["vm/a"].outputs["disks"].append(None)  # as a refresh leaves it
    del vm.config["scsi1"]
    assert "would rewrite scsi4, virtio1" in refusal(lab, saved)


@pytest.mark.engine
def test_import_plan_up_plan_writes_nothing_and_life_goes_on(plugin, lab, pve, tmp_path):
    """Through the whole stack. `a` is plain, `b` has odd devices and an agent, `c` gets its address by DHCP."""
    events = []
    pve.listener = lambda event, guest: events.append(f"{event} {guest.config['name']}")
    with Hosts(tmp_path / "hosts") as hosts:
        lab.site.env["KUBESTRATA_SSH_KEY"] = str(hosts.private_key)
        servers = {name: hosts.add(name, address(vm_id)) for vm_id, name in enumerate("abcd", 201)}
        login = {"key": hosts.public_key}
        odd = bpg(
            *(202, "B", "pve2"),
            **login,
            **{"bios": "ovmf", "machine": "q35", "agent": [{"enabled": True}], "boot_order": ["virtio0"]},
            cpu={"sockets": 2},
            disk=[bpg_disk(202, "scsi1", 5, 1), bpg_disk(202, "virtio0", 22), bpg_disk(202, "virtio1", 9, 2)],
            network_device=[bpg_nic(202, mtu=1, firewall=True), bpg_nic(202, 1, bridge="vmbr1", model="e1000")],
            seed={"ip_config": [bpg_address(f"{address(202)}/24", "127.0.1.1"), bpg_address("dhcp")]},
        )
        devices = {
            **{"bios": "ovmf", "machine": "q35", "agent": "1", "sockets": 2, "boot": "order=virtio0", "scsi0": None},
            **{"ipconfig1": "ip=dhcp,ip6=auto", "cicustom": "user=local:snippets/b.yaml", "cpu": "host,flags=+aes"},
            "virtio0": "local-lvm:vm-202-disk-0,size=22732M",
            "virtio1": "local-lvm:vm-202-disk-2,backup=0,size=9G",
            "scsi1": "local-lvm:vm-202-disk-1,discard=on,size=5G",
            "sata1": "/dev/disk/by-id/ata-X,size=976762584K",
            "efidisk0": "local-lvm:vm-202-disk-3,efitype=4m,size=4M",
            "net0": f"virtio={mac(202)},bridge=vmbr0,firewall=1,mtu=1",
            "net1": f"e1000={mac(202, 1)},bridge=vmbr1",
            "hostpci0": "0000:01:00",
        }
        pve.add_snippet("local:snippets/b.yaml")
        dhcp = {"ipconfig0": "ip=dhcp"}
        guests = [
            live(pve, 201, "a", **login),
            live(pve, 202, "B", "pve2", **login, **devices),
            live(pve, 203, "c", **login, **dhcp),
        ]
        instances = {
            f"module.vms.{BPG}.node[0]": bpg(201, "a", **login),
            f"module.vms.{BPG}.node[1]": odd,
            'proxmox_vm_qemu.node["c"]': telmate("2.9", 203, "c", **login, **dhcp, default_ipv4_address=address(203)),
        }
        file = lab.site.root / "clusters/lab.yaml"
        file.unlink()
        done = lab.site.run("import", "lab", "--tfstate", str(write_state(tmp_path / "tofu", instances)))
        assert "tofu state rm 'proxmox_vm_qemu.node[\"c\"]'" in done.stdout
        assert PASSWORD not in done.output + file.read_text()
        assert pve.exchanges == []

        def reach(name, **keys):
            node = servers[name].node(**keys)
            node["host_vars"]["kubestrata_cloud_dir"] = str(servers[name].home)
            lab.edit({f"nodes.{name}.{key}": value for key, value in node.items()})

        with_endpoint(lab, yaml.safe_load(file.read_text())["cluster"])
        for name in "abc":
            reach(name)
        before = [dict(guest.config) for guest in guests]

        plan = lab.site.plan()
        assert {change["action"] for change in plan["changes"]} == {"adopt"}
        assert {"vm/a", "vm/b", "vm/c"} < {change["address"] for change in plan["changes"]}
        assert plan["steps"] == []
        lab.site.up()
        assert lab.fields() == {}
        assert observe_machines(lab.spec, lab.secrets, Snapshot(list(map(SavedResource, lab.resources())))) == []
        assert (pve.writes, events, [guest.config for guest in guests]) == ([], [], before)

        # An edit of each that needs no restart, and a new VM.
        lab.edit({"proxmox.tags": ["blue"], "nodes.b.vm.disks.scsi1.size": 6, "nodes.c.vm.network.vlan": 20})
        reach("d", vm={"id": 204})
        lab.site.up()
        assert events == ["start d"]
        assert [changed(old, guest.upcoming) for old, guest in zip(before, guests, strict=True)] == [
            {"tags": "blue"},
            {"tags": "blue", "scsi1": "local-lvm:vm-202-disk-1,discard=on,size=6G"},
            {"tags": "blue", "net0": f"virtio={mac(203)},bridge=vmbr0,firewall=0,queues=4,tag=20"},
        ]
        assert [guest.pending for guest in guests] == [{}, {}, {}]

        # An edit that needs a restart, while a CSI driver has attached a volume; and an outside change.
        events.clear()
        guests[1].config["scsi4"] = "ceph:vm-9999-pvc-1,size=1G"
        guests[0].config["cores"] = 6
        before = [dict(guest.config) for guest in guests]
        lab.edit({"nodes.b.vm.memory": "6Gi", "nodes.b.vm.network.dns": ["127.0.1.3"]})
        lab.site.up()
        assert events == ["stop a", "start a", "stop B", "start B"]
        assert [changed(old, guest.config) for old, guest in zip(before, guests, strict=True)] == [
            {"cores": 4},
            {"memory": "6144", "nameserver": "127.0.1.3"},
            {},
        ]
        assert lab.fields() == {}


@pytest.mark.engine
def test_a_vm_with_hardly_a_setting_is_adopted_edited_and_replaced(engine_lab, pve):
    """The provider reads what is missing as values that it would not accept."""
    lab = engine_lab
    config = {"name": "a", "memory": "4096", "scsihw": "lsi", "sata0": "nas:201/vm-201-disk-0.qcow2,size=32G"}
    config |= {"net0": f"e1000={mac(201)},bridge=vmbr0", "bootdisk": "sata0"}
    guest = pve.add_guest(201, "pve1", config | {"ide0": "ceph:vm-201-disk-1,size=1G"}, running=True)
    vm = {"id": 201, "cores": 1, "cpu_type": "qemu64", "on_boot": False, "storage": "nas"}
    lab.edit({"adopted": True, "nodes.a": {"ip": address(201), "vm": vm}})
    lab.site.up()
    guest.config["net0"] = config["net0"] = f"{config['net0']},firewall=1,rate=12.5"  # the file has no word on these
    assert (lab.fields(), pve.writes) == ({}, [])

    lab.edit({"nodes.a.vm.disk": 33, "nodes.a.vm.on_boot": True})
    lab.site.up()
    del guest.config["ide0"]
    assert changed(config, guest.upcoming) == {"onboot": 1, "sata0": config["sata0"].replace("32G", "33G")}
    assert (guest.boots, guest.pending) == (0, {})

    assert "Run `up` a second time" in lab.site.up(code=1).output  # the provider has to forget ide0
    lab.site.up()
    assert guest.upcoming["sata0"].startswith("nas:201/vm-201-disk-0.qcow2,")
    assert (guest.boots, lab.fields()) == (0, {})

    lab.edit({"nodes.a.generation": 2})
    lab.site.env["NODES_HELD"] = "a"
    assert "vm/a" not in lab.fields()
    del lab.site.env["NODES_HELD"]
    lab.site.up()
    assert (pve.guests[201].birth != guest.birth, lab.fields()) == (True, {})


def changed(old, new):
    """But for the provider's own spellings of what was there."""

    def plain(config, key):
        return sorted(unquote(str(config.get(key, 0))).removeprefix("cputype=").split(","))

    return {key: new.get(key) for key in old.keys() | new.keys() if plain(old, key) != plain(new, key)}
