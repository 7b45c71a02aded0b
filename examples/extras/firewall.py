"""Your own Python in the cluster stack: Proxmox firewall rules for every VM.

Name this file under `cluster.python`. The rules count once the firewall is on for the datacenter and the VM, and for
its network device (`vm.extra: {network_devices: [{firewall: true}]}`).
"""

import pulumi
from pulumi_proxmoxve import firewall


def build(ctx):
    for node in ctx.spec.nodes:
        vm = ctx.resources.get(f"vm/{node.name}")  # none for an existing machine, or while a node is replaced
        if vm is None:
            continue
        rules = [
            {"source": str(node.vm.network.cidr), "comment": "the other nodes"},
            {"proto": "tcp", "dport": "22", "comment": "SSH"},
        ]
        if "control-plane" in node.roles:
            rules.append({"proto": "tcp", "dport": "6443", "comment": "the Kubernetes API"})
        firewall.RulesLegacy(
            f"firewall/{node.name}",
            node_name=vm.node_name,
            vm_id=vm.vm_id,
            rules=[{"type": "in", "action": "ACCEPT", **rule} for rule in rules],
            opts=pulumi.ResourceOptions(provider=ctx.provider, deleted_with=vm, delete_before_replace=True),
        )
