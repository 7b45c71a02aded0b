"""`Machines` in someone's own program, with the real provider on the simulator."""

import textwrap

import pytest

from tests.support.plain import Plain
from tests.support.sshd import Hosts

pytestmark = pytest.mark.engine
PROGRAM = """
    import pulumi, pulumi_proxmoxve
    from kubestrata.components import Cluster, ClusterArgs, Machines, MachinesArgs

    token = pulumi.Config().require_secret("token")
    theirs = pulumi_proxmoxve.Provider("theirs", endpoint={endpoint!r}, insecure=True, api_token=token)
    machines = Machines({name!r}, MachinesArgs(**{keys!r}), pulumi.ResourceOptions(providers=[theirs], {options}))
"""


def test_machines_stand_alone_under_the_programs_provider(plugin, pve, tmp_path):
    user = Plain.program(tmp_path / "theirs")
    user.set_secret("token", pve.access.token)
    with Hosts(tmp_path / "hosts") as hosts:
        host = hosts.add("web", "127.0.1.7")
        user.env["KUBESTRATA_SSH_KEY"] = str(hosts.private_key)
        variables = host.node()["host_vars"] | {"kubestrata_cloud_dir": str(host.home)}
        web = {"ip": "127.0.1.7", "vm": {"id": 107}, "host_vars": variables}
        proxmox = {"endpoint": pve.endpoint, "insecure": True, "hosts": ["pve1"], "template": "ubuntu"}
        keys = {
            "proxmox": proxmox | {"network": {"cidr": "127.0.1.0/24"}},
            "ssh": {"user": "ops", "port": host.port, "public_keys": [hosts.public_key]},
        }

        def declare(nodes, name="vms", options="", then=""):
            given = {"endpoint": pve.endpoint, "name": name, "keys": keys | {"nodes": nodes}, "options": options}
            user.main(textwrap.dedent(PROGRAM).format(**given) + then)

        declare({"web": web}, then='pulumi.export("ids", machines.vm_ids)')
        user.apply()
        assert user.pulumi("stack", "output", "--json") == {"ids": {"web": 107}}
        assert "::theirs::" in user.resources()["vms:vm/web"]["provider"]
        user.is_quiet()
        pve.guests[107].running = False
        user.pulumi("preview", "--refresh", "--expect-no-changes", fails=True)
        pve.guests[107].running = True

        guest = pve.guests[107]
        declare({"web": web}, "renamed", 'aliases=[pulumi.Alias(name="vms")], protect=True')
        user.apply()
        declare({"web": web | {"generation": 2}}, "renamed", "protect=True")
        assert "vm/web would be deleted, and is protected" in user.apply(fails=True)
        nodes = '{"web": {"roles": ["control-plane", "etcd"], "ip": machines.addresses["web"]}}'
        declare({"web": web}, "renamed", then=f'Cluster("lab", ClusterArgs(nodes={nodes}))')
        assert "ClusterArgs(machines=...)" in user.apply(fails=True)
        declare({"web": web | {"roles": ["control-plane", "etcd"]}}, "renamed")
        user.apply(fails=True)
        assert pve.guests[107] is guest

        declare({"web": web}, "renamed")
        user.apply()
        user.pulumi("destroy", "--yes", "--skip-preview", "--run-program")
        assert sorted(pve.guests) == [9000]


def test_machines_with_roles_and_no_cluster_fail_the_update(tmp_path):
    keys = "nodes={'cp': {'roles': ['control-plane', 'etcd']}}"
    user = Plain.program(
        tmp_path / "theirs", f"from kubestrata.components import *\nMachines('vms', MachinesArgs({keys}))"
    )
    assert "no Cluster has taken it" in user.apply(fails=True)
