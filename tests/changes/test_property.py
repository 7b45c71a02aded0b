"""Random edits on a real API server: what changes live is what the plan said, and no data goes without consent.

KUBESTRATA_SEEDS=1,2,3 and KUBESTRATA_ROUNDS=30 make a longer run.
"""

import json
import os
import random
import re

import pytest

from kubestrata.kube.client import Kube
from kubestrata.kube.fields import compare_exactly
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import address_of
from tests.apps.bench import claim, deployment, thing, widget_definition
from tests.changes.test_cases import until

SEEDS = list(map(int, os.environ.get("KUBESTRATA_SEEDS", "1").split(",")))
ROUNDS = int(os.environ.get("KUBESTRATA_ROUNDS", "5"))
# Controllers write these.
NOT_OURS = re.compile(
    r"metadata\.annotations\.(deployment\.kubernetes\.io/|meta\.helm\.sh/|kubestrata/owner|pulumi\.com/)"
)
TEMPLATE = """{{ range $name, $body := .Values.objects }}
---
{{ toJson $body }}
{{ end }}"""


class Project:
    """A file as a pool of objects, each of which is absent, in the manifests, or in one of the releases."""

    def __init__(self, bench, seed):
        self.bench, self.random, self.tag = bench, random.Random(seed), f"s{seed}"
        self.namespaces, self.labels = [f"{self.tag}-a", f"{self.tag}-b"], {}
        self.releases = {"one": self.namespaces[0], "two": self.namespaces[1]}
        self.objects, self.chart, self.count = {}, bench.chart("any", TEMPLATE), 0
        self.group = f"{self.tag}.example.net"

    def body(self, kind, namespace):
        pick = self.random.choice
        if kind == "crd":
            return json.loads(json.dumps(widget_definition()).replace("example.net", self.group))
        if kind == "claim":
            return claim(kind, namespace, accessModes=[pick(["ReadWriteOnce"] * 3 + ["ReadWriteMany"])])
        if kind == "web":
            body = deployment(kind, namespace, pick([0, 1, 2]))
            pod = body["spec"]["template"]["spec"]
            pod["containers"][0] |= {"env": [{"name": name, "value": pick("xy")} for name in "AB" if pick([0, 1])]}
            pod |= pick([{}, {"automountServiceAccountToken": False}, {"volumes": [{"name": "tmp", "emptyDir": {}}]}])
            return body
        if kind == "role":
            rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": pick([["get"], ["get", "list"]])}]
            return thing("ClusterRole", self.tag, api="rbac.authorization.k8s.io/v1", rules=rules)
        data = {key: pick(["eA==", "eQ=="]) for key in "abc" if pick([0, 1, 1])} | {"z": "eg=="}
        return thing({"map": "ConfigMap", "secret": "Secret"}[kind], kind, namespace, data=data)

    def edit(self):
        pick, roll = self.random.choice, self.random.random()
        if roll < 0.6 or not self.objects:
            body = self.body(
                pick(["crd", "claim", "claim", "web", "web", "role", "map", "secret"]), pick(self.namespaces)
            )
            home = self.objects.get(address_of(body), [None])[0] or pick(["file", *self.releases])
            self.objects[address_of(body)] = home, body
        elif roll < 0.75:
            del self.objects[pick(sorted(self.objects))]
        elif roll < 0.85:
            self.count += 1
            old, new = pick(sorted(self.releases)), f"r{self.count}"
            self.releases[new] = pick(self.namespaces)
            del self.releases[old]
            moves = pick([True, False])
            self.objects = {
                address: (new if home == old else home, body)
                for address, (home, body) in self.objects.items()
                if moves or home != old
            }
        elif roll < 0.92:
            self.labels = pick([{}, {"tier": pick("ab")}])
        else:
            self.count += 1
            gone = self.namespaces.pop(0)
            self.namespaces.append(f"{self.tag}-n{self.count}")
            self.releases = {
                name: self.namespaces[-1] if home == gone else home for name, home in self.releases.items()
            }
            self.objects = {address: each for address, each in self.objects.items() if f"/{gone}/" not in address}

    def meddle(self, before):
        """Someone else makes data, or changes one of our objects."""
        namespace, name = self.random.choice(self.namespaces), f"theirs-{self.random.randrange(10**6)}"
        if f"namespace/{namespace}" in before:
            has_kind = f"customresourcedefinition/widgets.{self.group}" in before and self.random.random() < 0.7
            self.bench.create_by_hand(
                thing("Widget", name, namespace, f"{self.group}/v1") if has_kind else claim(name, namespace)
            )
        if f"configmap/{namespace}/map" in before:
            self.bench.kubectl("patch", "configmap", "map", "-n", namespace, "-p", json.dumps({"data": {"z": name}}))

    def write(self, consent):
        def of(home):
            return {f"o{n}": body for n, (place, body) in enumerate(self.objects.values()) if place == home}

        common = {"chart": self.chart, "wait": False}
        releases = {
            name: common | {"namespace": home, "values": {"objects": of(name)}} for name, home in self.releases.items()
        }
        manifests = {"all": {"objects": list(of("file").values()), "wait": False}} if of("file") else {}
        namespaces = {name: {"labels": self.labels} for name in self.namespaces}
        self.bench.declare(
            {"namespaces": namespaces, "releases": releases, "manifests": manifests, "allow_delete": consent}
        )

    def live(self):
        live, found = LiveObjects(Kube(self.bench.plane.kubeconfig)), {}
        kinds = (
            "Namespace",
            "ConfigMap",
            "Secret",
            "PersistentVolumeClaim",
            "Deployment",
            "ClusterRole",
            "CustomResourceDefinition",
            "Widget",
        )
        for served in (each for each in live.all_kinds(skip_failing=True) if each.kind in kinds):
            for each in (live.kube.get(served.path()) or {}).get("items", ()):
                address = address_of(body := each | {"apiVersion": served.api_version, "kind": served.kind})
                if (
                    self.tag in address
                    and not address.endswith("kube-root-ca.crt")
                    and "sh.helm.release" not in address
                ):
                    found[address] = body
        return found


def happened(before, after):
    """The action, and the fields with their new values, for each object that has changed."""
    for address in before.keys() | after.keys():
        old, new = before.get(address), after.get(address)
        if not old or not new or old["metadata"]["uid"] != new["metadata"]["uid"]:
            yield address, ("create" if not old else "delete" if not new else "replace", None)
        elif diff := {
            each.field: each.declared for each in compare_exactly(new, old) if not NOT_OURS.match(each.field)
        }:
            yield address, ("update", dict.fromkeys(diff) if new["kind"] == "Secret" else diff)


def foretold(changes):
    for each in changes:
        diff = {one["field"]: one["new"] for one in each["diff"] if not NOT_OURS.match(one["field"])}
        if each["action"] == "update" and diff:
            yield each["address"], ("update", dict.fromkeys(diff) if each["address"].startswith("secret/") else diff)
        elif each["action"] in ("create", "delete", "replace"):
            yield each["address"], (each["action"], None)


@pytest.mark.engine
@pytest.mark.timeout(60 * ROUNDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_what_changes_is_what_the_plan_said_and_no_data_goes_without_consent(bench, seed):
    project, seen = Project(bench, seed), set()
    for _ in range(ROUNDS):
        project.meddle(project.live())
        was = json.dumps([project.objects, project.releases, project.namespaces])
        for _ in range(6):
            project.edit()
        before, consent = project.live(), []
        project.write(consent)
        done = bench.site.run("plan", "--only", "apps", "--json", code=None)
        if consent := [
            each for names in re.findall(r"allow_delete: \[(.*)\]", done.stderr) for each in names.split(", ")
        ]:
            seen.add("consent")
            project.write(consent)
            done = bench.site.run("plan", "--only", "apps", "--json", code=None)
        if done.returncode:  # what no consent allows, such as another access mode for a release's claim
            assert re.search("is immutable|exists already", done.stderr), done.stderr
            project.objects, project.releases, project.namespaces = json.loads(was)
            continue
        changes = [each for each in json.loads(done.stdout)["changes"] if not each["address"].startswith("release/")]
        bench.up()
        until(lambda: not any("deletionTimestamp" in each["metadata"] for each in project.live().values()))
        real = dict(happened(before, project.live()))
        assert real == dict(foretold(changes))
        for address in (address for address, (action, _) in real.items() if action in ("delete", "replace")):
            holders = {
                address,
                f"namespace/{address.split('/')[-2]}",
                f"customresourcedefinition/widgets.{project.group}",
            }
            assert not address.startswith(("persistentvolumeclaim/", "widget.")) or holders & set(consent)
        seen |= {action for action, _ in real.values()}
    assert seen >= {"consent", "create", "update", "delete"}
