"""Backups and each loss on the sandbox, with a real S3 server. The tests share one cluster and run in order."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from kubestrata.base.layout import EXAMPLES
from kubestrata.base.waiting import attempts
from kubestrata.kube.client import Kube
from kubestrata.sandbox import data
from kubestrata.sandbox.plane import ControlPlane
from tests.apps.bench import thing, widget_definition
from tests.support.project import Site

pytestmark = pytest.mark.engine
MAPS = "/api/v1/namespaces/team-a/configmaps"
KEPT = "/api/v1/namespaces/team-a/secrets/kept"


@pytest.fixture(scope="module")
def site(tmp_path_factory, s3):
    site = Site.create(tmp_path_factory.mktemp("story") / "site")
    site.env |= s3.environment
    site.file = yaml.safe_load((EXAMPLES / "clusters/sandbox.yaml").read_text())
    site.file["cluster"] |= {"backup": {"to": s3.backend("story"), "every": "1h"}}
    site.file["cluster"]["kubespray"] = {"extra_vars": {"ansible_timeout": "${secret.timeout}"}}
    kept = thing("Secret", "kept", "team-a", stringData={"word": "marker-of-the-secret"})
    site.file["apps"] = {"namespaces": {"team-a": {}}, "manifests": {"kept": {"objects": [kept]}}}
    site.write("clusters/sandbox.yaml", site.file)
    site.run("secret", "set", "timeout", stdin="17")
    try:
        site.up()
        site.kube = Kube(plane(site).kubeconfig)
        site.kept = site.kube.get(KEPT)
        yield site
    finally:
        for folder in site.root.parent.glob("*/kubestrata/sandboxes/*"):
            ControlPlane(folder).remove()


def plane(site):
    (folder,) = Path(site.env["XDG_STATE_HOME"], "kubestrata/sandboxes").iterdir()
    return ControlPlane(folder)


def git(site, *arguments):
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@example.net", *arguments], cwd=site.root)


def states(site):
    return {file.name: file.read_bytes() for file in site.root.glob(".kubestrata/.pulumi/stacks/site/*.json")}


def test_the_scheduled_check_takes_the_backup_that_drift_misses(site, s3):
    assert "backup/latest: taken is never, declared every 60m" in site.run("drift", code=2).stdout
    assert "Keep a copy of that somewhere else" in site.run("check", "--no-preview").stderr
    site.run("check", "--no-preview")
    (key,) = s3.keys("story")
    site.backup = f"s3://state/{key}"
    assert json.loads(site.run("status", "--json").stdout)["backup"]["file"] == site.backup
    assert b"marker-of" not in s3.read(key)


def test_a_wrong_passphrase_and_damage_are_refused_before_anything_is_touched(site, s3, tmp_path):
    before, whole = states(site), s3.read(site.backup.removeprefix("s3://state/"))
    wrong = Site(site.root, site.env | {"PULUMI_CONFIG_PASSPHRASE": "wrong"})
    (passphrase := site.root / ".kubestrata/passphrase.txt").rename(tmp_path / "aside")
    assert "the passphrase does not open" in wrong.run("restore", site.backup, "--yes", code=1).stderr
    (tmp_path / "aside").rename(passphrase)
    (tmp_path / "cut.zip").write_bytes(whole[:-100])
    assert "cut.zip is damaged" in site.run("restore", tmp_path / "cut.zip", "--yes", code=1).stderr
    site.write("clusters/other.yaml", site.file)
    assert "another cluster: sandbox" in site.run("restore", "other", site.backup, "--yes", code=1).stderr
    (site.root / "clusters/other.yaml").unlink()
    assert states(site) == before


def test_a_rehearsal_calls_nothing_that_the_backup_names(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        port = listener.getsockname()[1]
        hook = {"url": f"https://127.0.0.1:{port}"}
        definition = widget_definition()
        site.kube.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        next(_ for _ in attempts(20, 0.1) if site.kube.get("/apis/example.net/v1/widgets"))
        widget = thing("Widget", "w", api="example.net/v1")
        site.kube.request("POST", "/apis/example.net/v1/namespaces/team-a/widgets", widget)
        conversion = {"strategy": "Webhook", "webhook": {"clientConfig": hook, "conversionReviewVersions": ["v1"]}}
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.net"
        site.kube.patch(path, {"spec": {"conversion": conversion}})
        outside = {"type": "ExternalName", "externalName": "localhost"}
        site.kube.request("POST", "/api/v1/namespaces/team-a/services", thing("Service", "api", spec=outside))
        served = {"group": "example.org", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
        served["service"] = {"namespace": "team-a", "name": "api", "port": port}
        aggregated = thing("APIService", "v1.example.org", api="apiregistration.k8s.io/v1", spec=served)
        site.kube.request("POST", "/apis/apiregistration.k8s.io/v1/apiservices", aggregated)
        rule = {name: ["*"] for name in ("apiGroups", "apiVersions", "operations", "resources")}
        admission = {"name": "all.example.net", "clientConfig": hook, "rules": [rule], "sideEffects": "None"}
        admission |= {"admissionReviewVersions": ["v1"], "timeoutSeconds": 1}
        api = "admissionregistration.k8s.io/v1"
        everything = thing("ValidatingWebhookConfiguration", "all", api=api, webhooks=[admission])
        site.kube.request("POST", f"/apis/{api}/validatingwebhookconfigurations", everything)
        listener.settimeout(20)
        listener.accept()[0].close()  # the sandbox itself does call
        plane(site).stop()
        site.run("backup", "--out", tmp_path / "hooked.zip")
    with socket.create_server(("127.0.0.1", port)) as listener:
        before = states(site)
        said = site.run("restore", tmp_path / "hooked.zip", "--rehearse").stdout
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    for fact in ("team-a", "1 widgets.example.net", "1 validatingwebhookconfigurations", "1, all readable"):
        assert fact in said
    assert (states(site), plane(site).is_running) == (before, False)


def test_a_restore_that_is_killed_stops_other_commands_and_is_carried_on(site):
    argv, state = site.argv("restore", site.backup, "--yes"), "sandbox-cluster.json"
    with subprocess.Popen(argv, cwd=site.root, env=site.environment, stderr=subprocess.PIPE, text=True) as restore:
        while not list(plane(site).folder.glob("etcd.before-restore.*")):
            assert restore.poll() is None, restore.stderr.read()
            time.sleep(0.02)
        restore.kill()
        assert "this undoes a bad change" in restore.stderr.read()
    assert b"kubestrata:cluster:Restore" in states(site)[state]
    for command in ("plan", "backup"):
        assert "a restore of sandbox has begun" in site.run(command, code=1).stderr
    assert "this one carries on" in site.run("restore", site.backup, "--yes").stderr
    assert site.kube.get("/apis/apiregistration.k8s.io/v1/apiservices/v1.example.org") is None
    assert len(list(site.root.glob(".kubestrata/sandbox/backups/*-before-restore.zip"))) == 1


def test_a_bad_change_is_rolled_back_with_the_apps_state_and_watchers_list_again(site):
    site.write("clusters/sandbox.yaml", site.file | {"apps": {"namespaces": {"team-a": {}, "team-b": {}}}})
    site.up("--only", "apps")
    seen = site.kube.request("GET", MAPS)["metadata"]["resourceVersion"]
    said = site.run("restore", site.backup, stdin="sandbox\n").stderr
    assert ("rolled back to the backup" in said, "data in volumes is not in a backup" in said) == (True, True)
    assert (site.kube.get(KEPT), site.kube.get("/api/v1/namespaces/team-b")) == (site.kept, None)
    assert site.kube.request("GET", MAPS, watch="1", resourceVersion=seen, timeoutSeconds="5")["object"]["code"] == 410
    assert site.changes("--only", "apps") == {"namespace/team-b": "create", "secret/team-a/kept": "delete"}
    site.write("clusters/sandbox.yaml", site.file)


def test_a_bare_snapshot_restores(site, tmp_path):
    site.kube.request("POST", MAPS, thing("ConfigMap", "earlier"))
    with data.snapshot(plane(site), tmp_path) as snapshot:  # etcd's own file, which is all that 0.1.0 saved
        (tmp_path / "old.db").write_bytes(snapshot.read())
    site.kube.request("DELETE", f"{MAPS}/earlier")
    assert "bare etcd snapshot" in site.run("restore", tmp_path / "old.db", "--yes").stderr
    assert site.kube.get(f"{MAPS}/earlier")


def test_after_git_clean_up_starts_nothing_and_names_the_way_back(site):
    before = states(site)
    git(site, "init", "-q")
    git(site, "add", ":!Pulumi.*-*.yaml")
    git(site, "clean", "-qfdx")
    assert "`kubestrata recover` brings it back" in site.up(code=1).stderr
    site.run("recover")
    assert states(site) == before


def test_the_repository_the_passphrase_and_the_file_bring_back_the_same_cluster(site, tmp_path):
    git(site, "add", ".")
    git(site, "commit", "-qm", "The project")
    git(site, "clone", "-q", ".", tmp_path / "clone")
    passphrase = (site.root / ".kubestrata/passphrase.txt").read_text()
    plane(site).remove()
    elsewhere = {"XDG_STATE_HOME": str(site.root.parent / "elsewhere"), "PULUMI_CONFIG_PASSPHRASE": passphrase}
    clone = Site(tmp_path / "clone", site.env | elsewhere)
    shutil.rmtree(site.root / ".kubestrata")
    assert "every machine and the state are lost" in clone.run("restore", site.backup, "--yes").stderr
    assert site.kube.get(KEPT) == site.kept  # with the old kubeconfig
    assert clone.changes() == {}
    key = yaml.safe_load(site.kube.kubeconfig)["users"][0]["user"]["client-key-data"][40:100].encode()
    assert [file for file in clone.root.rglob("*") if file.is_file() and key in file.read_bytes()] == []
