"""The components in someone's own program, under plain `pulumi` and against a real API server."""

import json
import textwrap

import pytest

from tests.apps.bench import claim, thing
from tests.support.plain import Plain

pytestmark = pytest.mark.engine
HEAD = """
import pulumi
import pulumi_kubernetes as k8s
from pulumi import Output, ResourceOptions
from kubestrata.components import Apps, AppsArgs
"""


@pytest.fixture
def user(tmp_path, bench):
    user = Plain.program(tmp_path / "theirs", stack="Dev.EU_1")
    user.write("admin.kubeconfig", bench.plane.kubeconfig)
    user.declare = lambda text: user.main(HEAD + textwrap.dedent(text))
    return user


def test_two_in_one_stack_take_outputs_and_options_and_outlast_a_renaming(user, bench):
    program = """
        late = pulumi.Stash("late", input={"team": "TEAM", "text": "${secret.none} ${var.none}", "count": 3})
        text, count, team = (late.input[key] for key in ("text", "count", "team"))
        theirs = k8s.Provider("theirs", kubeconfig="admin.kubeconfig")
        group = pulumi.ComponentResource("my:own:Group", "group", None, ResourceOptions(providers=[theirs]))
        words = {"text": text, "password": Output.secret("marker-of-a-secret")}
        one = Apps(
            NAME,
            AppsArgs(
                namespaces={"one": {"labels": {"team": team}, "secrets": {"words": words}, "prune": True}},
                releases={"probe": {"chart": "./charts/probe", "namespace": "one", "values": {"count": count}}},
            ),
            ResourceOptions(parent=group, aliases=ALIASES),
        )
        k8s.rbac.v1.RoleBinding(
            "own",
            metadata={"name": "own", "namespace": "one"},
            role_ref={"api_group": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
            subjects=[{"kind": "Group", "name": "own"}],
            opts=ResourceOptions(provider=one.provider, depends_on=[one.resources["namespace/one"]]),
        )
        patch = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "words", "labels": {"seen": "yes"}}}
        manifests = {"m": {"namespace": "one", "patches": [patch]}}
        Apps("two", AppsArgs(kubeconfig="admin.kubeconfig", manifests=manifests), ResourceOptions(depends_on=[one]))
    """
    user.write("charts/probe/Chart.yaml", {"apiVersion": "v2", "name": "probe", "version": "1.0.0"})
    values = thing("ConfigMap", "probe-values", data={"values": "{{ .Values | toJson | replace `\"` `'` }}"})
    user.write("charts/probe/templates/all.yaml", json.dumps(values).replace('\\"', '"'))

    def declare(team, name='"one"', aliases="None"):
        user.declare(program.replace("TEAM", team).replace("NAME", name).replace("ALIASES", aliases))

    declare("a")
    user.apply()
    assert bench.secret("one", "words") == {"text": "${secret.none} ${var.none}", "password": "marker-of-a-secret"}
    assert bench.get("secret/one/words")["metadata"]["labels"] == {"seen": "yes"}
    assert bench.get("configmap/one/probe-values")["data"]["values"] == "{'count':3}"
    assert "marker-of-a-secret" not in user.state("Dev.EU_1")
    saved = user.resources("Dev.EU_1")
    assert saved["one"]["parent"] == saved["group"]["urn"]
    assert saved["late"]["urn"] in saved["one"]["dependencies"]
    user.is_quiet()

    uid = bench.uid("namespace/one")
    declare("b", '"renamed"', '[pulumi.Alias(name="one")]')
    user.apply()
    assert (bench.uid("namespace/one"), bench.get("namespace/one")["metadata"]["labels"]["team"]) == (uid, "b")
    assert (bench.releases()["probe"], bool(bench.get("rolebinding/one/own"))) == (("deployed", 1), True)
    assert not [name for name in user.resources("Dev.EU_1") if name.startswith("one:")]


def test_an_unknown_output_hides_no_refusal_and_shows_no_deletion(user, bench):
    program = """
        from pulumi_command import local
        source = local.Command("source", create="cat admin.kubeconfig # {}", logging="none")
        Apps("apps", AppsArgs(kubeconfig=source.stdout, namespaces={}))
    """
    user.declare(program.format(1, {"held": {}, "other": {}}))
    assert "apps:namespace/held" in user.pulumi("preview")
    user.apply()
    bench.create_by_hand(claim("data", "held"))

    user.declare(program.format(2, {"held": {"labels": {"new": "label"}}, "other": {}}))
    shown = user.pulumi("preview", "--diff")
    assert ("takes kubeconfig to stay as it is" in shown, '+ new: "label"' in shown) == (True, True)
    assert "delete" not in shown
    user.declare(program.format(2, {"other": {}}))
    assert "persistentvolumeclaim/held/data" in user.pulumi("preview", fails=True)


def test_the_gate_holds_however_the_engine_is_started(user, bench):
    def declare(namespaces, options="None"):
        user.declare(f'Apps("apps", AppsArgs(kubeconfig="admin.kubeconfig", namespaces={namespaces}), {options})')

    declare({"kept": {}, "empty": {}}, "ResourceOptions(protect=True)")
    user.apply()
    bench.create_by_hand(claim("data", "kept"))
    declare({"kept": {}})
    assert "protect" in user.apply(fails=True)

    declare({"kept": {}, "empty": {}})
    user.apply()
    refused, urn = "persistentvolumeclaim/kept/data", user.resources("Dev.EU_1")["apps:namespace/kept"]["urn"]
    now = ("--yes", "--skip-preview")
    assert "--run-program" in user.pulumi("down", *now, fails=True)
    assert refused in user.pulumi("-C", user.root, "dn", "--run-program", *now, fails=True)
    assert refused in user.pulumi("destroy", "--run-program", "--target", urn, *now, fails=True)
    declare({"empty": {}})
    assert refused in user.apply("--target", urn, fails=True)
    user.declare("")
    assert "hook" in user.apply(fails=True)
    assert [bench.get(f"namespace/{name}")["status"]["phase"] for name in ("kept", "empty")] == ["Active"] * 2
