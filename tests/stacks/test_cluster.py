"""A file with VMs and no cluster, through the real stack: planner, SSH and Ansible included."""

import pytest

from tests.support.sshd import Hosts

pytestmark = pytest.mark.engine
PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.raw: echo ran >> ~/ran
"""


def test_vms_get_their_playbooks_restart_in_turn_and_are_replaced_on_request(plugin, lab, pve, tmp_path):
    events = []
    pve.listener = lambda event, guest: events.append(f"{event} {guest.config['name']}")
    with Hosts(tmp_path / "hosts") as hosts:
        lab.site.env["KUBESTRATA_SSH_KEY"] = str(hosts.private_key)
        lab.site.write("mine.yml", PLAYBOOK)
        lab.edit({"ssh.public_keys": [hosts.public_key]})
        for n, name in enumerate("ab", 1):
            host = hosts.add(name, f"127.0.1.1{n}")
            node = host.node(vm={"id": 200 + n}, playbooks=["mine.yml"])
            node["host_vars"]["kubestrata_cloud_dir"] = str(host.home)
            lab.edit({f"nodes.{name}": node})
        lab.site.up()
        assert [(host.home / "ran").read_text() for host in hosts.by_name.values()] == ["ran\n", "ran\n"]

        events.clear()
        lab.edit({"proxmox.memory": "6Gi"})
        plan = lab.site.plan()
        assert [(step["playbook"], step["limit"]) for step in plan["steps"]] == [("restart", ["a"]), ("restart", ["b"])]
        lab.site.up()
        assert events == ["stop a", "start a", "stop b", "start b"]
        assert (pve.named("b").config["memory"], pve.named("b").pending) == ("6144", {})

        events.clear()
        lab.edit({"nodes.b.generation": 2})
        lab.site.up()
        assert events == ["stop b", "delete b", "start b"]
        assert lab.site.changes() == {}

    pve.add_guest(201, "pve1", {"name": "payroll"})
    assert "VM 201 is now payroll" in lab.site.run("destroy", "--yes", code=1).stderr
    assert sorted(pve.guests) == [201, 202, 9000]
