"""A read-only view of a Proxmox cluster, which caches the API's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from http import HTTPStatus
from typing import Any

from kubestrata.base.errors import ApiError, Refused
from kubestrata.proxmox.api import ProxmoxApi, wait
from kubestrata.proxmox.guests import Guest, LiveVm
from kubestrata.spec.vms.setting import is_on

_CREATING = ("qmclone", "qmcreate", "qmigrate")
FORGET = "`pulumi stack --show-urns` and `pulumi state delete --target-dependents URN`"


@dataclass(frozen=True)
class Storage:
    content: frozenset[str]
    shared: bool
    active: bool
    free: int
    kind: str


class Datacenter:
    def __init__(self, api: ProxmoxApi) -> None:
        self.api = api
        self._answers: dict[str, Any] = {}

    def ask(self, route: str, **query: str) -> Any:
        key = f"{route} {query}"
        if key not in self._answers:
            self._answers[key] = self.api.get(route, **query)
        return self._answers[key]

    @property
    def hosts(self) -> dict[str, dict[str, Any]]:
        return {host["node"]: host for host in self.ask("/nodes")}

    def is_online(self, host: str) -> bool:
        return bool(self.hosts.get(host, {}).get("status") == "online")

    @cached_property
    def guests(self) -> dict[int, Guest]:
        """The VMs and containers that the token may see, by id."""
        return {
            row["vmid"]: Guest(
                id=row["vmid"],
                host=row["node"],
                name=row.get("name", ""),
                running=row.get("status") == "running",
                is_template=bool(row.get("template")),
                is_container=row["type"] != "qemu",
                pool=row.get("pool"),
                is_under_ha="hastate" in row,  # a VM's own status denies it while HA is told to ignore the VM
            )
            for row in self.api.get("/cluster/resources", type="vm")
        }

    def is_free(self, vm_id: int) -> bool:
        """Returns whether the id is unused. Unlike `guests`, this covers the VMs that the token may not see."""
        try:
            self.api.get("/cluster/nextid", vmid=vm_id)
        except ApiError as error:
            if "already exists" not in str(error):
                raise
            return False
        return True

    def find(self, name: str, vm_id: int) -> Guest | None:
        """Returns what has the id of a node's VM, or None if it is free. The list omits what the token may not see."""
        if vm_id not in self.guests and not self.is_free(vm_id):
            raise Refused(
                f"the token may not see {name} (VM {vm_id}), which is still there. If it has left its pool, run "
                f"`pveum pool modify POOL --vms {vm_id}`; otherwise `kubestrata doctor` says what to grant. If the id "
                f"is now another VM's, drop its machine/ resource from state with {FORGET}."
            )
        return self.guests.get(vm_id)

    def vm(self, guest: Guest) -> LiveVm:
        return self._live(guest, self.ask(f"{guest.path}/config"))

    def upcoming_and_in_effect(self, guest: Guest) -> tuple[LiveVm, LiveVm]:
        """Returns the VM twice: with the changes that wait for a restart, and without them."""
        rows = self.ask(f"{guest.path}/pending")
        upcoming = {row["key"]: row.get("pending", row.get("value")) for row in rows if not row.get("delete")}
        in_effect = {row["key"]: row["value"] for row in rows if "value" in row}
        return self._live(guest, upcoming), self._live(guest, in_effect)

    def _live(self, guest: Guest, config: dict[str, Any]) -> LiveVm:
        """Asks the VM's host: the cluster's list has names and states from a report that is up to ten seconds old."""
        status = self.ask(f"{guest.path}/status/current")
        state = status.get("qmpstatus", status["status"])
        # A backup, snapshot or migration holds a VM for a moment, and a backup starts QEMU for one that is stopped.
        if "lock" in status and state != "io-error":
            state = "stopped" if state in ("stopped", "prelaunch") else "running"
        guest = replace(
            guest,
            name=config.get("name", guest.name),
            is_template=is_on(config.get("template")),
            running=state != "stopped",
            halted="" if state in ("running", "stopped") else state,
        )
        return LiveVm(guest, config)

    def privileges(self, path: str) -> dict[str, int]:
        """The token's privileges on the path, and whether each propagates. Those from a VM's pool do not."""
        return dict(self.ask("/access/permissions", path=path).get(path) or {})

    def is_agent_silent(self, guest: Guest) -> bool:
        """Returns whether the guest agent fails to answer. Returns False if the token may not ask it."""
        try:
            self.api.get(f"{guest.path}/agent/network-get-interfaces")
        except ApiError as error:
            return error.status != HTTPStatus.FORBIDDEN
        return False

    def storages(self, host: str) -> dict[str, Storage]:
        return {
            row["storage"]: Storage(
                content=frozenset(row["content"].split(",")),
                shared=bool(row.get("shared")),
                active=bool(row.get("active")),
                free=row.get("avail", 0),
                kind=row["type"],
            )
            for row in self.ask(f"/nodes/{host}/storage")
        }

    def bridges(self, host: str) -> dict[str, str]:
        """The type of each bridge and VNet that the token may use."""
        return {row["iface"]: row["type"] for row in self.ask(f"/nodes/{host}/network", type="any_bridge")}

    def await_creation(self, guest: Guest, tell: Callable[[str], None]) -> None:
        """Waits for the task that has locked the VM. A clone goes on after the run that started it was killed."""

        def over() -> bool:
            # A clone's task bears the template's id, so any such task on the host may be the one.
            tasks = self.api.get(f"/nodes/{guest.host}/tasks", source="active")
            if not any(task["type"] in _CREATING for task in tasks):
                return True
            rows = self.api.get("/cluster/resources", type="vm")
            host = next((row["node"] for row in rows if row["vmid"] == guest.id), None)
            return host != guest.host or "lock" not in self.api.get(f"{guest.path}/config")

        tell(f"waiting for Proxmox to finish its task on VM {guest.id}")
        wait(over, f"the lock on VM {guest.id}")
        self._answers.clear()
        del self.guests
