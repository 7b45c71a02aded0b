"""Order, failure and resume under the real engine, with recording playbooks. One cluster, tested in order."""

import hashlib
import json
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from kubestrata.backups import archive
from tests.runner.recorder import set_node
from tests.runner.recording import recorded_cluster
from tests.support.processes import command_line, engine_of, family, is_alive, start_to_signal

pytestmark = pytest.mark.engine
FACTS = "playbooks/facts.yml"
TOKEN = "marker-{{ 6 * 7 }}-token"


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    with recorded_cluster(tmp_path_factory.mktemp("rec")) as cluster:
        yield cluster


def test_a_first_install_stops_at_a_host_that_runs_kubernetes_every_time(rec):
    host = rec.add("m1", "127.0.0.1", "control-plane", "etcd", "worker")
    (host.home / "kubernetes/kubelet.conf").touch()
    for _ in range(2):
        assert rec.up(code=1) == []
        assert "already runs Kubernetes" in rec.said
    assert "import" in rec.said
    (host.home / "kubernetes/kubelet.conf").unlink()


def test_a_secret_reaches_ansible_as_text_and_no_log_report_or_state(rec):
    rec.file["kubespray"]["extra_vars"] |= {"kube_token": "${secret.token}", "kubelet_max_pod": 50}
    rec.save()
    rec.site.run("secret", "set", "token", stdin=TOKEN + "\n")
    rec.tell("fail", "cluster.yml")
    assert rec.up(code=1) == ["cluster.yml m1"]
    assert rec.calls[0]["token"] == TOKEN
    assert "host: m1\n  task: Record" in rec.said
    assert "told to fail, knowing [secret]" in rec.said
    assert "does not know the variable kubelet_max_pod. Did you mean kubelet_max_pods?" in rec.said
    del rec.file["kubespray"]["extra_vars"]["kubelet_max_pod"]
    rec.tell("fail")
    assert rec.up() == ["cluster.yml m1"]
    assert [path for path in rec.site.root.rglob("*") if path.is_file() and b"marker-" in path.read_bytes()] == []


def test_a_join_is_not_taken_on_trust_and_runs_the_hooks_once(rec):
    note = {"shell": "echo {{ inventory_hostname }} >> " + str(rec.folder / "hooked")}
    rec.site.write("hook.yml", [{"hosts": "all", "gather_facts": False, "tasks": [note]}])
    rec.file["hooks"] = {"before_join": ["hook.yml"]}
    rec.add("w1", "127.0.0.21", "worker", labels={"tier": "old"})
    rec.add("w2", "127.0.0.22", "worker")
    assert rec.planned() == ["hook.yml m1 w2 w1", FACTS, "scale.yml w2 w1"]
    rec.tell("idle", "scale.yml")
    rec.up(code=1)
    assert "w1 is not a node of the cluster" in rec.said
    rec.tell("idle")
    assert rec.up() == [f"{FACTS} m1 w2 w1", "scale.yml w2 w1"]
    assert sorted((rec.folder / "hooked").read_text().split()) == ["m1", "w1", "w2"]


def test_labels_taints_and_keys_need_no_kubespray_and_leave_others_alone(rec):
    theirs = {"key": "theirs", "effect": "NoSchedule"}
    rec.kube.patch(
        "/api/v1/nodes/w1", {"metadata": {"labels": {"tier": "old", "theirs": "x"}}, "spec": {"taints": [theirs]}}
    )
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 {{ text }} of a comment"
    rec.file["nodes"]["w1"] |= {"labels": {"disk": "ssd"}, "taints": ["gpu=true:NoSchedule"]}
    rec.file["ssh"]["public_keys"] = [key]
    assert rec.up() == []
    assert rec.node("w1")["metadata"]["labels"] == {"disk": "ssd", "theirs": "x"}
    assert rec.node("w1")["spec"]["taints"] == [theirs, {"key": "gpu", "value": "true", "effect": "NoSchedule"}]
    keys = rec.hosts.by_name["w1"].authorized_keys
    assert keys.read_text().splitlines() == [rec.hosts.public_key, key]
    rec.kube.patch("/api/v1/nodes/w2", {"spec": {"taints": [theirs]}})
    rec.file["nodes"]["w1"]["taints"] = rec.file["ssh"]["public_keys"] = []
    assert rec.up() == []
    assert "drift: node/w2: spec.taints[theirs:NoSchedule] is theirs:NoSchedule, declared absent" in rec.said
    assert (rec.node("w1")["spec"]["taints"], keys.read_text().splitlines()) == ([theirs], [rec.hosts.public_key])


def test_a_label_that_someone_changed_is_drift_and_is_set_again(rec):
    rec.kube.patch("/api/v1/nodes/w1", {"metadata": {"labels": {"disk": "hdd"}}})
    findings = json.loads(rec.site.run("drift", "--json", code=2).stdout)["findings"]
    repairable = [(each["layer"], each["name"], each["field"], each["live"]) for each in findings if each["repairable"]]
    assert repairable == [("cluster", "w1", "metadata.labels.disk", "hdd")]
    assert rec.up() == []
    assert rec.node("w1")["metadata"]["labels"]["disk"] == "ssd"


def add_pod(rec, name, node):
    path = "/api/v1/namespaces/default"
    if not rec.kube.get(f"{path}/serviceaccounts/default"):
        rec.kube.request("POST", f"{path}/serviceaccounts", {"metadata": {"name": "default"}})
    spec = {"nodeName": node, "containers": [{"name": "a", "image": "a"}]}
    rec.kube.request("POST", f"{path}/pods", {"metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
    rec.kube.patch(f"{path}/pods/{name}/status", {"status": {"phase": "Running"}})
    return f"{path}/pods/{name}"


def test_a_budget_stops_only_a_drain_that_fails_and_no_cordon_is_left(rec):
    add_pod(rec, "db", "w1")
    budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
    rec.kube.request(
        "POST",
        budgets,
        {"metadata": {"name": "db"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}},
    )
    rec.file["kubespray"]["extra_vars"]["kubelet_max_pods"] = 50
    rec.tell("stuck-w1")
    rec.tell("idle", "upgrade-cluster.yml")
    assert rec.up(code=1) == ["upgrade-cluster.yml m1 w2 w1"]
    held = "the budget default/db allows no disruption of its pods on w1"
    assert f"{held}. Unless its owner lifts it" in rec.said
    assert f"w1 could not be drained, and kubestrata's cordon is lifted.\n  {held}\n" in rec.said
    assert (rec.calls[0]["drain_retries"], rec.node("m1")["spec"].get("unschedulable")) == (0, None)
    (backup,) = (rec.site.root / ".kubestrata/rec/backups").iterdir()
    assert [(each.name, each.read_bytes()) for each in (rec.hosts.by_name["m1"].home / "backups").iterdir()] == [
        ("latest.zip", backup.read_bytes())
    ]
    assert "state/rec-cluster.json.age" in zipfile.ZipFile(backup).namelist()
    (rec.folder / "stuck-w1").unlink()
    rec.tell("idle")
    rec.kube.request("DELETE", f"{budgets}/db")


def test_a_roll_goes_no_further_than_a_node_that_has_not_come_back(rec):
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
    held = {"holderIdentity": "m1", "renewTime": "2026-01-01T00:00:00.000000Z"}
    rec.kube.request("POST", leases, {"metadata": {"name": "kube-controller-manager"}, "spec": held})
    rec.hosts.install("kubeadm", '#!/bin/sh\necho "\t[ERROR CreateJob]: $*" >&2\n')
    rec.up(code=1)  # a resumed roll gets as far as kubeadm without a leader, since it may be what brings one back
    assert "kubeadm's health check says [ERROR CreateJob]: upgrade plan v1.33.4" in rec.said
    rec.hosts.install("kubeadm", "#!/bin/sh\n")
    rec.up(code=1)
    assert "m1 has not come back, so no further node is touched:\n  kube-controller-manager has not renewed" in rec.said
    rec.kube.request("DELETE", f"{leases}/kube-controller-manager")
    assert rec.up() == ["upgrade-cluster.yml m1 w2 w1"]
    assert rec.calls[0]["drain_retries"] is None


@pytest.mark.parametrize("how", ["ctrl-c", "kill -9"])
def test_an_interrupted_upgrade_leaves_no_ansible_behind(rec, how):
    rec.file["kubernetes_version"] = "1.34.3"
    rec.save()
    rec.tell("hang", "upgrade-cluster.yml")
    (rec.folder / "calls").write_text("")
    argv = rec.site.argv("up", "--yes", "--only", "cluster")
    with start_to_signal(argv, cwd=rec.site.root, env=rec.site.environment, stderr=subprocess.PIPE, text=True) as up:
        while not (rec.calls and rec.node("m1")["spec"].get("unschedulable")):
            assert up.poll() is None, up.stderr.read()
            time.sleep(0.2)
        ansible = [each for each in family(up) if "ansible" in command_line(each) or "recorder" in command_line(each)]
        for process in (up, engine_of(up)):
            process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
        assert "Traceback" not in up.stderr.read()
    assert len(ansible) >= 3
    deadline = time.monotonic() + 30
    while any(map(is_alive, ansible)):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    rec.tell("hang")


def test_a_fresh_runner_finishes_the_upgrade_and_uncordons_only_what_we_cordoned(rec):
    rec.up(code=1)
    assert "`kubestrata unlock rec` clears the lock" in rec.said
    rec.site.run("unlock")
    shutil.rmtree(rec.site.root / ".kubestrata/rec")
    assert "has begun" in rec.site.run("plan", "--set", "cluster.kubernetes_version=1.33.4", code=1).stderr
    rec.kube.patch("/api/v1/nodes/w2", {"metadata": {"annotations": None}, "spec": {"unschedulable": True}})
    rec.file["upgrade"]["serial"] = "50%"
    assert rec.up() == ["upgrade-cluster.yml m1 w2 w1"]
    assert (rec.calls[0]["version"], rec.calls[0]["serial"]) == ("1.34.3", "50%")
    assert [rec.node(name)["spec"].get("unschedulable") for name in ("m1", "w1", "w2")] == [None, None, True]


def test_a_node_keeps_its_resources_until_it_has_left_and_its_pods_go_with_it(rec):
    pod = add_pod(rec, "web", "w2")
    del rec.file["nodes"]["w2"]
    rec.tell("fail", "remove-node.yml")
    assert rec.up(code=1) == ["remove-node.yml w2"]
    assert rec.site.changes("--only", "cluster")["host-key/w2"] == "delete"
    rec.tell("fail")
    rec.tell("stuck-w2")
    assert rec.up(code=1) == []
    assert "w2 could not be drained" in rec.said
    (rec.folder / "stuck-w2").unlink()
    rec.hosts.by_name["w2"].stop()
    set_node(rec.kube, "w2", "1.34.3", ready="Unknown")
    assert rec.up() == ["remove-node.yml w2"]
    assert (rec.calls[0]["node"], rec.calls[0]["wipe"], rec.node("w2"), rec.kube.get(pod)) == ("w2", False, None, None)


def test_another_host_key_stops_a_run_and_a_higher_generation_takes_two_updates(rec):
    host = rec.hosts.by_name["w1"]
    rec.file["nodes"]["w1"]["generation"] = 2
    assert rec.up() == ["remove-node.yml w1", f"{FACTS} m1 w1", "scale.yml w1"]
    assert rec.calls[0]["wipe"] is True
    host.stop()
    host.renew_host_key()
    host.start()
    rec.file["nodes"]["w1"]["playbooks"] = ["other.yml"]
    shutil.copy(rec.site.root / "hook.yml", rec.site.root / "other.yml")
    rec.up(code=1)
    assert "w1 shows another SSH host key" in rec.said
    rec.site.shell("pulumi", "up", "-yf", "-s", "rec-cluster", "--replace", "**::host-key/w1")
    assert (rec.folder / "hooked").read_text().split()[-2:] == ["w1", "w1"]


def test_newcomers_never_come_first_and_everything_works_through_a_bastion(rec):
    bastion = rec.hosts.add("bastion", "127.0.0.99")
    port = rec.hosts.add("spare", "127.0.0.1").port
    rec.hosts.by_name["spare"].stop()
    rec.file["ssh"]["bastion"] = {"host": bastion.address, "port": bastion.port, "local_port": port}
    added = [
        rec.add(name, address, "control-plane", "etcd")
        for name, address in (("a2", "127.0.0.12"), ("a1", "127.0.0.11"))
    ]
    assert rec.up() == ["cluster.yml m1 a1 a2 w1", f"{FACTS} m1 a1 a2 w1", "upgrade-cluster.yml m1 a1 a2"]
    assert rec.calls[0]["groups"]["etcd"] == ["m1", "a1", "a2"]
    assert {(host.address, host.port) for host in added} | {("127.0.0.1", rec.plane.port("api"))} <= bastion.forwarded
    status = json.loads(rec.site.run("status", "--json").stdout)
    assert (status["server"], len(status["nodes"])) == (f"https://127.0.0.1:{port}", 4)
    assert rec.site.changes("--only", "cluster") == {}


def test_refusals_hold_under_plain_pulumi(rec):
    rec.file["kubernetes_version"] = "1.34.9"
    rec.save()
    assert "one of: 1.35.4, 1.34.3, 1.33.4" in rec.site.run("validate", code=1).stderr
    rec.file["kubernetes_version"] = "1.34.3"
    rec.file["kubespray"]["group_vars"] = {"k8s_cluster": {"container_manager": "crio"}}
    rec.save()
    assert "container_manager is fixed" in rec.site.shell("pulumi", "up", "-yf", "-s", "rec-cluster", code=1).output
    del rec.file["kubespray"]["group_vars"]
    rec.save()


def test_a_backup_comes_through_the_bastion_and_restore_refuses_a_foreign_snapshot(rec, tmp_path):
    (left := rec.hosts.by_name["m1"].home / "backups/latest.db").write_text("as 0.1.0 left it")
    done = rec.site.run("backup")
    file = Path(done.stdout.strip())
    assert (file.stat().st_mode & 0o777, left.exists()) == (0o600, False)
    assert "Keep a copy of that somewhere else" in done.stderr
    backup = archive.read(file, [(rec.site.root / ".kubestrata/passphrase.txt").read_text()])
    assert backup.files["keys/kubernetes/sa.key"] == b"stands for kubernetes/ssl/sa.key"
    snapshot, authority = backup.snapshot_in(tmp_path), (rec.plane.folder / "ca.crt").read_bytes().strip()
    assert (b"/registry/minions/a1" in snapshot.read_bytes(), b"/registry/" in file.read_bytes()) == (True, False)
    foreign = snapshot.read_bytes()[:-32].replace(authority, b"x" * len(authority))
    snapshot.write_bytes(foreign + hashlib.sha256(foreign).digest())
    assert "another cluster than the one on m1" in rec.site.run("restore", "--yes", snapshot, code=1).stderr


def test_ssh_passes_on_the_command_and_its_exit_code(rec):
    done = rec.site.run("ssh", "rec", "w1", "pwd", "-P;", "exit", "7", code=7)
    assert done.stdout == f"{rec.hosts.by_name['w1'].home.resolve()}\n"


def test_a_reboot_stays_cordoned_until_the_kubelet_reports_and_is_not_repeated(rec):
    boot = rec.hosts.by_name["w1"].home / "proc/sys/kernel/random/boot_id"
    boot.parent.mkdir(parents=True)
    boot.write_text("first")
    rec.kube.patch("/api/v1/nodes/w1/status", {"status": {"nodeInfo": {"bootID": "first"}}})
    rec.hosts.install("systemctl", f'#!/bin/sh\nprintf ", $*" >> {boot}\n')
    assert "the kubelet of w1 has not reported" in rec.site.run("reboot", "rec", "w1", code=1).stderr
    assert rec.node("w1")["spec"]["unschedulable"]
    rec.kube.patch("/api/v1/nodes/w1/status", {"status": {"nodeInfo": {"bootID": "second"}}})
    assert rec.site.run("reboot", "rec", "w1").stdout == "w1 is back.\n"
    assert (boot.read_text(), rec.node("w1")["spec"].get("unschedulable")) == ("first, --no-block reboot", None)


def test_only_reset_hosts_resets_and_only_our_machines(rec):
    (rec.hosts.by_name["a2"].home / "claim").write_text("another cluster's")
    (rec.folder / "calls").write_text("")
    assert "a2 is not reset" in rec.site.run("destroy", "--yes", "--reset-hosts").stderr
    assert [(call["playbook"], list(call["hosts"])) for call in rec.calls] == [("reset.yml", ["m1", "a1", "w1"])]
