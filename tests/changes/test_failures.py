"""A failure leaks nothing, a kill loses nothing, and what is written is what was shown."""

import base64
import json
import signal
import subprocess
import time

import pytest

from kubestrata.apps.ownership import OWNER
from kubestrata.kube.client import Kube
from tests.apps.bench import deployment, thing, widget_definition
from tests.changes.test_cases import until
from tests.support.processes import family, is_alive, start_to_signal

pytestmark = pytest.mark.engine

SECRET = 'first-marker "quoted" <é>\nsecond-marker-line'


def start(bench, *arguments, **streams):
    streams = {"stderr": subprocess.DEVNULL} | streams
    return start_to_signal(
        bench.site.argv(*arguments), cwd=bench.site.root, env=bench.site.environment, text=True, **streams
    )


def test_nothing_writes_after_a_kill_and_nothing_that_it_made_is_lost(bench, tmp_path):
    """So many objects that the state is saved only at the end. This test comes first, on an empty cluster."""
    kube, temporary = Kube(bench.plane.kubeconfig), tmp_path / "tmp"
    temporary.mkdir()
    bench.site.env["TMPDIR"] = str(temporary)
    maps = [thing("ConfigMap", f"map-{n}", "big") for n in range(55)]
    release = {"chart": bench.chart("slow", deployment("slow", None, 1)), "namespace": "big"}  # its pod never comes
    role = {"reader": [{"resources": ["pods"], "verbs": ["get"]}]}
    apps = {
        "namespaces": {"big": None},
        "cluster_roles": role,
        "manifests": {"maps": {"objects": maps}},
        "releases": {"slow": release},
    }
    bench.declare(apps)

    def ours():
        found = (each["metadata"] for each in kube.items("/api/v1/namespaces/big/configmaps"))
        return {each["name"]: each["uid"] for each in found if OWNER in each.get("annotations", {})}

    def is_installing():
        pending = kube.items("/api/v1/namespaces/big/secrets", labelSelector="status=pending-install")
        return pending and kube.get("/apis/apps/v1/namespaces/big/deployments/slow")

    def kill(moment, how):
        run = start(bench, "up", "--yes", "--only", "apps")
        while not moment():
            assert run.poll() is None
            time.sleep(0.05)
        if moment is is_installing:
            assert "an `up` of lab-apps is running" in bench.site.run("drift", code=1).stdout
        others = family(run)
        run.send_signal(how)
        run.wait()
        until(lambda: not any(map(is_alive, others)))
        assert (b"configmap/" in bench.state(), list(temporary.glob("**/kubeconfig*"))) == (False, [])
        bench.site.run("unlock")

    kill(ours, signal.SIGHUP)
    kill(is_installing, signal.SIGKILL)
    bench.site.run("destroy", "--yes")
    assert (bench.get("namespace/big"), bench.get("clusterrole/reader"), bench.releases()) == (None, None, {})

    bench.site.up("--only", "cluster")
    kill(is_installing, signal.SIGTERM)
    before, copy = ours(), bench.get("configmap/big/map-0")
    bench.create_by_hand(thing("ConfigMap", "copy", "big", metadata={"annotations": copy["metadata"]["annotations"]}))
    release["wait"] = False
    del maps[0], before["map-0"], apps["cluster_roles"]
    bench.declare(apps)
    assert [address for address, action in bench.changes().items() if action == "delete"] == [
        "clusterrole/reader",
        "configmap/big/map-0",
    ]
    bench.up()
    assert (ours().keys() - before.keys(), before.items() <= ours().items()) == ({"copy"}, True)
    assert (bench.get("clusterrole/reader"), bench.releases()["slow"][0], bench.changes()) == (None, "deployed", {})
    bench.pulumi("preview", "--expect-no-changes")
    assert list(temporary.glob("**/kubeconfig*")) == []


def test_a_failed_install_goes_when_it_leaves_the_file_and_disturbs_no_other(bench):
    slow = {"chart": bench.chart("slow", deployment("{{ .Release.Name }}", None, 1)), "namespace": "default"}
    bench.declare({"releases": {"quick": slow | {"timeout": 1}, "patient": slow | {"timeout": 6}}})
    bench.up(code=1)
    assert [bench.releases()[name][0] for name in ("quick", "patient")] == ["failed", "failed"]  # and not pending
    bench.declare({"releases": {"patient": slow | {"wait": False}}})
    assert bench.changes() == {"release/default/quick": "delete", "release/default/patient": "create"}
    bench.up()
    assert ("quick" in bench.releases(), bench.get("deployment/default/quick")) == (False, None)


def test_a_rejected_secret_shows_nowhere(bench):
    bench.site.env["KUBESTRATA_SECRET_KEY"] = SECRET
    definition = widget_definition()
    for version in definition["spec"]["versions"]:
        fields = {name: {"type": "string", "pattern": "^$"} for name in ("plain", "encoded", "inside", "loud")}
        version["schema"] = {
            "openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
        }
    widget = """{{ with .Values.key }}
apiVersion: example.net/v1
kind: Widget
metadata: {name: one}
spec:
  plain: {{ quote . }}
  encoded: {{ b64enc . }}
  inside: {{ printf "user:%s!" . | b64enc }}
  loud: {{ . | replace "-" "_" | upper | quote }}
{{ end }}"""
    release = {"chart": bench.chart("leaky", widget), "namespace": "default", "upgrade_crds": True}
    bench.declare({"releases": {"leaky": release}})
    bench.up()
    # The CRD comes with the same upgrade, so no dry run can find the fault, and Helm itself fails.
    bench.site.write("charts/leaky/crds/widgets.yaml", definition)
    bench.declare({"releases": {"leaky": release | {"values": {"key": "${secret.key}"}}}})
    plan = bench.site.run("plan", "--only", "apps", "--full").stdout
    assert "? Unknown: it cannot be tried before customresourcedefinition/widgets.example.net is applied." in plan
    failure = bench.pulumi("up", "--yes", "--skip-preview", "--diff", code=1)
    assert "Traceback" not in failure
    own = thing("Widget", "two", "default", "example.net/v1", spec={"plain": "${secret.key}"})
    bench.declare(
        {
            "releases": {"leaky": release | {"values": {"key": "${secret.key}"}}},
            "manifests": {"own": {"objects": [own]}},
        }
    )
    rejection = bench.up(code=1).stderr
    assert (failure.count("should match"), rejection.count("should match")) == (4, 5)
    encoded = (base64.b64encode(text.encode()).decode()[8:24] for text in (SECRET, f"user:{SECRET}"))
    for form in ("marker", "MARKER", *encoded):
        assert form not in plan + failure + rejection
        assert bench.files_with(form) == []


def test_up_does_no_more_than_was_shown(bench):
    maps = [thing("ConfigMap", name, "default", data={"key": "one"}) for name in ("edited", "drifting")]
    bench.declare({"manifests": {"all": {"objects": maps}}})
    bench.up()
    maps[0]["data"]["key"] = "two"
    bench.declare({"manifests": {"all": {"objects": maps}}})
    run = start(bench, "up", "--only", "apps", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "1 change.\n" in iter(run.stdout.readline, "")
    bench.kubectl("patch", "configmap", "drifting", "-p", json.dumps({"data": {"key": "by hand"}}))
    assert "it did not hold: update configmap/default/drifting" in run.communicate("y\n")[1]
    assert (run.returncode, bench.get("configmap/default/edited")["data"]) == (1, {"key": "one"})

    # Neither a refresh nor another target applies an edit, or takes it for applied.
    bench.pulumi("refresh", "--yes", "--skip-preview")
    assert [each["address"] for each in json.loads(bench.site.run("drift", "--json", code=2).stdout)["findings"]] == [
        "configmap/default/drifting"
    ]
    assert bench.changes() == {"configmap/default/edited": "update", "configmap/default/drifting": "update"}


def test_a_change_that_does_not_hold_is_no_success(bench):
    """The chart's hook replaces the object that the same upgrade has just written."""
    hook = thing("ConfigMap", "undone", metadata={"annotations": {"helm.sh/hook": "post-upgrade"}}, data={"key": "one"})
    chart = bench.chart("undone", thing("ConfigMap", "undone", data={"key": "{{ .Values.key }}"}))
    bench.declare({"releases": {"undone": {"chart": chart, "namespace": "default", "values": {"key": "one"}}}})
    bench.up()
    hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "before-hook-creation,hook-succeeded"
    bench.site.write("charts/undone/templates/hook.yaml", hook)
    bench.declare({"releases": {"undone": {"chart": chart, "namespace": "default", "values": {"key": "two"}}}})
    assert (
        "the update has not held. configmap/default/undone in release/default/undone: gone" in bench.up(code=1).stderr
    )
