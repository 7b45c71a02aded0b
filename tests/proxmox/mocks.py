"""Runs the machines' program under Pulumi's mocks, which need no engine and no plugin."""

import asyncio
import contextvars
import logging
import os
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote

import pulumi
from pulumi.runtime import mocks, rpc

from kubestrata.proxmox.connection import trust_variables
from kubestrata.spec.project import Project
from kubestrata.stacks.context import Context
from kubestrata.updates.machines import survey_vms
from kubestrata.updates.values import vm_changes
from tests.proxmox.program import declare_vms
from tests.proxmox.simulator.config import new_mac
from tests.support.state import resource, snapshot

OWNER = "5e1f0c9a-owner"


@dataclass
class Run:
    """What the program declared, sorted by resource name."""

    inputs: dict = field(default_factory=dict)
    requests: dict = field(default_factory=dict)
    saved: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)
    hooks: dict = field(default_factory=dict)
    changes: dict = field(default_factory=dict)
    """The values that the plan shows, by address."""

    def after(self, name):
        return sorted(urn.rpartition("::")[2] for urn in self.requests[name].dependencies if "::vm/" in urn)

    def call_hook(self, name):
        asyncio.run(self.hooks[name](SimpleNamespace(name=name)))


class Provider(pulumi.runtime.Mocks):
    def __init__(self, run):
        self.run = run

    def call(self, args):
        raise AssertionError(f"the program invoked {args.token}")

    def new_resource(self, args):
        self.run.inputs[args.name] = args.inputs
        outputs = {"output": OWNER} if args.name == "owner" else args.inputs
        self.run.saved[args.name] = resource(args.name, outputs, args.typ)
        return f"{args.name}-id", outputs


class Monitor(mocks.MockMonitor):
    def RegisterResource(self, request):
        self.mocks.run.requests[request.name] = request
        return super().RegisterResource(request)

    def RegisterResourceOutputs(self, request):
        outputs = rpc.deserialize_properties(request.outputs)
        name = request.urn.rpartition("::")[2]
        self.mocks.run.saved[name] = resource(name, outputs)
        return super().RegisterResourceOutputs(request)


class Warnings(logging.Logger):
    def __init__(self, lines):
        super().__init__("warnings")
        self.warning = lines.append


def declare(lab, saved=None, *, absent=(), held=(), environment=None):
    run, spec, hook = Run(), lab.spec, pulumi.ResourceHook

    def remember(name, function, *options):
        run.hooks[name] = function
        return hook(name, function, *options)

    @pulumi.runtime.test
    def program():
        ctx = Context(Project(lab.site.root), spec, lab.secrets, snapshot(saved or {}), pulumi.log, is_preview=False)
        survey = survey_vms(ctx)
        run.nodes = {node.name: node for node in (survey or spec).nodes}
        run.changes = {each.address: list(each.diff) for each in vm_changes("lab", survey)} if survey else {}
        declare_vms(ctx, survey, [name for name in run.nodes if name not in absent], held)

    def in_own_loop():
        with asyncio.Runner():
            provider = Provider(run)
            pulumi.runtime.settings.set_root_resource(None)
            pulumi.runtime.set_mocks(provider, "site", "lab-cluster", False, Warnings(run.warnings), Monitor(provider))
            program()

    variables = trust_variables(spec) if environment is None else environment
    with mock.patch.dict(os.environ, variables), mock.patch.object(pulumi, "ResourceHook", remember):
        contextvars.copy_context().run(in_own_loop)
    # The SDK registers resources from several threads, so the order of their arrival means nothing.
    run.inputs, run.requests, run.saved = (dict(sorted(each.items())) for each in (run.inputs, run.requests, run.saved))
    return run


def _options(block, **keys):
    return ",".join(f"{key}={block[name]}".removesuffix(".0") for key, name in keys.items() if name in block)


def apply(lab, pve):
    """A first `up`: gives the simulator the VMs that the provider would have made, and returns the state."""
    run = declare(lab)
    for name, vm in run.inputs.items():
        if name.startswith("vm/"):
            vm_id, seed = int(vm["vmId"]), vm["initialization"]
            config = {
                "name": vm["name"],
                "description": vm["description"],
                "cores": int(vm["cpu"]["cores"]),
                "cpu": f"cputype={vm['cpu']['type']}",
                "onboot": int(vm["onBoot"]),
                **({"tags": ";".join(vm["tags"])} if vm["tags"] else {}),
                **({"nameserver": " ".join(seed["dns"]["servers"])} if seed.get("dns", {}).get("servers") else {}),
                "memory": str(int(vm["memory"]["dedicated"])),
                "boot": f"order={vm['bootOrders'][0]}",
                "ide2": f"{seed['datastoreId']}:vm-{vm_id}-cloudinit,media=cdrom",
                "sshkeys": quote("\n".join(seed["userAccount"]["keys"]), safe=""),
                "ciupgrade": int(seed["upgrade"]),
            }
            for n, ip in enumerate(seed["ipConfigs"]):
                config[f"ipconfig{n}"] = _options(ip["ipv4"], gw="gateway", ip="address")
            for n, nic in enumerate(vm["networkDevices"]):
                config[f"net{n}"] = f"virtio={new_mac(pve)},{_options(nic, bridge='bridge', mtu='mtu', tag='vlanId')}"
            for n, disk in enumerate(vm["disks"]):
                config[disk["interface"]] = f"{disk['datastoreId']}:vm-{vm_id}-disk-{n},size={int(disk['size'])}G"
            pve.add_guest(vm_id, vm["nodeName"], config, running=True, pool=vm.get("poolId"))
    return run.saved
