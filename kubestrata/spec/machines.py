"""The keys that describe Proxmox and its VMs."""

from pydantic import Field

from kubestrata.spec.base import Model


class Vm(Model):
    """A Proxmox VM."""

    id: int | None = Field(None, ge=100)
    """The VM id. In a pool it follows from `first_vm_id`."""
    host: str | None = None
    """The Proxmox host that the VM is created on."""


class Proxmox(Model):
    """The Proxmox cluster that hosts the VMs."""

    endpoint: str
    """The API's URL."""
    hosts: tuple[str, ...]
    """The Proxmox hosts that VMs are spread over."""
