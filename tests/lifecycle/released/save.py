"""Brings two projects up with this checkout's code, and keeps them beside this file for test_released.py.

Run it once at each release, with the maker's proxmoxve plugin: `python -m tests.lifecycle.released.save COMMIT`.
"""

import shutil
import sys
from pathlib import Path

from tests.apps.bench import deployment, thing, widget_definition
from tests.apps.repositories import CHARTS
from tests.lifecycle.released.world import SECRETS, etcd_content, keep, world
from tests.proxmox.tofu import live

SCRATCH = Path("/tmp/kubestrata-release")  # the hosts' variables name it, so it ends up in the state


def add(rec, name, address, *roles, **keys):
    host = rec.add(name, address, *roles, **keys)
    variables = {"ansible_python_interpreter": "/usr/bin/python3", "kubestrata_cloud_dir": str(host.home)}
    rec.file["nodes"][name]["host_vars"] |= variables


def hosts(rec):
    """Machines of the user's own, and every kind of thing that the apps stack holds."""
    add(rec, "m1", "127.0.0.1", "control-plane", "etcd")
    add(rec, "w1", "127.0.0.21", "worker", labels={"tier": "web"}, taints=["dedicated=web:NoSchedule"])
    rec.file["kubespray"]["extra_vars"]["kube_token"] = "${secret.token}"
    rec.kube.request("POST", "/api/v1/namespaces", thing("Namespace", "legacy", metadata={"labels": {"by": "hand"}}))
    shutil.copytree(CHARTS / "probe", rec.site.root / "charts/probe")
    team = {"service_accounts": {"deployer": {}}, "roles": {"reader": [{"resources": ["pods"], "verbs": ["get"]}]}}
    accounts = ["team-a/deployer", "team-b/deployer"]
    widget = thing("Widget", "first", "team-b", "example.net/v1", spec={"size": 3})
    apps = {
        "namespaces": {
            "team-a": team | {"labels": {"owner": "a"}, "secrets": {"db": {"password": "${secret.db}"}}},
            "team-b": team | {"default_deny": True},
            "legacy": {"labels": {"owner": "platform"}},
            "kube-public": {"labels": {"patched": "yes"}},
        },
        "access": {
            "readers": {
                "service_accounts": accounts,
                "role": "reader",
                "namespaces": ["team-a", "team-b"],
                "can": ["get pods"],
            }
        },
        "manifests": {
            "web": {"wait": False, "objects": [deployment("web", "team-b", 2)]},
            "widgets": {"objects": [widget_definition(), widget]},
        },
        "releases": {
            "probe": {"chart": "./charts/probe", "namespace": "team-a", "values": {"password": "${secret.db}"}}
        },
        "adopt": ["namespace/legacy"],
    }
    rec.site.write("clusters/rec.yaml", {"cluster": rec.file, "apps": apps})
    for key, value in SECRETS.items():
        rec.site.run("secret", "set", key, stdin=value)
    for _ in range(2):  # the recording kubespray sets no labels, so the second run repairs them
        rec.site.up()


def vms(rec):
    """Two clones, one of them with every key that a VM can have, and a VM that was adopted."""
    rec.pve.add_template(9000, "ubuntu")
    rec.file["ssh"]["public_keys"] = [rec.hosts.public_key]
    rec.file["kubespray"]["extra_vars"]["kube_token"] = "${secret.token}"
    rec.file["proxmox"] = {
        **{"endpoint": rec.pve.endpoint, "ca_file": "pve-ca.pem", "hosts": ["pve1"], "template": "ubuntu"},
        "network": {"cidr": "127.0.0.0/16", "gateway": "127.0.1.1", "dns": ["127.0.1.2"]},
    }
    everything = {
        **{"id": 202, "name": "worker-one", "cores": 3, "cpu_type": "host", "memory": "6Gi", "machine": "q35"},
        **{"bios": "ovmf", "disk": 40, "tags": ["web", "k8s"], "pool": "k8s", "on_boot": False},
        "disks": {"scsi1": {"size": 10, "backup": False}},
        "network": {"vlan": 20, "mtu": 1400, "domain": "example.net"},
        "nics": {"net1": {"bridge": "vmbr1", "mtu": 9000, "address": "127.1.0.21/24"}},
        "pci": {"hostpci0": {"mapping": "gpu", "pcie": True}},
        "extra": {"cpu": {"sockets": 2}, "startup": {"order": 2}},
    }
    add(rec, "m1", "127.0.0.1", "control-plane", "etcd", vm={"id": 201})
    add(rec, "w1", "127.0.0.21", "worker", vm=everything)
    rec.save()
    rec.site.run("secret", "set", "token", stdin=SECRETS["token"])
    rec.up()
    live(rec.pve, 203, "old", key=rec.hosts.public_key, ipconfig0="ip=127.0.1.13/16,gw=127.0.1.1")
    found = {"id": 203, "cores": 4, "cpu_type": "host", "memory": 8192, "disk": 40, "tags": ["k8s"]}
    add(rec, "old", "127.0.1.13", vm=found)
    rec.file["adopted"] = True
    rec.up()


def main(commit):
    for bring_up in (hosts, vms):
        SCRATCH.mkdir()
        try:
            with world(SCRATCH) as rec:
                built_in = etcd_content(rec.plane).keys()
                bring_up(rec)
                assert (left := rec.site.changes("--only", "cluster")) == {}, left
                keep(rec, Path(__file__).with_name(commit) / bring_up.__name__, built_in)
        finally:
            shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main(*sys.argv[1:])
