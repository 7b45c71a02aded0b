"""`rename` on the sandbox, whose state has all that a real cluster's has but VMs and host keys."""

import shutil

import pytest

from kubestrata.base.errors import KubestrataError
from kubestrata.engine.renaming import _edited, rename
from kubestrata.spec.load import load
from kubestrata.spec.project import Project

FILE = """\
# A remark that stays.
cluster:
  kubernetes_version: 1.33.4
  sandbox: true
  kubespray: {extra_vars: {kube_token: "${secret.token}"}}
  nodes:
    node1: {roles: [control-plane, etcd, worker], connection: local}
apps:
  namespaces:
    team: {labels: {cluster: "${cluster.name}"}, secrets: {login: {token: "${secret.token}"}}}
  releases:
    hello: {chart: ./charts/hello, namespace: default}
"""


@pytest.mark.engine
def test_nothing_changes_but_the_name_and_an_older_backup_still_restores(site, tmp_path):
    site.copy_examples("charts/hello")
    site.write("clusters/old.yaml", FILE)
    site.run("secret", "set", "token", stdin="token-marker")
    try:
        site.up()
        site.run("backup", "--out", tmp_path / "before.zip")
        kubeconfig = site.run("kubeconfig").stdout
        site.write("clusters/other.yaml", FILE)
        assert "there is a cluster other already" in site.run("rename", "old", "other", code=1).stderr
        (site.root / "clusters/other.yaml").unlink()

        # As if it was killed after the file.
        (site.root / "clusters/old.yaml").rename(site.root / "clusters/new.yaml")
        site.write("clusters/new.yaml", _edited(FILE, "", "new", "old"))
        assert "Run `kubestrata rename old new` again" in site.up(code=1).stderr
        site.run("rename", "old", "new")
        site.run("rename", "new", "newer")
        assert sorted(each.name for each in site.root.glob("Pulumi.*.yaml")) == [
            "Pulumi.newer-apps.yaml",
            "Pulumi.newer-cluster.yaml",
        ]
        assert (site.root / "clusters/newer.yaml").read_text() == FILE.replace(
            "cluster:", "original_name: old\ncluster:", 1
        )
        for layer in ("cluster", "apps"):
            site.shell("pulumi", "preview", "-s", f"newer-{layer}", "--expect-no-changes", "--run-program=false")
        assert (site.changes(), site.run("drift").returncode) == ({}, 0)

        shutil.rmtree(site.root / ".kubestrata/.pulumi")
        assert "old-" not in site.run("recover").stdout
        for lost in (site.root / ".kubestrata/.pulumi", tmp_path / "state/kubestrata/copies"):
            shutil.rmtree(lost)
        site.run("restore", tmp_path / "before.zip", "--yes")
        assert (site.run("kubeconfig").stdout, site.changes()) == (kubeconfig, {})
        site.run("backup")
    finally:
        site.run("destroy", "--yes")


@pytest.mark.parametrize("file", ["clusters/old.yaml", "clusters/older.yaml"])
@pytest.mark.parametrize("parent", ["{file}", "./clusters/ol*.yaml", "common/between.yaml", "{root}/{file}"])
def test_a_file_that_another_cluster_extends_is_not_touched(site, file, parent):
    """The heir would lose its parent, or take on its `original_name`."""
    site.write(file, text := "name: old\ncluster: {kubeconfig: '${secret.k}'}\n")
    site.write("common/between.yaml", {"extends": file})
    site.write("clusters/heir.yaml", {"name": "heir", "extends": [parent.format(file=file, root=site.root)]})
    with pytest.raises(KubestrataError, match=f"heir extends {file}"):
        rename(Project(site.root), "old", "new")
    assert (site.root / file).read_text() == text


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("---\r\nname: a  # x\r\napps: {}\r\n", "---\r\nname: b\r\noriginal_name: a\r\napps: {}\r\n"),
        ("apps:\n  name: kept\n", "original_name: a\napps:\n  name: kept\n"),
        ('{"apps": {}}', None),
    ],
)
def test_the_file_keeps_its_text_or_is_not_touched(text, edited):
    if edited:
        assert _edited(text, "a.yaml", "b", "a") == edited
        assert "original_name" not in _edited(edited, "a.yaml", "a", "a")
    else:
        with pytest.raises(KubestrataError, match="cannot be edited safely"):
            _edited(text, "a.yaml", "b", "a")


def test_no_other_cluster_may_take_the_original_name(site):
    cluster = {"cluster": {"kubeconfig": "${secret.k}"}}
    site.write("clusters/new.yaml", cluster | {"original_name": "old"})
    site.write("clusters/heir.yaml", {"extends": "clusters/new.yaml"})
    with pytest.raises(KubestrataError, match="belongs in the cluster's own file"):
        load(Project(site.root), "heir")
    site.write("clusters/old.yaml", cluster)
    with pytest.raises(KubestrataError, match="new and old have the same original name"):
        load(Project(site.root), "old")
