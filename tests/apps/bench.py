"""A project whose cluster is a control plane of the test's, with short ways to look at both."""

import base64
import json
import shutil
import subprocess
from dataclasses import dataclass, field

from kubestrata import toolchain
from kubestrata.sandbox.plane import ControlPlane
from tests.apps.repositories import CHARTS
from tests.support.project import Site


def thing(kind, name, namespace=None, api="v1", **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | fields.pop("metadata", {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def deployment(name, namespace, replicas):
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "pause"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod}
    return thing("Deployment", name, namespace, "apps/v1", spec=spec)


def widget_definition():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v2")]
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.net", "scope": "Namespaced", "names": names, "versions": versions}
    return thing("CustomResourceDefinition", "widgets.example.net", api="apiextensions.k8s.io/v1", spec=spec)


def claim(name, namespace=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}} | spec
    return thing("PersistentVolumeClaim", name, namespace, spec=spec)


@dataclass
class Bench:
    site: Site
    plane: ControlPlane
    cluster: dict = field(default_factory=lambda: {"kubeconfig": "admin.kubeconfig"})
    variables: dict = field(default_factory=dict)

    @classmethod
    def create(cls, folder, plane):
        site = Site.create(folder / "site")
        site.write("admin.kubeconfig", plane.kubeconfig)
        shutil.copytree(CHARTS, site.root / "charts")
        return cls(site, plane)

    def declare(self, apps):
        self.site.write("clusters/lab.yaml", {"vars": self.variables, "cluster": self.cluster, "apps": apps})

    def up(self, code=0):
        return self.site.up("--only", "apps", code=code)

    def changes(self):
        return self.site.changes("--only", "apps")

    def plan(self):
        """Every change by address, those inside releases too, with its diff as {field: (old, new)}."""
        changes = self.site.plan("--only", "apps")["changes"]
        diffs = ({one["field"]: (one["old"], one["new"]) for one in each["diff"]} for each in changes)
        return {each["address"]: each | {"diff": diff} for each, diff in zip(changes, diffs, strict=True)}

    def refusal(self):
        return self.site.run("plan", "--only", "apps", code=1).stderr

    def pulumi(self, *arguments, code=0):
        return self.site.shell("pulumi", *arguments, "--stack", "lab-apps", code=code).output

    def urn(self, address):
        resources = json.loads(self.state())["checkpoint"]["latest"]["resources"]
        return next(each["urn"] for each in resources if each["urn"].endswith(f"::{address}"))

    def chart(self, name, *templates, version="1.0.0"):
        """Writes a chart of these objects or texts, and returns its path."""
        self.site.write(f"charts/{name}/Chart.yaml", {"apiVersion": "v2", "name": name, "version": version})
        texts = (each if isinstance(each, str) else json.dumps(each) for each in templates)
        self.site.write(f"charts/{name}/templates/all.yaml", "\n---\n".join(texts))
        return f"./charts/{name}"

    def tool(self, name, *arguments, stdin=None):
        argv = [toolchain.ensure(name), "--kubeconfig", self.plane.folder / "kubeconfig", *arguments]
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, cwd=self.site.root)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubectl(self, *arguments):
        return self.tool("kubectl", *arguments)

    def create_by_hand(self, *bodies):
        listed = {"apiVersion": "v1", "kind": "List", "items": bodies}
        self.tool("kubectl", "create", "-f", "-", stdin=json.dumps(listed))

    def get(self, address):
        """By address; None if there is no such object."""
        kind, *namespace, name = address.split("/")
        text = self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json", *(f"-n{each}" for each in namespace))
        return json.loads(text) if text else None

    def uid(self, address):
        return self.get(address)["metadata"]["uid"]

    def secret(self, namespace, name):
        return {
            key: base64.b64decode(data).decode() for key, data in self.get(f"secret/{namespace}/{name}")["data"].items()
        }

    def values(self, namespace, release):
        """What the probe chart was rendered with."""
        return json.loads(self.get(f"configmap/{namespace}/{release}-values")["data"]["values"])

    def releases(self, namespace=None):
        where = f"--namespace={namespace}" if namespace else "--all-namespaces"
        listed = json.loads(self.tool("helm", "list", "--all", where, "-o", "json"))
        found = {each["name"]: (each["status"], int(each["revision"])) for each in listed}
        assert len(found) == len(listed), "two namespaces have a release of one name: say which is meant"
        return found

    def state(self):
        return (self.site.root / ".kubestrata/.pulumi/stacks/site/lab-apps.json").read_bytes()

    def files_with(self, marker):
        """The project's files that hold it, plain or in base64: state, history, backups and logs."""
        forms = (marker.encode(), base64.b64encode(marker.encode()).rstrip(b"="))
        files = (path for path in self.site.root.rglob("*") if path.is_file())
        return [str(path.relative_to(self.site.root)) for path in files if any(f in path.read_bytes() for f in forms)]
