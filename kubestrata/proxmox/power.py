"""Restarts a VM."""

from pathlib import Path
from typing import Any

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.proxmox.api import ProxmoxApi, wait
from kubestrata.proxmox.connection import ProxmoxConnection
from kubestrata.proxmox.datacenter import Datacenter

SHUTDOWN_SECONDS = 180


def restart(connection: dict[str, Any], secrets: Secrets, vm_id: int) -> None:
    """Returns once Proxmox has started the VM again with its pending settings. Call it from the project's root.

    Proxmox's own reboot gives up on a guest that does not shut down; this cuts its power after a while.
    """
    with ProxmoxApi(ProxmoxConnection(**connection), secrets, Path.cwd()) as api:
        # The node is drained by now, so a backup that has begun meanwhile is waited for. A start ends a hibernation.
        wait(lambda: _status(api, vm_id).get("lock") in (None, "suspended"), f"the lock on VM {vm_id}")
        if _status(api, vm_id)["status"] != "stopped":
            api.write("POST", f"{_path(api, vm_id)}/status/shutdown", forceStop=1, timeout=SHUTDOWN_SECONDS)
            _await_status(api, vm_id, "stopped")
        api.write("POST", f"{_path(api, vm_id)}/status/start")
        _await_status(api, vm_id, "running")


def _path(api: ProxmoxApi, vm_id: int) -> str:
    guest = Datacenter(api).find("the node", vm_id)
    if guest is None:
        raise KubestrataError(f"VM {vm_id} is gone from Proxmox. Restore it, or raise its node's generation.")
    return guest.path


def _status(api: ProxmoxApi, vm_id: int) -> dict[str, Any]:
    return dict(api.get(f"{_path(api, vm_id)}/status/current"))


def _await_status(api: ProxmoxApi, vm_id: int, status: str) -> None:
    """Waits for the status. Under HA the task only files a request, and the VM may come back on another host."""
    wait(lambda: _status(api, vm_id)["status"] == status, f"VM {vm_id} being {status}", 2 * SHUTDOWN_SECONDS)
