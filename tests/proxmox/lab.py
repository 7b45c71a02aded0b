"""A project whose cluster file a test edits, and the Proxmox that it points to."""

import copy
import json
from dataclasses import dataclass
from ipaddress import IPv4Address

from kubestrata.base.secrets import PROXMOX_TOKEN, Secrets
from kubestrata.doctor.proxmox import check_proxmox
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.connection import ProxmoxConnection
from kubestrata.proxmox.datacenter import Datacenter
from kubestrata.proxmox.privileges import Grant
from kubestrata.proxmox.saved import SavedVms
from kubestrata.spec.load import load_file
from tests.support.project import Site
from tests.support.state import snapshot

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB first@example.net"
OTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC second@example.net"
IMAGE = {"url": "https://images.example.net/20260101/cloud.img", "sha256": "ab" * 32}
NEWER_IMAGE = {"url": "https://images.example.net/20260601/cloud.img", "sha256": "cd" * 32}


@dataclass
class Lab:
    site: Site
    proxmox: dict
    token: str
    first_id: int = 201
    first_ip: str = "127.0.1.11"

    def __post_init__(self):
        self.site.env["PROXMOX_VE_API_TOKEN"] = self.token
        self.cluster = {"ssh": {"user": "ops", "public_keys": [KEY]}, "proxmox": copy.deepcopy(self.proxmox)}
        self.drift = {}
        self.edit({})

    def edit(self, changes):
        """Sets dotted keys under `cluster:`. None removes one."""
        for path, value in changes.items():
            *parents, last = path.split(".")
            place = self.cluster
            for key in parents:
                place = place.setdefault(key, {})
            if value is None:
                del place[last]
            else:
                place[last] = copy.deepcopy(value)
        self.site.write("clusters/lab.yaml", {"cluster": self.cluster, **self.drift})

    def ignore(self, *rules):
        self.drift = {"drift": {"ignore": list(rules)}}
        self.edit({})

    def pool(self, name, count, offset=0, **keys):
        numbers = {"first_ip": str(IPv4Address(self.first_ip) + offset), "first_vm_id": self.first_id + offset}
        self.edit({f"node_pools.{name}": {"count": count, **numbers, "vm": {}, **keys}})

    def kubernetes(self):
        self.edit({"kubernetes_version": "1.34.3", "kubespray.version": "2.30.0"})

    @property
    def spec(self):
        return load_file(self.site.root, "clusters/lab.yaml")

    @property
    def secrets(self):
        return Secrets("lab", {PROXMOX_TOKEN: self.token})

    def api(self):
        return ProxmoxApi(ProxmoxConnection.of(self.spec.cluster.proxmox), self.secrets, self.site.root)

    def vms(self):
        """The live VMs in this lab's range of ids, by name."""
        with self.api() as api:
            datacenter = Datacenter(api)
            ours = (guest for guest in datacenter.guests.values() if 0 <= guest.id - self.first_id < 10)
            return {vm.guest.name: vm for vm in map(datacenter.vm, ours)}

    def lives(self):
        """A new VM has another MAC address, and a restarted one another process."""
        with self.api() as api:
            return {
                name: (vm.config["net0"].split(",")[0], api.get(f"{vm.guest.path}/status/current").get("pid"))
                for name, vm in self.vms().items()
            }

    def resources(self):
        export = self.site.shell("pulumi", "stack", "export", "-s", "lab-cluster")
        return json.loads(export.stdout)["deployment"]["resources"]

    def fields(self):
        """The plan's changed fields by address, or the action where there are none."""
        return {change["address"]: change["fields"] or change["action"] for change in self.site.plan()["changes"]}

    def command(self, path, role):
        return Grant(path, role).command(self.token.rpartition("=")[0])

    def grant_what_doctor_asks(self, pve, saved=None, template=9000):
        """Runs each line as an administrator would, until there is none. Returns the checks that still fail."""
        for _ in range(3):  # what a template needs shows only once the token may see it
            found = check_proxmox(self.spec, self.secrets, SavedVms.read(snapshot(saved or {})))
            failures = [each for each in found if each.status == "FAIL"]
            if not (lines := [each.command for each in failures if each.subject == "privileges"]):
                break
            for line in lines:
                pve.access.pveum(line.replace("/vms/ID", f"/vms/{template}"))
        return failures
