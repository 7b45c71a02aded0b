"""What the components make of their arguments, under Pulumi's mocks."""

import asyncio
import contextvars
import datetime
import re
import subprocess
import sys
from ipaddress import IPv4Address

import pulumi
import pytest

from kubestrata.base import sdk
from kubestrata.base.layout import PROGRAM
from kubestrata.components import Apps, AppsArgs, Cluster, ClusterArgs, Machines, MachinesArgs, read_cluster_file
from kubestrata.components.arguments import Arguments
from tests.support.plain import examples

SECRET, PLAIN = pulumi.Output.secret, pulumi.Output.from_input
ROLES = {"cp": {"roles": ["control-plane", "etcd"], "ip": "127.0.1.1"}}


class Nothing(pulumi.runtime.Mocks):
    def call(self, args):
        return {}

    def new_resource(self, args):
        return args.name, args.inputs | {"output": args.inputs.get("input")}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("atexit.register", lambda *_: None)

    def in_own_loop(program):
        with asyncio.Runner():
            pulumi.runtime.settings.set_root_resource(None)
            pulumi.runtime.set_mocks(Nothing(), "theirs", "dev", True)
            pulumi.runtime.test(program)()

    return lambda program: contextvars.copy_context().run(in_own_loop, program)


def apps(**keys):
    return Apps("apps", AppsArgs(kubeconfig="unread", **keys))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda: apps(namespaces={"a": {"lables": {}}}), "Apps apps: namespaces.a.lables: unknown key. Did you mean"),
        (lambda: apps(namespaces=PLAIN({"A": {}})), "'A' is not a name"),
        (lambda: apps(default_storage_class=SECRET("fast")), "use pulumi.Output.unsecret"),
        (lambda: apps(releases={"a": {"values": {"port": SECRET(5)}}}), "a.values.port: is a secret, and only text"),
        (lambda: apps(vars={"day": datetime.date.min}), "vars.day: is a date"),
        (apps, "neither the path of a file nor"),
        (lambda: Apps("apps", AppsArgs()), "needs a kubeconfig"),
        (lambda: Apps("a:b", AppsArgs(kubeconfig="")), "without a colon"),
        (lambda: Cluster("lab", ClusterArgs(nodes=ROLES)), "Cluster lab: kubernetes_version: is required"),
        (lambda: Cluster("lab", ClusterArgs(nodes={"a": {"ip": "127.0.1.1"}})), "use Machines alone"),
        (lambda: Machines("vms", MachinesArgs(nodes=ROLES)).addresses, "no Cluster has taken it"),
        (lambda: read_cluster_file("absent.yaml"), "absent.yaml"),
    ],
)
def test_a_mistake_is_named(run, program, message):
    with pytest.raises(pulumi.RunError) as caught:
        run(program)
    assert message in str(caught.value)


def test_only_the_programs_own_text_is_substituted_and_an_unknown_takes_its_last_value(run):
    def program():
        given = {"own": "${var.a}", "theirs": PLAIN("${var.a}"), "ip": IPv4Address("127.0.0.2"), "n": PLAIN(2.0)}
        last = Arguments.resolve({"a": given | {"word": SECRET("old"), "list": ["x"]}}, "here")
        assert [last.values["a"][key] for key in given] == ["${var.a}", "$${var.a}", "127.0.0.2", 2]
        assert (type(last.values["a"]["n"]), list(last.secrets.values())) == (int, ["old"])
        now = Arguments.resolve({"a": given | {"word": PLAIN(sdk.UNKNOWN), "list": [PLAIN(sdk.UNKNOWN)]}}, "here")
        assert now.completed_by(Arguments.from_saved(last.as_saved()))
        assert (now.values, now.secrets) == (last.values, last.secrets)
        assert not Arguments.resolve({"b": PLAIN(sdk.UNKNOWN)}, "here").completed_by(last)

    run(program)


def test_the_manuals_examples_have_the_right_types(tmp_path):
    texts = [*examples(), examples()[0].replace('"namespaces": [', '"namespace": [')]
    files = [tmp_path / f"example{number}.py" for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    done = subprocess.run([sys.executable, "-m", "mypy", *files], cwd=PROGRAM, capture_output=True, text=True)
    assert set(re.findall(r"(\w+)\.py:\d+: error", done.stdout)) == {"example3"}, done.stdout
