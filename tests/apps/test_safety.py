"""What the apps stack refuses, and what it repairs."""

import contextlib
import socket
import socketserver
import threading

import pytest

from kubestrata.kube.client import active_entries, write_kubeconfig
from kubestrata.sandbox.plane import ControlPlane
from tests.apps.bench import Bench, thing, widget_definition

pytestmark = pytest.mark.engine


def test_what_is_not_ours_is_taken_over_only_with_consent(bench):
    bench.create_by_hand(thing("Namespace", "theirs"), thing("Namespace", "lent"))
    bench.tool("helm", "install", "by-hand", "./charts/probe", "-n", "lent")
    uid = bench.uid("namespace/theirs")
    apps = {
        "namespaces": {"theirs": {"labels": {"owner": "us"}}, "fresh": {}},
        "releases": {"by-hand": {"chart": "./charts/probe", "namespace": "lent", "values": {"origin": "us"}}},
    }
    bench.declare(apps)
    refusal = bench.site.up(code=1).stderr
    assert "namespace/theirs exists already" in refusal
    assert "`apps.adopt: [release/lent/by-hand]`" in refusal
    assert bench.get("namespace/fresh") is None

    # The chart makes this object during the update, so no look beforehand can find it.
    apps["releases"]["first"] = {"chart": "./charts/probe", "namespace": "lent"}
    late = {
        "late": {"after": ["first", "by-hand"], "objects": [thing("ConfigMap", "first-part", "lent", data={"a": "b"})]}
    }
    apps["adopt"] = ["namespace/theirs", "release/lent/by-hand"]
    bench.declare(apps | {"manifests": late})
    assert "is part of the Helm release first" in bench.up(code=1).stderr
    assert "a" not in bench.get("configmap/lent/first-part")["data"]
    assert (bench.uid("namespace/theirs"), bench.values("lent", "by-hand")["origin"]) == (uid, "us")
    assert "annotations" not in bench.get("namespace/lent")["metadata"]
    bench.declare(apps)
    assert bench.changes() == {}


def test_hand_edits_are_repaired_and_broken_promises_fail(bench):
    team = {"labels": {"owner": "platform"}, "service_accounts": {"bot": {}}}
    viewer = {"service_accounts": ["team/bot"], "cluster_role": "view", "namespaces": ["team"]}
    wide = {"groups": ["system:serviceaccounts"], "cluster_role": "edit", "namespaces": ["team"]}
    broken = viewer | {"can": ["delete nodes"], "cannot": ["get secrets", "get secrest"]}
    bench.declare({"namespaces": {"team": team}, "access": {"viewer": broken, "wide": wide}})
    failure = bench.site.up(code=1).stderr
    assert "team/bot cannot delete nodes, but should" in failure
    assert 'team/bot can get secrets in team, but should not (RBAC: allowed by RoleBinding "wide/team"' in failure
    assert "the cluster serves no secrest. Did you mean secrets?" in failure

    # The first round also deletes the binding that breaks the promise; the second meets field conflicts.
    bench.declare({"namespaces": {"team": team}, "access": {"viewer": viewer | {"cannot": ["get secrets"]}}})
    for others in ({"rolebinding/team/wide": "delete"}, {}):
        bench.kubectl("label", "ns", "team", "owner=someone-else", "--overwrite")
        assert bench.changes() == {"namespace/team": "update", **others}
        bench.up()
        assert bench.get("namespace/team")["metadata"]["labels"]["owner"] == "platform"


def test_others_data_goes_only_with_consent(bench):
    definition = {"widgets": {"objects": [widget_definition()]}}
    bench.declare({"namespaces": {"data": {}, "empty": {}}, "manifests": definition})
    bench.site.up()
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    bench.create_by_hand(
        thing("PersistentVolumeClaim", "db", "data", spec=claim), thing("Widget", "theirs", "data", "example.net/v1")
    )
    lost = "deleting namespace/data would also delete persistentvolumeclaim/data/db."
    assert lost in bench.site.run("destroy", "--yes", code=1).stderr
    assert "would also delete" in bench.site.shell("pulumi", "destroy", "--yes", "-s", "lab-apps", code=1).output
    bench.declare({"namespaces": {"other": {}}})
    refusal = bench.site.shell(
        "env", "-u", "PULUMI_RUN_PROGRAM", "pulumi", "up", "-yf", "-s", "lab-apps", code=1
    ).output
    assert lost in refusal
    assert "deleting customresourcedefinition/widgets.example.net would also delete" in refusal
    assert bench.get("namespace/empty")["status"]["phase"] == "Active"

    bench.declare({"allow_delete": ["namespace/data"], "manifests": definition})
    shown = bench.site.run("up", "--only", "apps", stdin="y\n").stdout
    assert "- delete persistentvolumeclaim/data/db, with namespace/data" in shown
    assert (bench.get("namespace/data"), bench.get("namespace/empty")) == (None, None)


class Relay(socketserver.ThreadingTCPServer):
    """Another address for a port on loopback."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, _):
        def pump(source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    sink.sendall(data)

        with socket.create_connection(("127.0.0.1", self.port)) as onward:
            threading.Thread(target=pump, args=(onward, request), daemon=True).start()
            pump(request, onward)


def test_the_state_follows_the_cluster_not_its_address(bench, tmp_path):
    site = bench.site
    site.write("elsewhere.py", "import pulumi\ndef build(ctx):\n    pulumi.Stash('elsewhere', input=1)\n")
    apps = {"releases": {"app": {"chart": "./charts/probe", "namespace": "moved"}}, "python": ["elsewhere.py"]}
    bench.declare(apps)
    cluster, user = active_entries(bench.plane.kubeconfig)
    with Relay(bench.plane.port("api")) as relay:
        relayed = cluster | {"server": f"https://127.0.0.1:{relay.server_address[1]}"}
        site.write("admin.kubeconfig", write_kubeconfig("old", relayed, user))
        site.up()
        relay.shutdown()
    uid, state = bench.uid("namespace/moved"), bench.state()
    assert "cannot be reached" in site.run("plan", "--only", "apps", code=1).stderr
    site.shell("env", "PULUMI_K8S_DELETE_UNREACHABLE=true", "pulumi", "up", "-yf", "-s", "lab-apps", code=1)
    assert bench.state().count(b'"urn"') == state.count(b'"urn"')

    bench.kubectl(
        "create", "clusterrolebinding", "new", "--clusterrole=cluster-admin", "--serviceaccount=default:default"
    )
    renewed = {"token": bench.kubectl("create", "token", "default").strip()}
    site.write("admin.kubeconfig", write_kubeconfig("new", cluster, renewed))
    assert bench.changes() == {}
    assert "1 change" in site.up().stdout  # the published kubeconfig
    assert (bench.uid("namespace/moved"), bench.releases()["app"]) == (uid, ("deployed", 1))

    rebuilt = Bench(site, ControlPlane(tmp_path / "rebuilt"))
    try:
        rebuilt.plane.start_all("1.33.4")
        site.write("admin.kubeconfig", rebuilt.plane.kubeconfig)
        consent = f"`cluster.identity: {rebuilt.uid('namespace/kube-system')}`"
        for command in ("plan", "up -y", "up -y --only apps", "up -y --only cluster", "drift", "status", "destroy -y"):
            assert consent in site.run(*command.split(), code=1).output, command
        assert consent in bench.pulumi("up", "--yes", "--skip-preview", code=1)
        assert rebuilt.get("namespace/moved") is None

        bench.cluster["identity"] = rebuilt.uid("namespace/kube-system")
        bench.declare(apps)
        assert bench.changes() == {"namespace/moved": "create", "release/moved/app": "create"}
        site.up("--only", "cluster")
        assert "describes another cluster" in bench.pulumi("preview", code=1)
        assert "2 changes" in bench.up().stdout  # what the user's Python made outside the cluster is still known
        assert rebuilt.releases() == {"app": ("deployed", 1)}
    finally:
        rebuilt.plane.remove()
    assert bench.uid("namespace/moved") == uid


def test_plain_pulumi_says_which_stack_comes_first(bench):
    bench.declare({"namespaces": {"never": {}}})
    bench.site.env |= {
        "PULUMI_CONFIG_PASSPHRASE": "for-this-test",
        "KUBECONFIG": str(bench.plane.folder / "kubeconfig"),
    }
    for stack in ("lab-apps", "lab-cluster"):
        bench.site.shell("pulumi", "stack", "init", stack)
        refusal = bench.site.shell("pulumi", "up", "-yf", "-s", "lab-apps", code=1).output
        assert "lab-cluster comes first, and has no kubeconfig yet" in refusal
        assert "Traceback" not in refusal
    assert bench.get("namespace/never") is None
