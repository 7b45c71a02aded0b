"""A real API server, with the test in the place of the DaemonSet controller."""

from types import SimpleNamespace

import pytest

from kubestrata.kube.client import Kube
from kubestrata.runner import workloads
from tests.apps.bench import deployment
from tests.runner.recording import bare_plane

PATH = "/apis/apps/v1/namespaces/kube-system/daemonsets"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with bare_plane(tmp_path_factory.mktemp("bare")) as plane:
        yield plane


@pytest.mark.parametrize("down_before", [0, 1])
def test_a_restart_waits_for_each_pod_and_for_all_that_were_available(plane, down_before):
    kube, name, heard = Kube(plane.kubeconfig), f"agent-{down_before}", []
    body = deployment(name, "kube-system", 1) | {"kind": "DaemonSet"}
    del body["spec"]["replicas"]
    kube.request("POST", PATH, body)

    def report(generation, updated, down):
        counts = {"desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberUnavailable": down}
        kube.patch(f"{PATH}/{name}/status", {"status": {"observedGeneration": generation, **counts}})

    def wait(_, problems):
        while found := list(problems()):
            heard.extend(found)
            report(*reports.pop(0))

    report(1, 2, down_before)
    reports = [(2, 1, down_before + 1), (2, 2, down_before + 1), (2, 2, down_before)]
    live = SimpleNamespace(kube=lambda _: Kube(plane.kubeconfig), wait=wait)
    workloads.restart(live, [], f"daemonsets/kube-system/{name}")
    assert heard == [
        f"0 of the 2 pods of {name} have the new settings",
        f"1 of the 2 pods of {name} have the new settings",
        f"a new pod of {name} is not available",
    ]
