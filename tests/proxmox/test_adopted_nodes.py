"""Tofu's VM that is also a node of kubespray's cluster, through the real engine and provider."""

import pytest
import yaml

from tests.proxmox.tofu import address, bpg, live, write_state
from tests.runner.foreign import foreign_cluster

pytestmark = pytest.mark.engine


def test_the_vm_and_the_cluster_are_adopted_together_or_not_at_all(plugin, lab, pve, tmp_path):
    with foreign_cluster(tmp_path / "rec", worker=address(201)) as rec:
        site, key = rec.site, rec.hosts.public_key
        site.env["PROXMOX_VE_API_TOKEN"] = lab.token
        site.write("pve-ca.pem", pve.ca)
        live(pve, 201, "w1", key=key)
        state = write_state(tmp_path / "tofu", {"proxmox_virtual_environment_vm.w1": bpg(201, "w1", key=key)})
        hosts = {
            name: {"ansible_host": node["ip"], "ansible_port": node["port"], **node["host_vars"]}
            for name, node in rec.file["nodes"].items()
        }
        hosts["w1"]["node_labels"] = {"tier": "wrong"}
        shared = {"ansible_user": "ops", "kube_version": "1.33.4", **rec.file["kubespray"]["extra_vars"]}
        groups = {"kube_control_plane": {"hosts": "m1"}, "etcd": {"hosts": "m1"}, "kube_node": {"hosts": hosts}}
        (cloud := tmp_path / "cloud").mkdir()
        shared["kubestrata_cloud_dir"] = str(cloud)
        inventory = site.write("old/hosts.yml", {"all": {"vars": shared, "children": groups}})
        site.run("import", "rec", "--inventory", str(inventory), "--tfstate", str(state), code=None)

        rec.file = yaml.safe_load((site.root / "clusters/rec.yaml").read_text())["cluster"]
        rec.file["proxmox"] |= {name: lab.proxmox[name] for name in ("endpoint", "ca_file")}
        del rec.file["kubespray"]["version"]
        rec.file["kubespray"]["path"] = "../kubespray"
        rec.up(code=1)
        assert "the label tier of w1 is old" in rec.said
        rec.file["nodes"]["w1"]["labels"] = {"tier": "old"}
        rec.save()
        changes = site.changes("--only", "cluster")
        assert (changes["vm/w1"], set(changes.values())) == ("adopt", {"adopt"})
        assert (rec.up(), pve.writes, site.changes("--only", "cluster")) == ([], [], {})
        assert (cloud / "99-kubestrata.cfg").read_text() == "ssh_deletekeys: false\n"

        # The provider has found nothing, and is asked again only once it would get to see something else.
        assert "previewing" not in site.run("plan", "--only", "cluster").stderr
        pve.guests[201].config["description"] = "by hand"
        assert ["previewing" in site.run("plan", "--only", "cluster").stderr for _ in range(2)] == [True, False]
        pve.guests[201].config["onboot"] = int(not int(pve.guests[201].config.get("onboot", 0)))
        assert site.changes("--only", "cluster") == {"vm/w1": "update"}
        assert site.changes("--only", "cluster", "--keep-drift") == {}
        site.up("--target", "vm/w1")
        for old, new in (("rec", "renamed"), ("renamed", "rec")):
            site.run("rename", old, new)
            site.shell("pulumi", "preview", "-s", f"{new}-cluster", "--expect-no-changes", "--exclude=**::drift")

        del rec.file["nodes"]["w1"]
        assert rec.up() == ["remove-node.yml w1"]
        assert (rec.calls[0]["wipe"], rec.node("w1"), 201 in pve.guests) == (True, None, False)
