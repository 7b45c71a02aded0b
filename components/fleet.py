"""Declares the Proxmox provider and the VMs that it makes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import pulumi
import pulumi_proxmoxve as proxmoxve

from kubestrata.components.images import Images
from kubestrata.components.place import Place
from kubestrata.proxmox import preparation
from kubestrata.proxmox.adoption import disk_changes
from kubestrata.proxmox.api import ProxmoxApi
from kubestrata.proxmox.connection import exported_token, token, trust_variables
from kubestrata.proxmox.inputs import at_creation, every_argument, ignored_changes, network_devices, vm_inputs
from kubestrata.proxmox.machine import Fate, Machine
from kubestrata.proxmox.saved import OWNER, owner_line
from kubestrata.proxmox.sources import Download
from kubestrata.proxmox.survey import VmSurvey
from kubestrata.updates.situation import Situation

Step = Callable[[ProxmoxApi, Machine], None]


class Fleet:
    def __init__(
        self,
        ctx: Situation,
        survey: VmSurvey,
        place: Place,
        resources: dict[str, pulumi.Resource],
        gate: pulumi.ResourceHook,
        provider: pulumi.ProviderResource | None,
    ) -> None:
        """Each VM and image is added to `resources`. `provider` is the program's own, if it has one."""
        proxmox = ctx.spec.cluster.proxmox
        assert proxmox
        self._ctx, self._place, self._resources, self._gate, parent = ctx, place, resources, gate, place.component
        self._lanes = proxmox.parallel_clones
        self._created: dict[str, list[pulumi.Resource]] = defaultdict(list)
        self.provider = provider or proxmoxve.Provider(
            place.name("proxmox"),
            endpoint=proxmox.endpoint,
            insecure=proxmox.insecure,
            # The plugin reads the variable by itself, which keeps the token out of state altogether.
            api_token=None if exported_token(ctx.secrets) else pulumi.Output.secret(token(ctx.secrets)),
            opts=pulumi.ResourceOptions(
                parent=parent, env_var_mappings=dict.fromkeys(trust_variables(ctx.spec), "SSL_CERT_FILE")
            ),
        )
        if OWNER in ctx.saved or not all(machine.adoption for machine in survey.machines.values()):
            # The engine makes up the provider's id, and has saved it here before the first clone starts.
            options = pulumi.ResourceOptions(parent=parent, ignore_changes=["input"])
            self._owner = place.stash(OWNER, self.provider.id, options).output
        self._images = Images(ctx, place, self.provider, resources)

    def add(self, machine: Machine, *, held: bool) -> None:
        name = machine.node.name
        holder, options = self._holder(machine)
        if held:
            vm = self._as_it_is(machine, options) if machine.live and machine.tracked else None
            holder.register_outputs({"record": machine.record and machine.record.as_saved()})
        else:
            vm = self._declare(machine, options)
            holder.register_outputs({"record": vm.id.apply(lambda _: machine.wanted.as_saved())})
        if vm:
            self._resources[f"vm/{name}"] = vm

    def retire(self, machine: Machine) -> None:
        """Keeps a leaving node's VM for the next update to replace, and has the provider spare its backup jobs then.

        The provider deletes a VM by the arguments in state, so this takes an update of its own.
        """
        assert machine.record
        holder, options = self._holder(machine)
        vm = self._as_it_is(machine, options, purge_on_destroy=False, reboot_after_update=False)
        holder.register_outputs({"record": machine.record.as_saved()})
        self._resources[f"leaving/{machine.node.name}"] = vm

    def _holder(self, machine: Machine) -> tuple[pulumi.ComponentResource, pulumi.ResourceOptions]:
        holder = pulumi.ComponentResource(
            "kubestrata:cluster:Machine",
            self._place.name(f"machine/{machine.node.name}"),
            opts=pulumi.ResourceOptions(parent=self._place.component),
        )
        # Any unplanned replacement must create before it deletes, so the hook sees it before any harm is done.
        return holder, pulumi.ResourceOptions(
            parent=holder, provider=self.provider, delete_before_replace=False, hooks=self._hooks(machine)
        )

    def _as_it_is(self, machine: Machine, options: pulumi.ResourceOptions, **but: Any) -> pulumi.CustomResource:
        assert machine.live
        was_adopted = machine.adoption or (machine.record and machine.record.adoption)
        options.ignore_changes = every_argument(machine.live, but) if was_adopted or but else ["*"]
        name = self._place.name(f"vm/{machine.node.name}")
        return proxmoxve.VmLegacy(name, node_name=machine.live.guest.host, opts=options, **but)

    def _declare(self, machine: Machine, options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        source, node = machine.source, machine.node
        if machine.fate is Fate.REPLACE:
            options.delete_before_replace = True
            options.replace_on_changes = ["*"]
        if machine.fate is Fate.ADOPT:
            options.import_ = f"{machine.host}/{machine.vm.id}"
        if machine.staying:
            options.depends_on = self._own_writes(machine, options.parent)
        queue = self._created[machine.vm.storage] if source else []
        if len(queue) >= self._lanes:
            options.depends_on = [queue[-self._lanes]]
        image = self._images.volume(source, machine.host) if isinstance(source, Download) else None
        cluster = self._ctx.spec.original_name
        notes = f"{node.name} of the cluster {cluster}, generation {node.generation}. Keep the next line."
        description = (
            None if machine.adoption else self._owner.apply(lambda owner: f"{notes}\n\n{owner_line(owner, node.name)}")
        )
        inputs = vm_inputs(machine, self._ctx.spec.cluster.ssh, description, image)
        inputs["network_devices"] = network_devices(machine, inputs["network_devices"])
        if machine.is_untouched:
            return self._as_it_is(machine, options, network_devices=inputs["network_devices"])
        options.ignore_changes = ignored_changes(machine, inputs)
        inputs = inputs if machine.staying else at_creation(inputs)
        vm = proxmoxve.VmLegacy(self._place.name(f"vm/{node.name}"), opts=options, **inputs)
        queue.append(vm)
        return vm

    def _own_writes(self, machine: Machine, parent: pulumi.Resource | None) -> list[pulumi.Resource]:
        """Declares a Stash for each kind of change that we make without the provider. The Stash's hook makes it."""
        kinds: dict[str, tuple[Step, Mapping[str, Any]]] = {
            "disks": (preparation.change_disks, disk_changes(machine) if machine.adoption else {}),
            "pool": (preparation.change_pool, {"pool": machine.new_pool} if machine.new_pool else {}),
            "seed": (preparation.change_seed, {each.field: each.new for each in machine.seed_changes}),
        }
        stashes: list[pulumi.Resource] = []
        for kind, (step, changes) in kinds.items():
            address = f"{kind}/{machine.node.name}"
            last = self._ctx.saved.outputs(address).get("input", {})
            options = pulumi.ResourceOptions(parent=parent)
            if changes:
                write = self._hook(step, machine)
                options.hooks = pulumi.ResourceHookBinding(before_create=[write], before_update=[write])
                last = {"number": last.get("number", 0) + 1, **changes}
            stashes += [self._place.stash(address, last, options)] if last else []
        return stashes

    def _hook(self, step: Step, machine: Machine) -> pulumi.ResourceHook:
        def call(*_: object) -> None:
            with ProxmoxApi.of(self._ctx.spec, self._ctx.secrets) as api:
                step(api, machine)

        return self._place.hook(f"{step.__name__}/{machine.node.name}", call)

    def _hooks(self, machine: Machine) -> pulumi.ResourceHookBinding:
        for slot, size in machine.early_growth.items():
            self._ctx.log.warn(f"{slot} of {machine.node.name} also grows, to {size}Gi.")
        stays = machine.staying is not None
        return pulumi.ResourceHookBinding(
            before_create=[self._hook(preparation.before_create, machine)],
            after_create=None if stays else [self._hook(preparation.after_create, machine)],
            before_update=[self._hook(preparation.before_update, machine)] if stays else None,
            after_update=[self._hook(preparation.after_update, machine)] if stays else None,
            before_delete=[self._gate],
        )
