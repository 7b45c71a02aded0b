"""The rendered inventory, and the host keys of its machines."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pulumi
from pulumi import dynamic

from kubestrata.base.secrets import SSH_KEY
from kubestrata.components.place import Place
from kubestrata.hosts.ssh import BASTION
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.providers.files import FileProvider
from kubestrata.providers.host_keys import HostKeyProvider
from kubestrata.runner.job import host_key_address, ssh_target
from kubestrata.updates.situation import Situation


class File(dynamic.Resource, module="kubestrata", name="File"):
    pass


class HostKey(dynamic.Resource, module="kubestrata", name="HostKey"):
    key: pulumi.Output[str]


class Inventory(pulumi.ComponentResource):
    def __init__(
        self,
        place: Place,
        ctx: Situation,
        record: ClusterRecord,
        files: Mapping[str, str],
        made: Mapping[str, pulumi.Resource],
    ) -> None:
        super().__init__(
            "kubestrata:cluster:Inventory", place.name("inventory"), None, pulumi.ResourceOptions(parent=place.top)
        )
        self._place = place
        self.resources: dict[str, pulumi.Resource] = {}
        self._timeout = record.options.ssh_timeout
        folder = ctx.project.workdir(ctx.spec.original_name).relative_to(ctx.project.root) / "inventory"
        for name, content in files.items():
            inputs = {"path": str(folder / name), "content": content}
            options = pulumi.ResourceOptions(parent=self)
            self.resources[f"file/{name}"] = File(FileProvider(), place.name(f"file/{name}"), inputs, options)
        self.host_keys: dict[str, pulumi.Output[str]] = {}
        through: dict[str, Any] = {}
        if bastion := record.options.bastion:
            self._pin(BASTION, {"target": bastion, "machine": bastion["address"]}, None)
            through = {"bastion": bastion, "bastion_key": self.host_keys[BASTION]}
            is_elsewhere = place.prefix or SSH_KEY in ctx.spec.provided  # than in the configuration
            if is_elsewhere and (login := ctx.secrets.stored.get(SSH_KEY)):
                through["login"] = pulumi.Output.secret(login)
        for member in record.target.members:
            if not member.local:
                inputs_ = {"target": asdict(ssh_target(member)), "machine": f"{member.ip} #{member.generation}"}
                self._pin(member.name, inputs_ | through, made.get(f"vm/{member.name}"))
        self.register_outputs({})

    def _pin(self, name: str, inputs: dict[str, Any], vm: pulumi.Resource | None) -> None:
        options = pulumi.ResourceOptions(parent=self, depends_on=[vm] if vm else [])
        address, inputs = host_key_address(name), inputs | {"timeout": self._timeout, "key": None}
        resource = HostKey(HostKeyProvider(), self._place.name(address), inputs, options)
        self.resources[address] = resource
        self.host_keys[name] = resource.key
