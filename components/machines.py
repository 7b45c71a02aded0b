"""The component for Proxmox VMs."""

import atexit
import os
import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pulumi

from kubestrata.base import sdk
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import PROXMOX_TOKEN, SSH_KEY
from kubestrata.components.component import Component, SharedArgs, unknown, without_traceback
from kubestrata.components.installation import RUN_ADDRESS, RUN_TYPE, Installation
from kubestrata.components.shapes import MachinesKeys
from kubestrata.components.vms import PROXMOX


@dataclass(kw_only=True)
class MachinesArgs(MachinesKeys, SharedArgs):
    api_token: pulumi.Input[str] | None = None
    """Proxmox's, as USER@REALM!NAME=SECRET. Defaults to the secret `proxmox_api_token`."""
    ssh_key: pulumi.Input[str] | None = None
    """The private key that logs in. Defaults to the secret `ssh_key`, `KUBESTRATA_SSH_KEY` or the agent."""


class Machines(Component):
    """VMs on Proxmox. If a node has a role, a `Cluster` must take them, and it decides when each may come or go."""

    _TYPE, _ADDRESS, _SECTION = "kubestrata:cluster:Machines", "machines", "cluster"
    _KEYS, _OTHERS = MachinesKeys, ("api_token", "ssh_key")

    addresses: pulumi.Output[dict[str, str]]
    """Each machine's, by name. It resolves once the machines are ready."""
    vm_ids: pulumi.Output[dict[str, int]]
    resources: dict[str, pulumi.Resource]
    """By address, such as `vm/cp-1`."""
    provider: pulumi.ProviderResource | None
    has_roles: bool

    @without_traceback()
    def __init__(self, name: str | None, args: MachinesArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, args, opts)
        self._is_taken = False
        self.has_roles = any(node.roles for node in args.file.nodes) if args.file else self._gives_roles()
        if not self._is_known:
            self._settle(None)
        elif self.has_roles:
            atexit.register(self._complain)
        else:
            spec = args.file or self._load(self._document(), self._cluster_name)
            update = Installation(self._situation(spec, self._secrets(), self._saved), self._place, self._owner(spec))
            self._require_same_proxmox(update)
            options = pulumi.ResourceOptions(parent=self._place.top)
            run = pulumi.ComponentResource(RUN_TYPE, self._place.name(RUN_ADDRESS), None, options)
            update.declare(replace(self._place, component=run))
            run.register_outputs({})
            self._settle(update)

    def _take(self) -> bool:
        """Returns whether it was free for a cluster."""
        atexit.unregister(self._complain)
        was_free, self._is_taken = not self._is_taken and (self.has_roles or not self._is_known), True
        return was_free

    def _gives_roles(self) -> bool:
        groups = (self._arguments.values.get(key) for key in ("nodes", "node_pools"))
        entries = (entry for group in groups if isinstance(group, dict) for entry in group.values())
        return any(isinstance(entry, dict) and entry.get("roles") for entry in entries)

    def _secrets(self) -> dict[str, str | None]:
        token = self._secret_argument("api_token") or self._of_the_provider("api_token")
        return {**self._arguments.secrets, PROXMOX_TOKEN: token, SSH_KEY: self._secret_argument("ssh_key")}

    def _of_the_provider(self, setting: str) -> str | None:
        provider = self.get_provider(PROXMOX)
        return sdk.value_of(getattr(provider, setting)) if provider else None

    def _require_same_proxmox(self, update: Installation) -> None:
        """Our checks ask Proxmox themselves, and must see what the provider acts on."""
        proxmox = update.ctx.spec.cluster.proxmox
        theirs = self._of_the_provider("endpoint") or os.environ.get("PROXMOX_VE_ENDPOINT", "")
        if proxmox and self.get_provider(PROXMOX) and theirs.rstrip("/") != proxmox.endpoint.rstrip("/"):
            raise KubestrataError(
                f"{self._title} has a provider for {theirs or 'no endpoint'}, and its proxmox.endpoint is "
                f"{proxmox.endpoint}. Make them the same."
            )

    def _settle(self, update: Installation | None) -> None:
        """Without an update, the machines cannot be planned yet."""
        if not update:
            self.addresses, self.vm_ids, self.resources, self.provider = unknown(), unknown(), {}, None
            return
        self._remember()
        self.provider, self.resources = update.vms.provider, update.resources
        addresses = {node.name: str(node.ip) for node in update.nodes if node.ip}
        ids = {node.name: node.vm.id for node in update.nodes if node.vm and node.vm.id}
        # A URN is known in a preview too, and resolves only after the resource's step.
        ready = pulumi.Output.all(self.urn, *(each.urn for each in update.resources.values()))
        self.addresses, self.vm_ids = ready.apply(lambda _: addresses), ready.apply(lambda _: ids)
        self.register_outputs({"addresses": self.addresses, "vm_ids": self.vm_ids})

    @property
    def _untaken(self) -> str:
        return f"{self._title} has nodes with roles, and no Cluster has taken it. Pass it as ClusterArgs(machines=...)."

    def _complain(self) -> None:
        """Nothing earlier tells that the program has ended. Meanwhile no VM can be deleted, since it lacks its hook."""
        print(f"error: {self._untaken}", file=sys.stderr, flush=True)
        os._exit(1)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name in ("addresses", "vm_ids", "resources", "provider"):
                raise pulumi.RunError(f"{self._untaken} Read its {name} after that.")
            raise AttributeError(name)
