"""The observer and its repairs against a real API server and real Helm, without the engine."""

import base64
import datetime
import json
from dataclasses import replace

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubestrata.apps.inputs import Inputs
from kubestrata.drift.applied import CLUSTER_WIDE, Applied
from kubestrata.drift.apps import Observer, repair
from kubestrata.drift.nodes import observe_certificates, observe_nodes
from kubestrata.kube.client import Kube, active_entries, write_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.apps import Apps
from kubestrata.spec.declare.section import declare
from kubestrata.spec.drift import Ignore
from kubestrata.spec.strings import Scope
from tests.apps.bench import Bench, deployment, thing

RBAC = "rbac.authorization.k8s.io"
CHART = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      misplaced: the server drops this
      containers:
        - name: web
          image: pause
          imagePullPolicy: ""
          ports: [{containerPort: 80}]
          env: [{name: A, value: ""}, {name: TOKEN, value: {{ .Values.token | default "none" | quote }}}]
          resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: "", selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: {{ randAlphaNum 20 }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}}
webhooks:
  - name: web.example.net
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {caBundle: "", url: "https://127.0.0.1:1/"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: User, name: web}]
"""


class Scene:
    """A namespace of the test's own, written under the names that the provider and Helm use."""

    def __init__(self, bench, name):
        self.bench, self.name = bench, name
        self.live = LiveObjects(Kube(bench.plane.kubeconfig))
        self.applied = Applied()

    def apply(self, namespace=None, **apps):
        apps = Apps.model_validate({"namespaces": {self.name: namespace}} | apps)
        declared = declare(apps, self.bench.site.root, Scope("lab", {}))
        applied = Applied.declared("", declared, apps, Inputs("site/lab", True, lambda key: f"value-of-{key}"))
        for address in declared.needs:
            self.write(applied.body(address), "pulumi-kubernetes-1")
        self.applied = replace(applied, inherited={address: [] for address in applied.addresses})

    def write(self, body, manager):
        path = self.live.served(body).path(body["metadata"].get("namespace"), body["metadata"]["name"])
        kind = "application/apply-patch+yaml"
        self.live.kube.request("PATCH", path, body, content_type=kind, fieldManager=manager, force="true")

    def install(self, *flags):
        self.bench.site.write("web/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
        self.bench.site.write("web/templates/all.yaml", CHART)
        self.helm("upgrade", "--install", "web", "./web", "--disable-openapi-validation", *flags)
        address = f"release/{self.name}/web"
        self.applied = replace(self.applied, releases={address: 1}, inherited=self.applied.inherited | {address: []})

    def helm(self, *arguments):
        self.bench.tool("helm", "-n", self.name, *arguments)

    def kubectl(self, words, *more):
        self.bench.kubectl("-n", self.name, *words.split(), *more)

    def patch(self, what, manager, change):
        self.kubectl(f"patch {what} --field-manager={manager} -p", json.dumps(change))

    def observer(self, rules=(), prune=()):
        return Observer(self.live, self.applied, "site/lab", [Ignore.model_validate(each) for each in rules], prune, ())

    def findings(self, **options):
        seen = self.observer(**options).look()
        assert seen.errors == []
        return {(each.address.replace(f"/{self.name}/", "/"), each.field): each for each in seen.findings}

    def repair(self, **options):
        addresses = {each.address for each in self.findings(**options).values() if each.repairable}
        repair(self.observer(**options), addresses, self.applied.addresses)


@pytest.fixture
def scene(tmp_path, control_plane, request):
    return Scene(Bench.create(tmp_path, control_plane), request.node.name.replace("_", "-")[5:45].strip("-"))


def test_no_false_alarms(scene):
    own = deployment("own", scene.name, 1)
    own["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "2000m"}}
    account = {"service_accounts": {"bot": {"token": True}, "default": {"labels": {"a": "b"}}}}
    scene.apply(account | {"quota": {"requests.memory": "2048Mi"}}, manifests={"own": {"objects": [own]}})
    scene.install()
    scene.kubectl("autoscale deployment web --min=1 --max=5")
    scene.kubectl("scale deployment web --replicas=4")
    scene.kubectl("rollout restart deployment")
    scene.kubectl("label serviceaccount default someone=else")
    hook = {"name": "web.example.net", "clientConfig": {"caBundle": "YQ=="}}
    scene.patch(f"validatingwebhookconfiguration {scene.name}", "any", {"webhooks": [hook]})
    scene.patch("service web", "metallb-controller", {"metadata": {"annotations": {"pool": "a"}}})
    scene.patch("secret web", "argocd-server", {"stringData": {"generated": "key"}})
    # Someone replaces objects by themselves, and so comes to own their every field, defaults too.
    for address in (f"deployment/{scene.name}/web", f"rolebinding/{scene.name}/web"):
        body = scene.bench.get(address)
        body["metadata"] = {key: body["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
        body["metadata"]["annotations"].pop("deployment.kubernetes.io/revision", None)
        body.get("spec", {}).get("template", {}).get("metadata", {}).pop("annotations", None)
        scene.kubectl(f"delete {body['kind']} web --wait=false")
        scene.bench.create_by_hand(body)
    assert scene.findings() == {}


def test_changes_inside_a_release_are_found_and_undone(scene):
    scene.apply()
    scene.install()
    password = scene.bench.secret(scene.name, "web")["password"]
    scene.kubectl("scale deployment web --replicas=3")
    scene.kubectl("set image deployment web web=other")
    scene.kubectl("set env deployment web B=2 A-")
    scene.kubectl("delete service web")
    scene.patch("secret web", "kubectl-edit", {"stringData": {"password": "guessed"}})
    scene.patch("secret web", "some-app", {"stringData": {"own": "its key"}})
    found = scene.findings()
    container = "spec.template.spec.containers[web]"
    assert {key: (each.declared, each.live, each.changed_by) for key, each in found.items()} == {
        ("deployment/web", "spec.replicas"): (1, 3, "kubectl"),
        ("deployment/web", f"{container}.image"): ("pause", "other", "kubectl-set"),
        ("deployment/web", f"{container}.env[A]"): ({"name": "A", "value": ""}, None, None),
        ("deployment/web", f"{container}.env[B]"): (None, {"name": "B", "value": "2"}, "kubectl-set"),
        ("service/web", None): ("present", None, None),
        ("secret/web", "data.password"): ("[secret]", "[secret]", "kubectl-edit"),
        ("secret/web", "data.own"): (None, "[secret]", "some-app"),
    }
    assert found["deployment/web", f"{container}.image"].changed_at.endswith("Z")

    rules = [{"address": f"release/{scene.name}/web", "fields": ["spec.replicas"]}]
    scene.repair(rules=rules)
    assert list(scene.findings(rules=rules)) == [("secret/web", "data.own")]
    assert scene.bench.secret(scene.name, "web") == {"password": password, "own": "its key"}
    assert scene.bench.get(f"deployment/{scene.name}/web")["spec"]["replicas"] == 3
    scene.install()  # Helm knows the service that was made again for its own

    assert scene.findings()["release/web", "revision"].live == "2 (upgraded elsewhere)"
    scene.helm("rollback", "web", "1")
    assert scene.findings()["release/web", "revision"].live == "3 (rollback to 1)"
    with pytest.raises(AssertionError):
        scene.install("--wait", "--timeout=1ms")
    assert [(key, each.live) for key, each in scene.findings().items()] == [(("release/web", "status"), "failed")]
    scene.helm("uninstall", "web")
    assert list(scene.findings()) == [("release/web", None)]


def test_a_patch_has_the_last_word_on_a_releases_object(scene):
    scene.apply()
    scene.install()
    patch = thing("Deployment", "web", scene.name, "apps/v1", spec={"replicas": 2, "minReadySeconds": 5})
    scene.write(patch, "kubestrata-patch")
    scene.applied.objects[f"patch/deployment/{scene.name}/web"] = patch
    assert scene.findings() == {}
    scene.kubectl("scale deployment web --replicas=3")
    assert {key: each.declared for key, each in scene.findings().items()} == {
        ("patch/deployment/web", "spec.replicas"): 2
    }


def test_secrets_stay_out_of_findings(scene):
    settings = thing("ConfigMap", "settings", scene.name, data={"url": "https://u:${secret.a}@db"})
    scene.apply({"secrets": {"login": {"key": "${secret.b}"}}}, manifests={"m": {"objects": [settings]}})
    scene.install("--set=token=value-of-a")
    scene.applied.with_secrets.append(f"release/{scene.name}/web")
    scene.patch("configmap settings", "kubectl-edit", {"data": {"url": "rotated-by-hand"}})
    scene.patch("secret login", "kubectl-edit", {"stringData": {"key": "rotated-by-hand"}})
    scene.kubectl("set env deployment web TOKEN=rotated-by-hand")
    scene.kubectl("set image deployment web web=other")
    scene.kubectl(f"annotate namespace {scene.name} note=value-of-b")
    found = scene.findings()
    assert len(found) == 5
    assert sorted({str(value) for each in found.values() for value in (each.declared, each.live)}) == [
        "None", "[secret]", "https://u:[secret]@db", "other", "pause",
    ]  # fmt: skip


def binding(name, namespace, subject, **metadata):
    kind, role = (
        "RoleBinding" if namespace else "ClusterRoleBinding",
        {"apiGroup": RBAC, "kind": "ClusterRole", "name": "admin"},
    )
    return thing(kind, name, namespace, f"{RBAC}/v1", metadata=metadata, roleRef=role, subjects=[subject])


def test_access_that_was_widened(scene):
    name, someone = scene.name, {"kind": "User", "name": "someone"}
    entry = {"users": ["dev"], "role": "read", "namespaces": [name], "can": ["get pods"], "cannot": ["get secrets"]}
    scene.apply({"roles": {"read": [{"resources": ["pods"], "verbs": ["get"]}]}}, access={"dev": entry})
    scene.bench.create_by_hand(binding("from-before", None, someone))
    scene.applied.inherited[CLUSTER_WIDE] = scene.observer().look().cluster_wide
    assert scene.findings() == {}

    rule = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}
    scene.kubectl("patch role read --type=json -p", json.dumps([{"op": "add", "path": "/rules/-", "value": rule}]))
    scene.kubectl("set subject rolebinding dev --user=someone")
    marks = {"meta.helm.sh/release-name": "theirs", "meta.helm.sh/release-namespace": name}
    scene.bench.create_by_hand(
        binding("stray", name, someone),
        binding("theirs", name, someone, annotations=marks),
        binding("wide", None, someone),
        binding("elsewhere", "default", someone),
    )
    scene.write(binding("operators", name, someone), "some-operator")
    assert {key: each.repairable for key, each in scene.findings().items()} == {
        ("access/dev", f"cannot[get secrets in {name}]"): False,
        ("clusterrolebinding/wide", None): False,
        ("role/read", "rules"): True,
        ("rolebinding/dev", "subjects"): True,
        ("rolebinding/stray", None): False,
        ("rolebinding/theirs", None): False,
    }
    scene.repair()
    assert scene.bench.get(f"rolebinding/{name}/stray")

    announced = {f"rolebinding/{name}/stray"}
    scene.bench.create_by_hand(binding("later", name, someone))
    repair(scene.observer(prune=[name]), announced, ())
    left = ["clusterrolebinding/wide", "rolebinding/later", "rolebinding/theirs"]
    assert [address for address, _ in scene.findings()] == left


def test_what_cannot_be_read_is_an_error(scene):
    scene.apply(
        {"secrets": {"login": {"key": "text"}}},
        access={"v": {"users": ["viewer"], "cluster_role": "view", "cluster_wide": True}},
    )
    scene.kubectl(f"label namespace {scene.name} added=yes")
    cluster, user = active_entries(scene.bench.plane.kubeconfig)
    scene.live = LiveObjects(Kube(write_kubeconfig("lab", cluster, user | {"as": "viewer"})))
    seen = scene.observer().look()
    assert [each.field for each in seen.findings] == ["metadata.labels.added"]
    assert {error.split()[0] for error in seen.errors} == {"secrets", "rolebindings", "clusterrolebindings"}


def test_nodes(scene):
    def node(name, ready="True", version="v1.33.4", labels=None, **spec):
        status = {"conditions": [{"type": "Ready", "status": ready}], "nodeInfo": {"kubeletVersion": version}}
        body = thing("Node", name, metadata={"labels": labels or {}}, spec=spec, status=status)
        scene.live.kube.request("POST", "/api/v1/nodes", body, fieldManager="kubectl-create")

    taint = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
    node("well", labels={"tier": "a", "kubernetes.io/os": "linux"}, taints=[taint])
    node("ill", "False", "v1.32.0", {"tier": "b", "more": "c"}, unschedulable=True, taints=[taint | {"key": "x"}])
    node("extra")
    members = [
        Member(name=name, roles=("worker",), labels={"tier": "a"}, taints=("gpu=yes:NoSchedule",))
        for name in ("well", "ill", "gone")
    ]
    state = ClusterState(version="1.33.4", members=(*members, Member(name="only-etcd", roles=("etcd",))))
    assert {(e.name, e.field): (e.declared, e.live, e.repairable) for e in observe_nodes(scene.live.kube, state)} == {
        ("ill", "status"): ("Ready", "NotReady", False),
        ("ill", "spec.unschedulable"): (False, True, False),
        ("ill", "version"): ("1.33.4", "1.32.0", False),
        ("ill", "metadata.labels.tier"): ("a", "b", True),
        ("ill", "metadata.labels.more"): (None, "c", False),
        ("ill", "spec.taints[gpu:NoSchedule]"): ("gpu=yes:NoSchedule", None, True),
        ("ill", "spec.taints[x:NoSchedule]"): (None, "x=yes:NoSchedule", False),
        ("gone", None): ("present", None, False),
        ("extra", None): (None, "present", False),
    }
    [version] = observe_nodes(scene.live.kube, ClusterState(version="1.34.3", sandbox=True))
    assert (version.declared, version.live) == ("1.34.3", "1.33.4")


@pytest.mark.parametrize(("days", "names"), [(20, ["kubeconfig"]), (40, [])])
def test_a_certificate_near_its_end(control_plane, days, names):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.datetime.now(datetime.UTC)
    life = now - datetime.timedelta(days=300), now + datetime.timedelta(days=days)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *life).sign(key, hashes.SHA256())
    config = yaml.safe_load(control_plane.kubeconfig)
    pem = certificate.public_bytes(serialization.Encoding.PEM)
    config["users"][0]["user"]["client-certificate-data"] = base64.b64encode(pem).decode()
    assert [each.name for each in observe_certificates(yaml.safe_dump(config), renewable=False)] == names
