"""What one test makes on a Proxmox. Each thing is named after the test's own prefix, and only those are removed."""

import contextlib
import itertools
import secrets
from dataclasses import dataclass

from tests.proxmox.conformance.client import Client

IDS = 20


@dataclass(frozen=True)
class Place:
    """What the suite cannot make through the API. docs/simulator.md describes the keys."""

    endpoint: str
    hosts: list[str]
    first_id: int
    bridge: str
    local_storage: str
    shared_storage: str
    file_storage: str
    snippet: str
    image_url: str
    image_sha256: str


@dataclass
class Vm:
    root: Client
    host: str
    id: int

    def __str__(self):
        return f"/nodes/{self.host}/qemu/{self.id}"

    @property
    def acl(self):
        return f"/vms/{self.id}"

    @property
    def config(self):
        return self.root.get(f"{self}/config")

    @property
    def status(self):
        return self.root.get(f"{self}/status/current")

    @property
    def waiting(self):
        """The keys whose change waits for a restart."""
        return {row["key"] for row in self.root.get(f"{self}/pending") if "pending" in row or "delete" in row}

    def set(self, **config):
        self.root.put(f"{self}/config", **config)

    def start(self):
        self.root.post(f"{self}/status/start")
        return self

    def row(self, client=None):
        """Its row in the resource list, if there is one."""
        rows = (client or self.root).get("/cluster/resources", type="vm")
        return next((row for row in rows if row["vmid"] == self.id), None)


class Scratch(contextlib.ExitStack):
    def __init__(self, root, place):
        super().__init__()
        self.root, self.place = root, place
        self.host = place.hosts[0]
        self.prefix = f"conformance-{secrets.token_hex(4)}"
        self._numbers = itertools.count(1)
        self._ids = iter(range(place.first_id, place.first_id + IDS))
        self._vms = self.enter_context(contextlib.ExitStack())

    def __exit__(self, *details):
        try:
            self._vms.close()  # first, since a pool with members cannot be removed
        finally:
            super().__exit__(*details)

    def name(self):
        return f"{self.prefix}-{next(self._numbers)}"

    def vacancy(self):
        """A VM that does not exist yet. Give it a name from `name`, or it will be left behind."""
        taken = {row["vmid"] for row in self.root.get("/cluster/resources", type="vm")}
        vm_id = next((vm_id for vm_id in self._ids if vm_id not in taken), None)
        assert vm_id, f"too few of the {IDS} ids from {self.place.first_id} are free"
        vm = Vm(self.root, self.host, vm_id)
        self._vms.callback(self._remove, vm)
        return vm

    def create(self, client, vm, **config):
        client.post(f"/nodes/{vm.host}/qemu", vmid=vm.id, name=self.name(), **config)
        return vm

    def vm(self, **config):
        return self.create(self.root, self.vacancy(), **{"memory": 64} | config)

    def template(self, **config):
        vm = self.vm(**config)
        self.root.post(f"{vm}/template")
        return vm

    def clone(self, source, client=None, vm=None, **options):
        vm = vm or self.vacancy()
        (client or self.root).post(f"{source}/clone", newid=vm.id, full=1, name=self.name(), **options)
        vm.host = options.get("target", source.host)
        return vm

    def _remove(self, vm):
        if not (row := vm.row()):
            return
        vm.host = row["node"]
        config = vm.config
        if not config.get("name", "").startswith(self.prefix):
            return
        if guards := config.keys() & {"lock", "protection", "hookscript"}:
            vm.set(delete=",".join(guards), skiplock=1)
        if vm.status["status"] == "running":
            self.root.post(f"{vm}/status/stop")
        self.root.delete(str(vm), purge=1, destroy_unreferenced_disks=1)

    def pool(self):
        name = self.name()
        self.root.post("/pools", poolid=name)
        self.callback(self.root.delete, "/pools", poolid=name)
        return name

    def mapping(self):
        """Of a made-up PCI device. No VM that has it is started."""
        name = self.name()
        self.root.post("/cluster/mapping/pci", id=name, map=f"id=10de:2204,node={self.host},path=0000:01:00")
        self.callback(self.root.delete, f"/cluster/mapping/pci/{name}")
        return name

    def backup_job(self, *vms):
        """Returns the name of a job that is switched off."""
        name, ids = self.name(), ",".join(str(vm.id) for vm in vms)
        self.root.post("/cluster/backup", id=name, vmid=ids, schedule="yearly", enabled=0)
        self.callback(self._remove_job, name)
        return name

    def backup_jobs(self):
        return {job["id"]: job.get("vmid") for job in self.root.get("/cluster/backup")}

    def _remove_job(self, name):
        if name in self.backup_jobs():
            self.root.delete(f"/cluster/backup/{name}")

    def image(self, client=None, name=None, **changes):
        """Downloads the image, and returns its volume."""
        place, name = self.place, name or f"{self.name()}.qcow2"
        volume = f"{place.file_storage}:import/{name}"
        self.callback(self._remove_image, volume)
        source = {"url": place.image_url, "checksum": place.image_sha256, "checksum_algorithm": "sha256"}
        request = source | {"content": "import", "filename": name, "verify_certificates": 1} | changes
        (client or self.root).post(f"{self.storage(place.file_storage)}/download-url", **request)
        return volume

    def _remove_image(self, volume):
        if volume in self.volumes(self.place.file_storage, "import"):
            self.root.delete(f"{self.storage(self.place.file_storage)}/content/{volume}")

    def storage(self, name):
        return f"/nodes/{self.host}/storage/{name}"

    def volumes(self, storage, content, client=None):
        return [row["volid"] for row in (client or self.root).get(f"{self.storage(storage)}/content", content=content)]

    def token(self, grants=None):
        """A client with a privilege-separated token of a new user."""
        user = f"{self.name()}@pve"
        self.root.post("/access/users", userid=user)
        self.callback(self.root.delete, f"/access/users/{user}")
        made = self.root.post(f"/access/users/{user}/token/test")
        self.callback(self.root.delete, f"/access/users/{user}/token/test")  # its secret would outlast the user
        client = self.root.with_token(f"{made['full-tokenid']}={made['value']}")
        for path, privileges in (grants or {}).items():
            self.grant(client, path, privileges)
        return client

    def role(self, privileges):
        name = self.name()
        self.root.post("/access/roles", roleid=name, privs=",".join(privileges.split()))
        self.callback(self.root.delete, f"/access/roles/{name}")
        return name

    def grant(self, client, path, privileges):
        """Adds privileges, given with spaces between them, for the token and its user."""
        self.assign(client, path, self.role(privileges))

    def assign(self, client, path, role, **options):
        holders = {"users": client.name.partition("!")[0], "tokens": client.name}
        self.root.put("/access/acl", path=path, roles=role, **holders, **options)
