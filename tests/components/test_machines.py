"""What the provider is asked for, under Pulumi's mocks."""

import subprocess
import sys
from collections import Counter

import pytest
import yaml

from kubestrata.base.errors import KubestrataError
from kubestrata.base.layout import EXAMPLES
from kubestrata.proxmox.placement import ZONE_LABEL
from tests.proxmox.lab import IMAGE, KEY, NEWER_IMAGE, OTHER_KEY
from tests.proxmox.mocks import OWNER, apply, declare

REPLACING = {
    *("clone", "vmId", "nodeName", "amdSev", "tpmState", "disks[0].fileId", "initialization.type"),
    *(f"initialization.{kind}DataFileId" for kind in ("user", "vendor", "network", "meta")),
}


def hosts(run):
    return {name: node.vm.host for name, node in run.nodes.items()}


def test_every_vm_of_the_prod_example(lab, pve):
    """Only Proxmox's API is asked; nothing goes to the example's addresses."""
    lab.site.copy_examples("playbooks", "keys", "common")
    prod = yaml.safe_load((EXAMPLES / "clusters/prod.yaml").read_text())
    prod["cluster"]["proxmox"] = {"endpoint": pve.endpoint, "ca_file": "pve-ca.pem", "template": "ubuntu"}
    lab.site.write("clusters/lab.yaml", {"extends": prod["extends"], "cluster": prod["cluster"]})
    run = declare(lab)

    def expected(name, vm_id, host, octet, cores, memory, *sizes):
        disk = {"datastoreId": "local-lvm", "backup": True, "discard": "on", "iothread": True}
        notes = f"{name} of the cluster lab, generation {2 if name == 'worker-03' else 1}. Keep the next line."
        return {
            "name": name,
            "vmId": vm_id,
            "nodeName": host,
            "description": f"{notes}\n\nkubestrata:{OWNER}:{name}:",
            "clone": {"vmId": 9000, "nodeName": "pve1", "datastoreId": "local-lvm", "full": True, "retries": 1},
            "cpu": {"cores": cores, "type": "x86-64-v2-AES"},
            "memory": {"dedicated": memory * 1024},
            "disks": [{"interface": f"scsi{n}", "size": size, **disk} for n, size in enumerate(sizes)],
            "bootOrders": ["scsi0"],
            "cdrom": {"fileId": "none", "interface": "ide0"},
            "serialDevices": [{"device": "socket"}],
            "networkDevices": [{"bridge": "vmbr0", "model": "virtio"}],
            "initialization": {
                "interface": "ide2",
                "datastoreId": "local-lvm",
                "ipConfigs": [{"ipv4": {"address": f"192.0.2.{octet}/24", "gateway": "192.0.2.1"}}],
                "upgrade": False,
                "dns": {"servers": ["192.0.2.1"], "domain": ""},
                "userAccount": {"username": "ubuntu", "keys": [(EXAMPLES / "keys/ops.pub").read_text().strip()]},
            },
            "operatingSystem": {"type": "l26"},
            "scsiHardware": "virtio-scsi-single",
            "agent": {"enabled": False, "waitForIp": {"disabled": True}},
            "hotplug": "disk,usb",
            "hostpcis": [],
            "tags": [],
            "onBoot": True,
            "started": False,
            "rebootAfterUpdate": False,
            "stopOnDestroy": True,
        }

    assert {name: inputs for name, inputs in run.inputs.items() if name.startswith("vm/")} == {
        f"vm/{row[0]}": expected(*row)
        for row in [
            ("cp-1", 211, "pve1", 11, 2, 4, 40),
            ("cp-2", 212, "pve2", 12, 2, 4, 40),
            ("cp-3", 213, "pve3", 13, 2, 4, 40),
            ("worker-01", 221, "pve1", 21, 4, 16, 100, 500),
            ("worker-03", 223, "pve3", 23, 4, 16, 100, 500),
            ("worker-04", 224, "pve1", 24, 4, 16, 100, 500),
            ("worker-05", 225, "pve2", 25, 4, 16, 100, 500),
            ("nfs", 250, "pve1", 50, 1, 2, 50),
        ]
    }
    assert run.nodes["worker-03"].labels == {"tier": "general", ZONE_LABEL: "pve3"}
    assert run.nodes["gpu-1"].labels == run.nodes["nfs"].labels == {}
    assert (run.warnings, pve.writes) == ([], [])


def test_the_further_keys_reach_the_provider(lab):
    vm = {
        "machine": "q35",
        "bios": "ovmf",
        "tags": ["Web", "a", "web"],
        "pool": "k8s",
        "on_boot": False,
        "vendor_data": "local:snippets/v.yaml",
        "network": {"vlan": 20, "mtu": 9000, "domain": "example.net"},
        "nics": {"net2": {"bridge": "vmbr0"}, "net1": {"bridge": "vmbr1", "address": "127.0.2.11/25"}},
        "pci": {"hostpci0": {"mapping": "gpu", "pcie": True}},
        "disks": {"scsi3": {"size": "1Ti", "storage": "ceph", "backup": False}},
        "extra": {
            "cpu": {"sockets": 2},
            "disks": [{"interface": "scsi3", "ssd": True}],
            "network_devices": [{}, {"queues": 4}],
        },
    }
    lab.pool("web", 2, vm=vm, user="admin")
    inputs = declare(lab).inputs["vm/web-2"]
    assert {key: inputs[key] for key in ("machine", "bios", "efiDisk", "tags", "poolId", "onBoot", "cpu")} == {
        "machine": "q35",
        "bios": "ovmf",
        "efiDisk": {"datastoreId": "local-lvm", "type": "4m"},
        "tags": ["a", "web"],
        "poolId": "k8s",
        "onBoot": False,
        "cpu": {"cores": 2, "type": "x86-64-v2-AES", "sockets": 2},
    }
    assert inputs["hostpcis"] == [{"device": "hostpci0", "mapping": "gpu", "pcie": True, "rombar": True}]
    assert inputs["networkDevices"] == [
        {"bridge": "vmbr0", "model": "virtio", "vlanId": 20, "mtu": 9000},
        {"bridge": "vmbr1", "model": "virtio", "queues": 4},
        {"bridge": "vmbr0", "model": "virtio"},
    ]
    data = {"interface": "scsi3", "size": 1024, "datastoreId": "ceph", "backup": False, "ssd": True}
    assert data.items() < inputs["disks"][1].items()
    seed = inputs["initialization"]
    assert seed["ipConfigs"][1:] == [{"ipv4": {"address": "127.0.2.12/25"}}]
    assert (seed["dns"]["domain"], seed["vendorDataFileId"]) == ("example.net", "local:snippets/v.yaml")
    assert seed["userAccount"] == {"username": "admin", "keys": [KEY]}


@pytest.mark.parametrize("template", ["ubuntu", {"pve1": 9000, "pve2": 9002, "pve3": 9000}])
def test_a_host_clones_its_own_template(lab, pve, template):
    pve.add_template(9002, "ubuntu", host="pve2")
    lab.pool("web", 2, vm={"template": template})
    inputs = declare(lab).inputs
    assert [inputs[f"vm/web-{n}"]["clone"]["vmId"] for n in (1, 2)] == [9000, 9002]


@pytest.mark.parametrize(("storage", "copies"), [("local", ["pve1", "pve2", "pve3"]), ("nas", ["pve1"])])
def test_an_image_is_fetched_once_for_each_place_that_needs_it(lab, pve, storage, copies):
    lab.pool("web", 4, vm={"image": IMAGE | {"storage": storage}})
    saved = apply(lab, pve)
    addresses = [f"image/{host}/{storage}/abababababab" for host in copies]
    assert sorted(name for name in saved if name.startswith("image/")) == addresses
    assert saved["vm/web-4"].outputs["disks"][0]["importFrom"] == f"{addresses[0]}-id"
    assert "clone" not in saved["vm/web-4"].outputs
    fetched = {"checksum": IMAGE["sha256"], "overwrite": False, "fileName": "kubestrata-lab-abababababab.qcow2"}
    assert fetched.items() < saved[addresses[0]].outputs.items()

    assert set(addresses) < declare(lab, saved).inputs.keys()
    lab.edit({"node_pools.web.vm.image": NEWER_IMAGE})
    run = declare(lab, saved)
    assert not [name for name in run.inputs if name.startswith("image/")]
    assert "disks[0].importFrom" in run.requests["vm/web-1"].ignoreChanges


def test_clones_on_one_storage_wait_for_each_other(lab, pve):
    lab.pool("web", 1)
    saved = apply(lab, pve)
    lab.pool("web", 6)
    lab.pool("db", 2, offset=6, vm={"storage": "ceph"})
    run = declare(lab, saved)
    assert {name: run.after(name) for name in run.inputs if name.startswith("vm/") and run.after(name)} == {
        "vm/web-4": ["vm/web-2"],
        "vm/web-5": ["vm/web-3"],
        "vm/web-6": ["vm/web-4"],
    }


def test_nothing_that_replaces_a_vm_counts_once_it_exists(lab, pve):
    lab.pool("web", 1)
    saved = apply(lab, pve)
    del pve.guests[9000]
    pve.named("web-1").host = "pve2"
    lab.edit({"ssh.public_keys": [OTHER_KEY], "proxmox.template": "gone"})
    run = declare(lab, saved)
    request = run.requests["vm/web-1"]
    assert REPLACING | {"initialization.userAccount", "disks[0].speed"} <= set(request.ignoreChanges)
    assert "disks[0].size" not in request.ignoreChanges
    assert (request.deleteBeforeReplaceDefined, request.deleteBeforeReplace) == (True, False)
    assert list(request.hooks.before_create) == ["before_create/web-1"]
    assert hosts(run) == {"web-1": "pve2"}


def test_a_new_disk_goes_last_in_the_providers_list(lab, pve):
    lab.pool("web", 1, vm={"disks": {"scsi2": {"size": 2}}})
    saved = apply(lab, pve)
    lab.edit({"node_pools.web.vm.disks.scsi1.size": 1})
    assert [disk["interface"] for disk in declare(lab, saved).inputs["vm/web-1"]["disks"]] == [
        "scsi0",
        "scsi2",
        "scsi1",
    ]


def test_growth_along_with_a_restart_is_done_ahead_of_the_provider(lab, pve):
    lab.pool("web", 1)
    saved = apply(lab, pve)
    lab.edit({"node_pools.web.vm": {"disk": 40, "cpu_type": "host"}})
    run = declare(lab, saved)
    assert "disks[0].size" in run.requests["vm/web-1"].ignoreChanges
    assert (run.warnings, pve.writes) == (["scsi0 of web-1 also grows, to 40Gi."], [])
    run.call_hook("before_update/web-1")
    assert lab.vms()["web-1"].disks["scsi0"].gib == 40


def test_nodes_that_wait_for_their_replacement_stay_as_they_are(lab, pve):
    lab.pool("web", 3)
    saved = apply(lab, pve)
    del pve.guests[203]
    lab.edit({"node_pools.web.generation": 2, "node_pools.web.vm.disk": 8})
    run = declare(lab, saved, absent=["web-1"], held=["web-2", "web-3"])
    assert [name for name in run.inputs if name.startswith("vm/")] == ["vm/web-1", "vm/web-2"]
    assert list(run.requests["vm/web-2"].ignoreChanges) == ["*"]
    assert [run.saved[f"machine/web-{n}"].outputs["record"]["generation"] for n in (2, 3)] == [1, 1]


def test_the_token_is_a_secret_or_stays_out_of_state(lab, monkeypatch):
    lab.pool("web", 1)
    request = declare(lab).requests["proxmox"]
    assert dict(request.object["apiToken"]) == {
        "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270",  # Pulumi's mark of a secret
        "value": lab.token,
    }
    assert dict(request.envVarMappings) == {"KUBESTRATA_PROXMOX_CA_LAB": "SSL_CERT_FILE"}
    monkeypatch.setenv("PROXMOX_VE_API_TOKEN", lab.token)
    assert "apiToken" not in declare(lab).inputs["proxmox"]
    with pytest.raises(KubestrataError, match="export KUBESTRATA_PROXMOX_CA_LAB="):
        declare(lab, environment={})


def test_etcd_stays_spread_while_its_pool_changes(lab, pve):
    lab.kubernetes()
    lab.pool("cp", 3, roles=["control-plane", "etcd"])
    saved = apply(lab, pve)
    lab.edit({"node_pools.cp.count": 4, "node_pools.cp.retired": ["cp-2"], "proxmox.hosts": ["pve3", "pve1", "pve2"]})
    run = declare(lab, saved)
    assert hosts(run) == {"cp-1": "pve1", "cp-3": "pve3", "cp-4": "pve2"}
    assert run.warnings == []

    pve.named("cp-3").host = "pve1"
    run = declare(lab, saved)
    assert run.nodes["cp-3"].labels == {ZONE_LABEL: "pve1"}
    assert run.warnings[1:] == [
        "losing the host pve1 would lose etcd's quorum: it runs cp-1, cp-3. Spread them over more hosts."
    ]


def test_single_nodes_spread_around_a_pinned_one(lab):
    lab.kubernetes()
    for n, name in enumerate("abc"):
        lab.edit(
            {f"nodes.{name}": {"roles": ["control-plane", "etcd"], "ip": f"127.0.1.2{n}", "vm": {"id": 300 + 3 * n}}}
        )
    lab.edit({"nodes.c.vm.host": "pve1", "nodes.a.labels": {ZONE_LABEL: "cellar"}})
    run = declare(lab)
    assert Counter(hosts(run).values()) == {"pve1": 1, "pve2": 1, "pve3": 1}
    assert (hosts(run)["c"], run.nodes["a"].labels) == ("pve1", {ZONE_LABEL: "cellar"})


def test_a_file_without_vms_loads_no_provider_and_no_client():
    code = "import sys, components.machines; print({'pulumi_proxmoxve', 'kubestrata.proxmox.api'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
