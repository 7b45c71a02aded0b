"""`Machines` and `Cluster` in someone's own program: the real provider on the simulator, and recording playbooks."""

import re
import textwrap

import pytest

from tests.runner.recording import recorded_cluster, write_checkout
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
    user.env["PROXMOX_VE_API_TOKEN"] = "of@pve!another=proxmox"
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

        write_checkout(user.root / "kubespray", tmp_path)
        taken = 'machines=machines, kubernetes_version="1.33.4", kubespray={"path": "kubespray"}'
        declare(
            {"web": web | {"roles": ["control-plane", "etcd"]}}, "renamed", then=f'Cluster("lab", ClusterArgs({taken}))'
        )
        steps = {each["urn"].rpartition("::")[2]: each["op"] for each in user.pulumi("preview", "--json")["steps"]}
        assert (steps["lab:record"], steps["lab:command/kubespray"]) == ("update", "update")
        assert [name for name, step in steps.items() if step in ("delete", "replace")] == ["renamed:kubespray"]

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


def test_a_cluster_takes_its_nodes_from_another_providers_outputs(tmp_path):
    with recorded_cluster(tmp_path) as rec:
        rec.add("m1", "127.0.0.1", "control-plane", "etcd", "worker")
        user = Plain.program(tmp_path / "theirs")
        program = """
            import pulumi
            from pulumi_command import local
            from kubestrata.components import Cluster, ClusterArgs

            keys, config = {!r}, pulumi.Config()
            keys["nodes"]["m1"]["ip"] = pulumi.Output.unsecret(local.Command("vm", create="echo 127.0.0.1").stdout)
            keys["kubespray"]["extra_vars"]["kube_token"] = config.require_secret("token")
            Cluster("lab", ClusterArgs(**keys, ssh_key=config.require_secret("key")))
        """
        user.set_secret("token", "marker-of-a-secret")
        user.set_secret("key", rec.hosts.private_key.read_text())
        user.main(textwrap.dedent(program).format(rec.file))
        assert "when nodes.m1.ip is known" in user.pulumi("up", "--yes")
        assert [(call["playbook"], call["token"]) for call in rec.calls] == [("cluster.yml", "marker-of-a-secret")]
        assert "marker-of-a-secret" not in user.state()
        user.is_quiet()

        rec.file["kubernetes_version"] = "1.35.4"
        user.main(textwrap.dedent(program).format(rec.file))
        assert "refused: " in user.apply(fails=True)
        rec.file["kubernetes_version"] = "1.34.3"
        user.main(textwrap.dedent(program).format(rec.file))
        shown = user.pulumi("up", "--yes", "--diff")
        assert re.search(r'version *: "1.33.4" => "1.34.3"', shown)
        assert rec.calls[-1]["playbook"] == "upgrade-cluster.yml"
        assert len(list(user.root.glob(".kubestrata/dev-lab/backups/*.zip"))) == 1
