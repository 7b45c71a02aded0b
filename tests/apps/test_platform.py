"""The `apps:` of the production example and more, in one `up` on a new cluster."""

import base64
import json
import ssl
import sys
from types import SimpleNamespace

import httpx
import pytest
import yaml

from kubestrata.base.layout import EXAMPLES
from kubestrata.kube.client import active_entries
from tests.apps.bench import Bench, thing, widget_definition
from tests.apps.repositories import Repositories

pytestmark = pytest.mark.engine

SECRETS = {key: f"marker-of-{key}-0123" for key in ("tfc_token", "in_values", "in_file", "in_object", "login")}
DEFAULT = "storageclass.kubernetes.io/is-default-class"
WIDGET = thing("Widget", "one", "edu", "example.net/v1", spec={"key": "${secret.in_object}"}, ready="yes")


def platform_apps():
    apps = yaml.safe_load((EXAMPLES / "clusters/prod.yaml").read_text())["apps"]
    apps["python"] = ["extras/team_settings.py"]
    apps["namespaces"]["edu"] |= {
        "labels": {"owner": "school"},
        "annotations": {"example.net/contact": "a b"},
        "pod_security": "restricted",
        "quota": {"pods": 20, "requests.cpu": "4000m", "requests.memory": "0.5Gi"},
        "limits": {"default": {"memory": "256Mi"}, "default_request": {"cpu": 0.1}},
        "default_deny": True,
        "service_accounts": {"default": {"image_pull_secrets": ["registry"]}},
    }
    apps["namespaces"]["kube-system"] = {"labels": {"tier": "system"}}
    apps["access"]["students"] |= {
        "can": ["list pods", "get deployments"],
        "cannot": ["get secrets", "get pods in default"],
    }
    apps["access"]["vm-requester"]["can"] = ["create terraforms.infra.contrib.fluxcd.io"]
    apps["releases"]["second-dns"] = {
        "catalog": "external-dns",
        "namespace": "edu",
        "hooks": False,
        "service_account": {"annotations": {"eks.amazonaws.com/role-arn": "${var.role}"}},
        "values_files": ["values/dns.yaml"],
        "values": {"b": "values", "c": "values", "removable": None, "empty": [], "key": "${secret.in_values}"},
        "set": {"c": "set", "list[1].name": "second", r"notes.example\.net/x": 1, "defaultClass": "of-a-chart"},
    }
    apps["manifests"]["widgets"] = {"files": ["manifests/*.yaml"], "wait_for": "jsonpath={.ready}=yes"}
    apps["manifests"]["tuning"] = {"patches": [thing("ConfigMap", "theirs", "kube-system", data={"ours": "1"})]}
    return apps


def log_in_by_plugin(bench):
    """An exec plugin, a CA in a file, and a current context that leads nowhere."""
    cluster, user = active_entries(bench.plane.kubeconfig)
    bench.site.write("access/ca.crt", base64.b64decode(cluster["certificate-authority-data"]).decode())
    status = {
        f"client{part.title()}Data": base64.b64decode(user[f"client-{part}-data"]).decode()
        for part in ("certificate", "key")
    }
    api = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": api, "kind": "ExecCredential", "status": status})
    bench.site.write("access/login", f"#!{sys.executable}\nprint({answer!r})\n").chmod(0o700)
    config = {
        "current-context": "other",
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in ("other", "ours")],
        "clusters": [
            {"name": "other", "cluster": {"server": "https://127.0.0.1:1"}},
            {"name": "ours", "cluster": {"server": cluster["server"], "certificate-authority": "ca.crt"}},
        ],
        "users": [
            {"name": "other", "user": {"token": "of-another-cluster"}},
            {"name": "ours", "user": {"exec": {"apiVersion": api, "command": "./login", "interactiveMode": "Never"}}},
        ],
    }
    bench.site.write("access/config", config)
    bench.cluster = {"kubeconfig": "access/config", "context": "ours"}


@pytest.fixture(scope="module")
def platform(tmp_path_factory, control_plane):
    bench = Bench.create(tmp_path_factory.mktemp("platform"), control_plane)
    site = bench.site
    site.copy_examples("catalog", "extras/team_settings.py")
    site.env |= {f"KUBESTRATA_SECRET_{key.upper()}": value for key, value in SECRETS.items()}
    site.env |= {"KUBECONFIG": "/nowhere/config", "PULUMI_K8S_DELETE_UNREACHABLE": "true", "PULUMI_K8S_CLIENT_QPS": "1"}
    log_in_by_plugin(bench)
    bench.variables = {"role": "arn:aws:iam::1:role/dns"}
    site.write(
        "values/dns.yaml", {"policy": "file", "b": "file", "list": [{"name": "first"}], "f": "${secret.in_file}"}
    )
    site.write("manifests/widgets.yaml", yaml.safe_dump_all([WIDGET, widget_definition()]))
    bench.create_by_hand(
        thing(
            "StorageClass",
            "slow",
            api="storage.k8s.io/v1",
            provisioner="x",
            metadata={"annotations": {DEFAULT: "true"}},
        ),
        thing("ConfigMap", "theirs", "kube-system", data={"theirs": "1"}),
    )
    with Repositories("robot", SECRETS["login"]) as server:
        login = {"username": "robot", "password": "${secret.login}"}
        sources = {
            "metrics-server": {"repository": f"http://{server.host}/public/"},
            "external-dns": {"repository": f"oci://{server.host}/charts", "plain_http": True, **login},
            "terraform-cloud-operator": {"repository": f"http://{server.host}/private", **login},
        }
        pins = yaml.safe_load((site.root / "catalog/charts.yaml").read_text())
        site.write("catalog/charts.yaml", {name: pins[name] | source for name, source in sources.items()})
        for name in sources:
            server.publish("operator" if "operator" in name else "probe", name, pins[name]["version"])
        bench.declare(platform_apps())
        listed = site.changes("--only", "apps")
        output = site.up().output
        server.shutdown()
    return SimpleNamespace(bench=bench, listed=listed, output=output)


@pytest.fixture
def bench(platform):
    return platform.bench


def test_plan_lists_the_apps_before_the_cluster_is_up(platform):
    assert set(platform.listed.values()) == {"create"}
    assert {"namespace/edu", "release/kube-system/metrics-server", "storageclass/fast"} <= set(platform.listed)
    assert [address for address in platform.listed if f"created {address}\n" not in platform.output] == []


def test_namespaces_have_their_policies_and_secrets(bench):
    edu = bench.get("namespace/edu")["metadata"]
    assert edu["labels"].items() >= {"owner": "school", "pod-security.kubernetes.io/enforce": "restricted"}.items()
    assert edu["annotations"]["example.net/contact"] == "a b"
    assert bench.get("resourcequota/edu/quota")["spec"]["hard"]["requests.cpu"] == "4"
    assert bench.get("limitrange/edu/limits")["spec"]["limits"][0]["defaultRequest"]["cpu"] == "100m"
    assert bench.get("networkpolicy/edu/default-deny")["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert bench.secret("edu", "terraformrc") == {"token": SECRETS["tfc_token"]}
    assert bench.get("serviceaccount/edu/default")["imagePullSecrets"] == [{"name": "registry"}]
    assert bench.get("namespace/kube-system")["metadata"]["labels"]["tier"] == "system"


def test_releases_are_real_and_come_from_a_repository_or_a_registry(bench):
    names = ("metrics-server", "external-dns", "second-dns", "terraform-cloud-operator")
    assert bench.releases() == dict.fromkeys(names, ("deployed", 1))
    for made_by_hook_or_subchart in ("pre-install", "post-install", "part"):
        assert bench.get(f"configmap/kube-system/external-dns-{made_by_hook_or_subchart}")
    assert bench.get("configmap/edu/second-dns-post-install") is None


def test_values_are_layered_from_the_chart_up_to_set(bench):
    assert bench.values("kube-system", "external-dns")["policy"] == "sync"
    assert bench.values("edu", "second-dns") == {
        "origin": "chart",
        "txtOwnerId": "lab",
        "policy": "file",
        "b": "values",
        "c": "set",
        "empty": [],
        "list": [{"name": "first"}, {"name": "second"}],
        "notes": {"example.net/x": 1},
        "key": SECRETS["in_values"],
        "f": SECRETS["in_file"],
        "defaultClass": "of-a-chart",
        "serviceAccount": {"create": False, "name": "second-dns"},
    }
    marks = bench.get("serviceaccount/edu/second-dns")["metadata"]["annotations"]
    assert marks["eks.amazonaws.com/role-arn"] == "arn:aws:iam::1:role/dns"


def test_custom_resources_arrive_with_their_definitions(bench):
    assert bench.get("agentpool/edu/homelab")["spec"]["organization"] == "example"
    assert bench.get("widget/edu/one")["spec"] == {"key": SECRETS["in_object"]}
    assert bench.get("configmap/kube-system/theirs")["data"] == {"theirs": "1", "ours": "1"}


def test_one_storage_class_is_the_default(bench):
    marks = {
        name: bench.get(f"storageclass/{name}")["metadata"]["annotations"][DEFAULT]
        for name in ("fast", "slow", "of-a-chart")
    }
    assert marks == {"fast": "true", "slow": "false", "of-a-chart": "false"}


def test_placeholder_pods_have_a_negative_priority(bench):
    pods = json.loads(bench.kubectl("get", "pods", "-n", "overprovisioning", "-o", "json"))["items"]
    sizes = [(pod["spec"]["priority"], pod["spec"]["containers"][0]["resources"]["requests"]) for pod in pods]
    assert sizes == [(-1, {"cpu": "1", "memory": "2Gi"})] * 2


def test_the_users_python_reaches_the_same_cluster(bench):
    assert bench.get("configmap/edu/team-settings")["data"] == {"cluster": "lab", "owner": "school"}


def test_nothing_has_drifted_until_someone_edits_what_the_python_made(bench):
    assert bench.site.run("drift").stdout == "lab: no drift.\n"
    patch = ["patch", "configmap", "team-settings", "-n", "edu", "-p"]
    bench.kubectl(*patch, json.dumps({"data": {"cluster": "other"}}))
    assert "edu/team-settings: data.cluster is other, declared lab" in bench.site.run("drift", code=2).stdout
    bench.kubectl(*patch, json.dumps({"data": {"cluster": "lab"}}))


def test_an_accounts_token_has_just_its_rights_over_https(bench):
    cluster, user = active_entries(bench.site.run("kubeconfig", "--as", "automation/vm-requester").stdout)
    assert user == {"token": bench.secret("automation", "vm-requester-token")["token"]}
    trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    headers = {"Authorization": f"Bearer {user['token']}"}
    with httpx.Client(base_url=cluster["server"], verify=trust, headers=headers, trust_env=False) as client:
        api = "infra.contrib.fluxcd.io/v1alpha2"
        created = client.post(f"/apis/{api}/namespaces/default/terraforms", json=thing("Terraform", "vm", api=api))
        assert created.status_code == 201
        assert client.get("/api/v1/namespaces/edu/secrets").status_code == 403


def test_the_next_plan_is_clean_and_shows_no_secret(platform, bench):
    """The repositories are down by now, and the charts hold random values."""
    assert bench.changes() == {}
    shown = platform.output + bench.site.shell("pulumi", "up", "--yes", "--diff", "-s", "lab-apps").output
    token = bench.secret("automation", "vm-requester-token")["token"]
    for marker in (*SECRETS.values(), token):
        assert marker not in shown
        assert bench.files_with(marker) == []
    for of_this_machine in (str(bench.site.root), "/nowhere/config"):
        assert of_this_machine.encode() not in bench.state()
    assert b'"deleteUnreachable":"false"' in bench.state().replace(b" ", b"")


def test_regrouping_keeps_every_uid_and_destroy_takes_only_ours(bench):
    kept = [
        "secret/edu/terraformrc",
        "namespace/automation",
        "widget/edu/one",
        "storageclass/fast",
        "agentpool/edu/homelab",
    ]
    before = [bench.uid(address) for address in kept]
    apps = platform_apps()
    del apps["namespaces"]["edu"]["secrets"], apps["manifests"]["widgets"], apps["namespaces"]["automation"]
    mark = {"annotations": {"kubernetes.io/service-account.name": "vm-requester"}}
    moved = [
        thing("Secret", "terraformrc", "edu", stringData={"token": "${secret.tfc_token}"}),
        thing("Namespace", "automation"),
        thing("ServiceAccount", "vm-requester", "automation"),
        thing("Secret", "vm-requester-token", "automation", type="kubernetes.io/service-account-token", metadata=mark),
        WIDGET | {"apiVersion": "example.net/v2"},
        widget_definition(),
    ]
    apps["manifests"]["all"] = {"objects": moved + apps["manifests"].pop("fast-storage")["objects"]}
    apps["releases"]["renamed"] = apps["releases"].pop("second-dns") | {"name": "second-dns"}
    bench.declare({key: dict(reversed(part.items())) if isinstance(part, dict) else part for key, part in apps.items()})
    assert "1 change" in bench.up().stdout  # the widget's version
    assert [bench.uid(address) for address in kept] == before

    order = bench.site.run("destroy", "--yes").stderr.index
    assert order("deleted widget.example.net/edu/one") < order("delete customresourcedefinition/widgets.example.net")
    assert order("deleted agentpool.app.terraform.io/edu/homelab") < order("delete release/tfc-operator-system/")
    assert bench.releases() == {}
    assert bench.get("namespace/edu") is None
    assert "tier" not in bench.get("namespace/kube-system")["metadata"]["labels"]
    assert bench.get("configmap/kube-system/theirs")["data"] == {"theirs": "1"}
    assert bench.get("storageclass/slow")
