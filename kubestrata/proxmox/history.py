"""Who changed a VM and when, as far as Proxmox's task lists know. Edits of its settings leave no task."""

import contextlib
import datetime
from collections.abc import Iterable

from kubestrata.base.errors import ApiError
from kubestrata.proxmox.datacenter import Datacenter

_STARTS = ("qmstart", "hastart", "qmreboot", "qmresume")


def _kinds(field: str | None) -> tuple[str, ...]:
    if field is None:
        return ("qmdestroy", *_STARTS)
    if field == "running":
        return ("qmstop", "qmshutdown", "qmsuspend", "qmpause", *_STARTS)
    if field == "host":
        return ("qmigrate",)
    if field.endswith("storage"):
        return ("qmmove",)
    return ("resize",) if field == "disk" or field.endswith(".size") else ()


def last_change(
    datacenter: Datacenter, vm_id: int, hosts: Iterable[str], field: str | None
) -> tuple[str, str] | tuple[None, None]:
    """Returns who last changed the field, and when. Other users' tasks show only with Sys.Audit on the host."""
    kinds, tasks = _kinds(field), []
    for host in filter(datacenter.is_online, set(hosts) if kinds else ()):
        with contextlib.suppress(ApiError):
            tasks += datacenter.ask(f"/nodes/{host}/tasks", vmid=str(vm_id), limit="500")[::-1]
    done = [task for task in tasks if task["type"] in kinds and task.get("status", "").startswith(("OK", "WARNINGS"))]
    last = max(reversed(done), key=lambda task: task["starttime"], default=None)
    if not last or last["type"] in _STARTS:  # started since; a guest that powers itself off leaves no task
        return None, None
    user = last["upid"].split(":")[7]  # with the token's name, which the row's own field lacks
    if user == datacenter.api.token_id and field not in (None, "running"):
        return None, None  # `up` moves and resizes too
    return user, f"{datetime.datetime.fromtimestamp(last['starttime'], datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
