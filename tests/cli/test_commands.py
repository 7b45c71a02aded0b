"""The commands that need no cluster."""

import json

import pytest
import yaml

from kubestrata import __version__
from tests.support.project import Site


def test_version(site):
    assert site.run("--version").stdout == f"kubestrata {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "--no-such-flag"], "No such option"),
        (["nonsense"], "No such command"),
        (["plan"], "holds no cluster"),
        (["-C", "/no/such/folder", "validate"], "is not a folder"),
        (["secret", "set", "a", "b", "value"], "on standard input"),
        (["restore", "a", "b", "c"], "one file"),
        (["demo", "."], "is not empty"),
    ],
)
def test_a_usage_error_exits_1(site, arguments, message):
    done = site.run(*arguments, code=1)
    assert (message in done.stderr, done.stdout) == (True, "")


def test_init_writes_a_valid_project_and_never_overwrites(tmp_path):
    outside = Site(tmp_path)
    outside.run("init", "home", "--backend", "s3://bucket/state")
    assert yaml.safe_load((tmp_path / "home/Pulumi.yaml").read_text())["backend"] == {"url": "s3://bucket/state"}
    assert outside.run("validate", "-C", "home").stdout == "sandbox is valid.\n"
    (tmp_path / "home/clusters/sandbox.yaml").write_text("mine")
    outside.run("init", "home")
    assert (tmp_path / "home/clusters/sandbox.yaml").read_text() == "mine"


def test_show_expands_pools_and_holds_no_secret(site):
    site.copy_examples("clusters/prod.yaml", "common", "keys", "playbooks", "catalog")
    site.env["KUBESTRATA_SECRET_TFC_TOKEN"] = "marker"
    text = site.run("show").stdout
    shown = yaml.safe_load(text)
    assert (shown["cluster"]["nodes"]["worker-03"]["ip"], shown["cluster"]["ssh"]["user"]) == ("192.0.2.23", "ubuntu")
    assert ("marker" in text, "${secret.tfc_token}" in text) == (False, True)
    site.write("clusters/prod.yaml", text)
    assert yaml.safe_load(site.run("show").stdout) == shown


def test_one_projects_exports_do_not_follow_the_shell_into_another(site, tmp_path):
    other = Site.create(tmp_path / "other")
    site.shell("true")
    other.env |= site.exports
    assert f"PULUMI_BACKEND_URL=file://{other.root}/.kubestrata\n" in other.run("env").stdout
    other.env["PULUMI_BACKEND_URL"] = "s3://chosen-since"
    assert "export PULUMI_BACKEND_URL" not in other.run("env").stdout


@pytest.mark.engine
def test_own_python_runs_in_the_cluster_stack_on_a_chosen_backend_and_its_errors_have_a_line(site, tmp_path):
    (tmp_path / "shared").mkdir()
    settings = yaml.safe_load((site.root / "Pulumi.yaml").read_text())
    site.write("Pulumi.yaml", settings | {"backend": {"url": (tmp_path / "shared").as_uri()}})
    site.copy_examples("clusters/sandbox.yaml", "charts")
    use = ["--only", "cluster", "--set", "cluster.python=[extra.py]"]
    site.write(
        "extra.py",
        "import pulumi\n\ndef build(ctx):\n    pulumi.Stash(ctx.spec.name, input=sorted(ctx.resources)[0])\n",
    )
    assert site.changes(*use)["stash/sandbox"] == "create"
    assert json.loads((tmp_path / "shared/.pulumi/stacks/site/sandbox-cluster.json").read_text())["version"]
    site.write("extra.py", "def build(ctx):\n    ctx.resources['vm/none']\n")
    assert "extra.py:2: KeyError: 'vm/none'" in site.run("plan", *use, code=1).stderr
