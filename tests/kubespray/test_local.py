"""The lab example as it is written: kubestrata installs Kubernetes on the machine that it runs on, a test host."""

import pytest

from kubestrata import toolchain
from tests.kubespray.lab import Lab, lab_file, ready_hello_pods, ready_nodes

pytestmark = pytest.mark.kubespray


def test_a_local_node_is_installed_and_upgraded_from_inside(testbed, tmp_path):
    lab = Lab.on(testbed, tmp_path / "site")
    lab.write(
        "clusters/lab.yaml",
        lab_file(testbed, {"node1": {"roles": ["control-plane", "etcd", "worker"], "connection": "local"}}),
    )
    host = testbed.boot(1, inside=True, writable=[tmp_path, toolchain.cache_dir()])
    outside = lab.prefix
    passed = {name: value for name, value in lab.environment.items() if name.startswith(("KUBESTRATA_", "PYTHONPATH"))}
    lab.prefix = host.wrap([], passed | {"KUBESTRATA_CACHE": str(toolchain.cache_dir())}, lab.root)

    assert lab.apply("install with connection: local") == ["cluster.yml"]
    assert ready_nodes(host) == {"node1": "v1.33.4"}
    assert ready_hello_pods(host) == "2"
    assert lab.changes() == {}

    lab.edit(lambda cluster: cluster.update(kubernetes_version="1.34.3"))
    assert lab.apply("upgrade 1.33.4 to 1.34.3") == ["snapshot.yml", "disruption-budgets", "upgrade-cluster.yml"]
    assert ready_nodes(host) == {"node1": "v1.34.3"}

    lab.prefix = outside
    assert "connection: local meant the machine" in lab.run("plan", "--only", "cluster", code=1).stderr
