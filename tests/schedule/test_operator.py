"""examples/operator against the operator's real CRD, on a real API server."""

import copy
import os
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from kubestrata import toolchain
from kubestrata.base.errors import ApiError
from kubestrata.base.layout import EXAMPLES
from kubestrata.kube.client import Kube, active_entries, write_kubeconfig
from tests.schedule.workspace import Workspace

CHECKOUT = "PULUMI_OPERATOR_DIR"
OPERATOR = EXAMPLES / "operator"
REQUEST = yaml.safe_load((OPERATOR / "request.yaml").read_text())
STACKS = "/apis/pulumi.com/v1/namespaces/vm-requests/stacks"
pytestmark = pytest.mark.skipif(
    not os.environ.get(CHECKOUT), reason=f"{CHECKOUT} names no checkout of pulumi/pulumi-kubernetes-operator"
)


def changed(path, value):
    body = copy.deepcopy(REQUEST)
    *parents, last = path.split(".")
    place = body
    for key in parents:
        place = place[key]
    place[last] = value
    if value is None:
        del place[last]
    return body


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def refusal(kube, method, path, body=None, **options):
    """The API server's reason, or nothing."""
    try:
        kube.request(method, path, body, fieldValidation="Strict", dryRun="All", **options)
    except ApiError as error:
        return str(error)
    return ""


@pytest.fixture(scope="module")
def admin(control_plane):
    def kubectl(*arguments):
        subprocess.run(
            [toolchain.ensure("kubectl"), "--kubeconfig", control_plane.folder / "kubeconfig", *arguments], check=True
        )

    kubectl("create", "-f", Path(os.environ[CHECKOUT], "deploy/crds/pulumi.com_stacks.yaml"))
    with Kube(control_plane.kubeconfig, timeout=120) as kube:
        wait_for(lambda: kube.get("/apis/pulumi.com/v1"))
        kubectl("create", "--validate=strict", "-f", OPERATOR / "portal.yaml", "-f", OPERATOR / "cluster.yaml")
        yield kube


@pytest.fixture(scope="module")
def portal(admin, control_plane):
    token = admin.request("POST", "/api/v1/namespaces/vm-requests/serviceaccounts/portal/token", {})["status"]["token"]
    with Kube(write_kubeconfig("lab", active_entries(control_plane.kubeconfig)[0], {"token": token}), 120) as kube:
        # The API server takes a moment to load a policy.
        wait_for(lambda: "denied request" in refusal(kube, "POST", STACKS, changed("spec.stack", "prod-apps")))
        yield kube


def test_the_portal_posts_resizes_and_deletes_a_request(portal, admin):
    assert portal.request("POST", STACKS, REQUEST, fieldValidation="Strict")["spec"] == REQUEST["spec"]
    assert 'unknown field "spec.refreshh"' in refusal(portal, "POST", STACKS, changed("spec.refreshh", True))
    mine, merge = f"{STACKS}/build-7", "application/merge-patch+json"
    admin.patch(mine, {"metadata": {"finalizers": ["finalizer.stack.pulumi.com"]}})
    portal.patch(mine, {"spec": {"config": {"request:memory": "16Gi"}}})
    assert "finalizer is" in refusal(portal, "PATCH", mine, {"metadata": {"finalizers": None}}, content_type=merge)
    assert "denied request" in refusal(portal, "PATCH", mine, {"spec": {"branch": "mine"}}, content_type=merge)
    assert "forbidden" in refusal(portal, "PATCH", f"{mine}/status", {"status": {}}, content_type=merge)
    assert portal.request("DELETE", mine)["metadata"]["deletionTimestamp"]
    admin.patch(mine, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("spec.projectRepo", "https://git.example.net/other.git"),
        ("spec.repoDir", "other"),
        ("spec.stack", "other-vm"),
        ("spec.serviceAccountName", "portal"),
        ("spec.destroyOnFinalize", None),
        ("spec.envRefs", {"PYTHONPATH": {"type": "Literal", "literal": {"value": "."}}}),
        ("spec.gitAuth.accessToken.secret.name", "environment"),
        ("spec.workspaceTemplate", None),
        ("spec.workspaceTemplate.spec.image", "registry.example.net/other"),
        ("spec.workspaceTemplate.spec.securityProfile", "baseline"),
        ("spec.config", None),
        ("spec.config.secret:ssh_key", "x"),
        ("spec.config.request:cores", "88"),
        ("spec.config.request:cores", 4),
    ],
)
@pytest.mark.parametrize("version", ["v1", "v1alpha1"])
def test_the_policy_allows_nothing_but_a_request(portal, admin, path, value, version):
    stacks, body = STACKS.replace("v1", version), changed(path, value) | {"apiVersion": f"pulumi.com/{version}"}
    assert refusal(admin, "POST", stacks, body) == ""
    assert "ValidatingAdmissionPolicy 'vm-requests'" in refusal(portal, "POST", stacks, body)


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces/vm-requests/secrets",
        "/api/v1/namespaces/vm-requests/pods",
        "/apis/pulumi.com/v1/namespaces/fleet/stacks",
    ],
)
def test_the_account_sees_nothing_else(portal, path):
    assert "forbidden" in refusal(portal, "GET", path)


@pytest.mark.engine
def test_the_operators_calls_install_the_apps_and_destroy_them_past_the_hooks(admin, control_plane, site, tmp_path):
    cluster, apps = (
        admin.get(f"/apis/pulumi.com/v1/namespaces/fleet/stacks/prod-{x}")["spec"] for x in ("cluster", "apps")
    )
    assert apps["prerequisites"] == [{"name": "prod-cluster"}]
    site.copy_examples("charts")
    declared = yaml.safe_load((EXAMPLES / "clusters/sandbox.yaml").read_text())["apps"]
    declared["releases"]["hello"]["wait"] = False
    site.write("clusters/prod.yaml", {"cluster": {"kubeconfig": "${secret.kubeconfig}"}, "apps": declared})
    workspace = Workspace.prepare(site, tmp_path, {"KUBESTRATA_SECRET_KUBECONFIG": control_plane.kubeconfig})
    workspace.up(cluster)
    workspace.up(apps)
    assert admin.get("/apis/apps/v1/namespaces/team-a/deployments/hello")
    workspace.destroy(apps)
    assert admin.get("/api/v1/namespaces/team-a") is None
