"""Declares the Proxmox provider and the VMs that it makes."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pulumi
import pulumi_proxmoxve as proxmoxve

from components.images import Images
from kubestrata.proxmox import preparation
from kubestrata.proxmox.adoption import disk_changes
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.connection import TOKEN_VARIABLE, token, trust_variables
from kubestrata.proxmox.inputs import every_argument, ignored_changes, network_devices, vm_inputs
from kubestrata.proxmox.machine import Fate, Machine
from kubestrata.proxmox.saved import OWNER, owner_line
from kubestrata.proxmox.sources import Download
from kubestrata.proxmox.survey import VmSurvey
from kubestrata.updates.situation import Situation


class Fleet:
    def __init__(
        self,
        ctx: Situation,
        survey: VmSurvey,
        parent: pulumi.Resource,
        resources: dict[str, pulumi.Resource],
        gate: pulumi.ResourceHook,
    ) -> None:
        """Each VM and image is added to `resources`."""
        proxmox = ctx.spec.cluster.proxmox
        assert proxmox
        self._ctx, self._parent, self._resources, self._gate = ctx, parent, resources, gate
        self._lanes = proxmox.parallel_clones
        self._created: dict[str, list[pulumi.Resource]] = defaultdict(list)
        self.provider = proxmoxve.Provider(
            "proxmox",
            endpoint=proxmox.endpoint,
            insecure=proxmox.insecure,
            # The plugin reads the variable by itself, which keeps the token out of state altogether.
            api_token=None if os.environ.get(TOKEN_VARIABLE) else pulumi.Output.secret(token(ctx.secrets)),
            opts=pulumi.ResourceOptions(
                parent=parent, env_var_mappings=dict.fromkeys(trust_variables(ctx.spec), "SSL_CERT_FILE")
            ),
        )
        if OWNER in ctx.saved or not all(machine.adoption for machine in survey.machines.values()):
            # The engine makes up the provider's id, and has saved it here before the first clone starts.
            options = pulumi.ResourceOptions(parent=parent, ignore_changes=["input"])
            self._owner = pulumi.Stash(OWNER, input=self.provider.id, opts=options).output
        self._images = Images(ctx, parent, self.provider, resources)

    def add(self, machine: Machine, *, held: bool) -> None:
        name = machine.node.name
        holder = pulumi.ComponentResource(
            "kubestrata:cluster:Machine", f"machine/{name}", opts=pulumi.ResourceOptions(parent=self._parent)
        )
        # Any unplanned replacement must create before it deletes, so the hook sees it before any harm is done.
        options = pulumi.ResourceOptions(
            parent=holder, provider=self.provider, delete_before_replace=False, hooks=self._hooks(machine)
        )
        if held:
            vm = self._as_it_is(machine, options) if machine.live and machine.tracked else None
            holder.register_outputs({"record": machine.record and machine.record.as_saved()})
        else:
            vm = self._declare(machine, options)
            holder.register_outputs({"record": vm.id.apply(lambda _: machine.wanted.as_saved())})
        if vm:
            self._resources[f"vm/{name}"] = vm

    def _as_it_is(self, machine: Machine, options: pulumi.ResourceOptions, nics: Any = None) -> pulumi.CustomResource:
        assert machine.live
        was_adopted = machine.adoption or (machine.record and machine.record.adoption)
        paths = every_argument(machine.live) if was_adopted else ["*"]
        options.ignore_changes = [path for path in paths if not (nics and path == "networkDevices")]
        host = machine.live.guest.host
        return proxmoxve.VmLegacy(f"vm/{machine.node.name}", node_name=host, network_devices=nics, opts=options)

    def _declare(self, machine: Machine, options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        source, node = machine.source, machine.node
        if machine.fate is Fate.REPLACE:
            options.delete_before_replace = True
            options.replace_on_changes = ["*"]
        if machine.fate is Fate.ADOPT:
            options.import_ = f"{machine.host}/{machine.vm.id}"
        if machine.adoption:
            options.depends_on = self._disks(machine, options.parent)
        queue = self._created[machine.vm.storage] if source else []
        if len(queue) >= self._lanes:
            options.depends_on = [queue[-self._lanes]]
        image = self._images.volume(source, machine.host) if isinstance(source, Download) else None
        notes = f"{node.name} of the cluster {self._ctx.spec.name}, generation {node.generation}. Keep the next line."
        description = (
            None if machine.adoption else self._owner.apply(lambda owner: f"{notes}\n\n{owner_line(owner, node.name)}")
        )
        inputs = vm_inputs(machine, self._ctx.spec.cluster.ssh, description, image)
        inputs["network_devices"] = network_devices(machine, inputs["network_devices"])
        if machine.is_untouched:
            return self._as_it_is(machine, options, inputs["network_devices"])
        options.ignore_changes = ignored_changes(machine, inputs)
        vm = proxmoxve.VmLegacy(f"vm/{node.name}", opts=options, **inputs)
        queue.append(vm)
        return vm

    def _disks(self, machine: Machine, parent: pulumi.Resource | None) -> list[pulumi.Resource]:
        """Declares a Stash that records an adopted VM's latest disk change. The Stash's hook makes the change."""
        address, changes = f"disks/{machine.node.name}", disk_changes(machine)
        last = self._ctx.saved.outputs(address).get("input", {})
        options = pulumi.ResourceOptions(parent=parent)
        if changes:
            hook = self._hook(preparation.change_disks, machine)
            options.hooks = pulumi.ResourceHookBinding(before_create=[hook], before_update=[hook])
            last = {"number": last.get("number", 0) + 1, **changes}
        return [pulumi.Stash(address, input=last, opts=options)] if last else []

    def _hook(self, step: Callable[[ProxmoxApi, Machine], None], machine: Machine) -> pulumi.ResourceHook:
        async def call(_: pulumi.ResourceHookArgs) -> None:
            with ProxmoxApi.of(self._ctx.spec, self._ctx.secrets) as api:
                await asyncio.to_thread(step, api, machine)

        return pulumi.ResourceHook(f"{step.__name__}/{machine.node.name}", call)

    def _hooks(self, machine: Machine) -> pulumi.ResourceHookBinding:
        for slot, size in machine.early_growth.items():
            self._ctx.log.warn(f"{slot} of {machine.node.name} also grows, to {size}Gi.")
        return pulumi.ResourceHookBinding(
            before_create=[self._hook(preparation.before_create, machine)],
            before_update=[self._hook(preparation.before_update, machine)]
            if machine.early_growth or machine.dropped_settings
            else None,
            before_delete=[self._gate],
        )
