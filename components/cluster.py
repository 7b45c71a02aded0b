"""The component that installs Kubernetes with kubespray."""

import asyncio
from dataclasses import dataclass
from typing import Any

import pulumi

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import SSH_KEY
from kubestrata.base.state import Snapshot
from kubestrata.components.component import Component, SharedArgs, unknown, without_traceback
from kubestrata.components.installation import RUN_ADDRESS, RUN_TYPE, Installation
from kubestrata.components.machines import Machines
from kubestrata.components.shapes import ClusterKeys
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.runner.job import last_record
from kubestrata.spec import documents
from kubestrata.updates.situation import Situation


@dataclass(kw_only=True)
class ClusterArgs(ClusterKeys, SharedArgs):
    machines: Machines | None = None
    """Its nodes are nodes of this cluster, beside those given here."""
    ssh_key: pulumi.Input[str] | None = None
    """The private key that logs in. Defaults to the secret `ssh_key`, `KUBESTRATA_SSH_KEY` or the agent."""


class Cluster(Component):
    """Kubernetes on machines from anywhere. Deleting it leaves those that are not its `machines` as they are."""

    _TYPE, _ADDRESS, _SECTION = RUN_TYPE, RUN_ADDRESS, "cluster"
    _KEYS, _OTHERS = ClusterKeys, ("ssh_key",)

    kubeconfig: pulumi.Output[str]
    """The admin's, as a secret."""
    cluster_id: pulumi.Output[str]
    """A digest of the CA."""
    kubernetes_version: pulumi.Output[str]
    sandbox: bool
    tunnel: pulumi.Output[dict[str, str]] | None
    """Behind a bastion, where the tunnel to the API server leads."""
    resources: dict[str, pulumi.Resource]
    """By address, such as `command/kubespray`."""
    is_installed: bool
    """False only while it cannot be planned yet, or has no machine left."""

    @without_traceback()
    def __init__(self, name: str | None, args: ClusterArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        machines = args.machines
        is_free = not machines or machines._take()
        super().__init__(name, args, opts)
        self._require_own_machines(machines, is_free=is_free)
        self.sandbox = args.file.cluster.sandbox if args.file else bool(self._arguments.values.get("sandbox"))
        self.kubeconfig, self.cluster_id, self.kubernetes_version = unknown(), unknown(), unknown()
        self.tunnel, self.resources, self.is_installed = None, {}, False
        if machines and not machines._is_known and last_record(self._saved):
            raise KubestrataError(f"{self._title} cannot be planned before {machines._title}. Use `up --skip-preview`.")
        if not self._is_known or (machines and not machines._is_known):
            if machines:
                machines._settle(None)
            return
        ctx = self._with(machines)
        update = Installation(ctx, (machines or self)._place, self._owner(ctx.spec))
        if machines:
            machines._require_same_proxmox(update)
        self._remember()
        update.declare(self._place)
        if machines:
            machines._settle(update)
        self.resources, self.is_installed = update.resources, update.decision.record.target.installed
        self.register_outputs(self._publish(update) if self.is_installed else {})

    def _require_own_machines(self, machines: Machines | None, *, is_free: bool) -> None:
        """Only this component can drain a node before its VM is restarted or replaced."""
        if machines and (machines._file is not self._file or not is_free):
            raise KubestrataError(
                f"{self._title} cannot take {machines._title}. Give its nodes their roles there, give both the same "
                "file or none, and pass it to only one Cluster."
            )
        if any(isinstance(each, Machines) for each in self._arguments.sources) and not machines:
            raise KubestrataError(
                f"{self._title} takes outputs of a Machines, which would replace a VM without asking it. Give the "
                "nodes their roles in the Machines, and pass that as ClusterArgs(machines=...)."
            )

    def _with(self, machines: Machines | None) -> Situation:
        secrets = {**self._arguments.secrets, SSH_KEY: self._secret_argument("ssh_key")}
        document = self._document()
        if machines and self._place.prefix:
            # Machines that stood alone have the record, which moves here.
            self._saved = Snapshot([*self._saved.resources, *machines._saved.resources])
            document = documents.merge(machines._document(), document)
        if machines:
            secrets = machines._secrets() | {key: value for key, value in secrets.items() if value}
        last = last_record(self._saved)
        spec = self._file or self._load(document, last.cluster if last else self._cluster_name)
        if not any(node.roles for node in spec.nodes):
            raise KubestrataError(f"no node of {self._title} has a role. Add roles, or use Machines alone.")
        if not machines and any(node.vm for node in spec.nodes):
            raise KubestrataError(f"{self._title} has VMs. Declare them in a Machines, and pass it as `machines`.")
        return self._situation(spec, secrets, self._saved)

    def _publish(self, update: Installation) -> dict[str, Any]:
        """From the command's own output, so that a failed update publishes nothing new."""
        ctx, result = update.ctx, update.result

        async def reachable(outputs: dict[str, Any]) -> str:
            with without_traceback():
                return str(await asyncio.to_thread(usable_kubeconfig, ctx.spec, ctx.secrets, outputs))

        # A project's apps stack opens the tunnel when it needs it.
        self.kubeconfig = pulumi.Output.secret(result.apply(reachable) if self._place.prefix else result["kubeconfig"])
        self.cluster_id = pulumi.Output.unsecret(result["cluster_id"])
        self.kubernetes_version = pulumi.Output.unsecret(result["kubernetes_version"])
        self.tunnel = pulumi.Output.unsecret(result["tunnel"]) if update.decision.record.options.bastion else None
        return {name: getattr(self, name) for name in ("kubeconfig", "cluster_id", "kubernetes_version")}
