"""The main job on the sandbox: the real engine, the real providers, a real API server and real Ansible.

The tests share one cluster and run in order.
"""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import yaml

from kubestrata.base.waiting import attempts
from kubestrata.sandbox.plane import ControlPlane
from tests.support.project import Site

pytestmark = pytest.mark.engine
COMMAND = "command/kubespray"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site.create(tmp_path_factory.mktemp("story") / "site")
    site.copy_examples("clusters/sandbox.yaml", "charts")
    yield site
    site.run("destroy", "--yes")


def logs(site):
    return {path.name: path.read_text() for path in (site.root / ".kubestrata/sandbox/logs").glob("*")}


def client(site, tool, *arguments, code=0):
    return site.shell(tool, "--kubeconfig", site.root / "sandbox.kubeconfig", *arguments, code=code).stdout.strip()


def inventory_file(site):
    return site.root / ".kubestrata/sandbox/inventory/inventory.ini"


def test_before_the_first_up_the_plan_lists_the_apps_and_pulumi_says_which_stack_comes_first(site):
    plan = site.plan()
    apps = {change["address"] for change in plan["changes"] if change["stack"] == "sandbox-apps"}
    assert {"namespace/team-a", "serviceaccount/team-a/deployer", "release/team-a/hello"} <= apps
    assert [step["playbook"] for step in plan["steps"]] == ["sandbox.yml"]
    site.shell("pulumi", "stack", "init", "sandbox-apps")
    assert "sandbox-cluster" in site.shell("pulumi", "preview", "-s", "sandbox-apps", code=1).output
    assert "nothing was changed" in site.run("up", "--only", "cluster", stdin="n\n", code=1).stderr
    assert logs(site) == {}


def test_up_renders_an_inventory_that_ansible_reads(site):
    done = site.up()
    assert "sandbox.yml > Start the sandbox > " in done.stderr
    assert "no kubelet" in done.stderr
    site.write("sandbox.kubeconfig", site.run("kubeconfig").stdout)
    listing = json.loads(site.shell("ansible-inventory", "-i", inventory_file(site), "--list").stdout)
    assert [listing[group]["hosts"] for group in ("kube_control_plane", "etcd", "kube_node")] == [["node1"]] * 3
    assert listing["_meta"]["hostvars"]["node1"]["kube_version"] == "1.33.4"
    (log,) = logs(site).values()
    assert "failed=0" in log.partition("PLAY RECAP")[2]
    assert json.loads(client(site, "kubectl", "get", "--raw", "/version"))["gitVersion"] == "v1.33.4"


def test_the_admin_key_is_in_no_plain_file_of_the_state(site):
    key = yaml.safe_load((site.root / "sandbox.kubeconfig").read_text())["users"][0]["user"]["client-key-data"]
    files = [path for path in (site.root / ".kubestrata").rglob("*") if path.is_file()]
    assert any(path.name == "sandbox-apps.json" for path in files)
    assert [path for path in files if key[40:100].encode() in path.read_bytes()] == []
    assert (site.root / ".kubestrata/passphrase.txt").stat().st_mode & 0o777 == 0o600


def test_nothing_changed_means_no_run_and_a_new_version_names_its_file_and_the_command(site):
    before = logs(site)
    site.run("plan", "--detailed-exitcode", code=0)
    assert "no changes" in site.up().stdout
    settings = (site.root / "Pulumi.sandbox-cluster.yaml").read_text()
    state = (site.root / ".kubestrata/.pulumi/stacks/site/sandbox-cluster.json").read_bytes()
    changes = site.changes("--set", "cluster.kubernetes_version=1.34.3")
    assert changes == {"file/group_vars/all/version.yml": "update", COMMAND: "update"}
    assert logs(site) == before
    assert (site.root / "Pulumi.sandbox-cluster.yaml").read_text() == settings
    assert (site.root / ".kubestrata/.pulumi/stacks/site/sandbox-cluster.json").read_bytes() == state


def test_the_account_has_its_rights_and_helm_lists_the_release(site):
    can = ["kubectl", "auth", "can-i", "--as=system:serviceaccount:team-a:deployer"]
    assert client(site, *can, "create", "deployments", "-n", "team-a") == "yes"
    assert client(site, *can, "delete", "nodes", code=1) == "no"
    assert [each["name"] for each in json.loads(client(site, "helm", "list", "-A", "-o", "json"))] == ["hello"]
    assert client(site, "kubectl", "-n", "team-a", "get", "deploy/hello", "-o", "jsonpath={.spec.replicas}") == "2"
    status = json.loads(site.run("status", "--json").stdout)
    assert [(each["release"], each["status"]) for each in status["releases"]] == [("hello", "deployed")]
    assert {each["certificate"] for each in status["certificates"]} == {"kubeconfig", "authority", "API server"}


@pytest.mark.parametrize("only", [[], ["--only", "apps"]], ids=["first", "with field conflicts"])
def test_an_outside_change_is_shown_and_repaired(site, only):
    client(site, "kubectl", "label", "ns", "team-a", "owner=someone-else", "--overwrite")
    preview = site.shell("pulumi", "preview", "-s", "sandbox-apps", "--diff").stdout
    assert '"someone-else" => "platform"' in preview
    assert site.changes(*only) == {"namespace/team-a": "update"}
    site.up(*only)
    assert client(site, "kubectl", "get", "ns", "team-a", "-o", "jsonpath={.metadata.labels.owner}") == "platform"
    assert site.changes(*only) == {}


def test_a_hand_edit_of_the_inventory_is_restored_without_a_playbook(site):
    before, text = logs(site), inventory_file(site).read_text()
    inventory_file(site).write_text(text + "intruder\n")
    assert site.changes("--only", "cluster") == {"file/inventory.ini": "update"}
    site.up("--only", "cluster")
    assert (inventory_file(site).read_text(), logs(site)) == (text, before)


def test_a_copy_with_the_state_plans_clean_and_one_without_is_told(site, tmp_path):
    copy = Site(tmp_path / "elsewhere", site.env)
    shutil.copytree(site.root, copy.root)
    shutil.rmtree(copy.root / ".kubestrata/sandbox")
    assert copy.changes() == {}
    copy.up("--only", "cluster")
    assert logs(copy) == {}
    (copy.root / ".kubestrata/passphrase.txt").unlink()
    copy.env = {"XDG_STATE_HOME": str(tmp_path / "another-machine")}
    assert "passphrase is missing or wrong" in copy.run("drift", code=1).output
    shutil.rmtree(copy.root / ".kubestrata")
    shutil.rmtree(tmp_path / "another-machine")  # where that command has left a copy
    for command in (["plan"], ["up", "--yes"]):
        assert "`kubestrata restore sandbox FILE`" in copy.run(*command, code=1).stderr


def test_a_failed_playbook_runs_again_even_after_the_file_was_reverted(site):
    good = (site.root / "clusters/sandbox.yaml").read_text()
    bad = yaml.safe_load(good)
    bad["cluster"]["kubespray"] = {"extra_vars": {"kube_kubeadm_apiserver_extra_args": {"no-such-flag": "x"}}}
    site.write("clusters/sandbox.yaml", bad)
    error = site.up(code=1).stderr.partition("error: ")[2]
    assert "host: node1\n  task: Start the API server" in error
    assert "unknown flag: --no-such-flag" in error
    assert f"log: {site.root}/.kubestrata/sandbox/logs/{max(logs(site))}" in error
    site.write("clusters/sandbox.yaml", good)
    before = logs(site)
    assert [step["playbook"] for step in site.plan()["steps"]] == ["sandbox.yml"]
    site.up()
    assert len(logs(site)) == len(before) + 1
    assert site.changes() == {}


def test_a_stopped_sandbox_is_started_again_with_its_data(site):
    (folder,) = (site.root.parent / "state/kubestrata/sandboxes").iterdir()
    ControlPlane(folder).stop()
    assert [step["reason"] for step in site.plan()["steps"]] == ["the sandbox is not running"]
    site.up("--only", "cluster")
    client(site, "kubectl", "get", "ns", "team-a")


def test_plain_pulumi_upgrades_and_refuses_a_downgrade(site):
    file = site.root / "clusters/sandbox.yaml"
    file.write_text(file.read_text().replace("1.33.4", "1.34.3"))
    assert (
        "sandbox.yml on node1: Kubernetes 1.33.4 to 1.34.3"
        in site.shell("pulumi", "up", "-yf", "-s", "sandbox-cluster").stdout
    )
    assert json.loads(client(site, "kubectl", "get", "--raw", "/version"))["gitVersion"] == "v1.34.3"
    (backup,) = (site.root / ".kubestrata/sandbox/backups").iterdir()
    assert "state/sandbox-apps.json.age" in zipfile.ZipFile(backup).namelist()
    state = ".kubestrata/.pulumi/stacks/site/sandbox-cluster.json"
    copies = list((site.root.parent / "state/kubestrata/copies").glob(f"*/{state}"))
    assert any((site.root / state).read_bytes() in map(Path.read_bytes, copies) for _ in attempts(20, 0.1))
    file.write_text(file.read_text().replace("1.34.3", "1.33.4"))
    refused = site.shell("pulumi", "preview", "-s", "sandbox-cluster", code=1).output
    assert "1.34.3 to 1.33.4 is a downgrade" in refused
    assert "Traceback" not in refused


def test_destroy_asks_for_the_name_and_stops_the_sandbox(site):
    assert "that is not sandbox" in site.run("destroy", stdin="yes\n", code=1).stderr
    client(site, "kubectl", "get", "ns", "team-a")
    site.run("destroy", stdin="sandbox\n")
    client(site, "kubectl", "get", "ns", "team-a", code=1)
    assert list((site.root.parent / "state/kubestrata/sandboxes").iterdir()) == []
