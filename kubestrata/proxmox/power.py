"""Restarts a VM."""

from typing import Any

from kubestrata.secrets import Secrets


def restart(connection: dict[str, Any], secrets: Secrets, vm_id: int) -> None:
    """Returns once Proxmox has started the VM again with its pending settings."""
    raise NotImplementedError
