"""Times `kubestrata up` beside a plain `ansible-playbook cluster.yml`, for the same edits on identical test hosts.

As root on an idle machine: KUBESPRAY_DIR=/path/to/kubespray python -m benchmarks.kubespray
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kubestrata.kubespray import inventory
from kubestrata.lifecycle.declared import declared_state
from kubestrata.lifecycle.resolvers import without_loop
from kubestrata.lifecycle.state import ClusterState
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from tests.kubespray.lab import Lab, kubectl, lab_file, over_ssh, plain_kubespray, ready_nodes
from tests.testhosts import Testbed

FIRST = {"node1": over_ssh(1, "control-plane", "etcd", "worker")}
# The nodes after each edit, and the ratio that it aims for.
EDITS: dict[str, tuple[dict[str, Any], float]] = {
    "first install": (FIRST, 0.7),
    "label change": ({"node1": FIRST["node1"] | {"labels": {"tier": "new"}}}, 0.05),
    "new worker": ({"node1": FIRST["node1"] | {"labels": {"tier": "new"}}, "node2": over_ssh(2, "worker")}, 0.5),
}


def ours(bed: Testbed, lab: Lab) -> None:
    lab.up("--only", "cluster")


def plain(bed: Testbed, lab: Lab) -> None:
    """With the same inventory."""
    spec = load(Project(lab.root), "lab")
    state = declared_state(spec.cluster, spec.nodes, release=None, playbooks={}, secrets={}, local_machine=None)
    state = without_loop(ClusterState(), state, adopted=False)
    folder = bed.workdir / "inventory"
    inventory.write(folder, inventory.render(state, state.members))
    plain_kubespray(bed, folder / inventory.HOSTS, state.extra_vars)


def timed(apply: Callable[[Testbed, Lab], None]) -> Iterator[float]:
    with tempfile.TemporaryDirectory() as folder, Testbed(Path(folder)) as bed:
        lab = Lab.on(bed, Path(folder, "site"))
        for name, (nodes, _) in EDITS.items():
            for n in range(len(bed.hosts) + 1, len(nodes) + 1):
                bed.boot(n)
            lab.write("clusters/lab.yaml", lab_file(bed, nodes))
            start = time.monotonic()
            apply(bed, lab)
            seconds = time.monotonic() - start
            kubectl(bed.host(1), "wait --for=condition=Ready node --all --timeout=120s")
            labelled = "tier=new" in kubectl(bed.host(1), "get node node1 --show-labels")
            if ready_nodes(bed.host(1)).keys() != nodes.keys() or labelled != ("labels" in nodes["node1"]):
                raise SystemExit(f"{apply.__name__} did not do the {name}")
            print(f"{apply.__name__}, {name}: {seconds:.1f} s at load {os.getloadavg()[0]:.1f}", flush=True)
            yield seconds


def main() -> None:
    rows = zip(EDITS.items(), list(timed(ours)), list(timed(plain)), strict=True)
    print("\n| Edit | kubestrata | Plain cluster.yml | Ratio | Aim |\n| --- | --- | --- | --- | --- |")
    for (name, (_, aim)), our_time, plain_time in rows:
        print(f"| {name} | {our_time:.0f} s | {plain_time:.0f} s | {our_time / plain_time:.2f} | {aim} |")


if __name__ == "__main__":
    main()
