"""Times `kubestrata up` beside a plain `ansible-playbook cluster.yml`, for the same edits on identical test hosts.

As root on an idle machine: KUBESPRAY_DIR=/path/to/kubespray python -m benchmarks.kubespray
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kubestrata.kubespray import inventory
from kubestrata.kubespray.venv import ansible_for
from kubestrata.lifecycle.declared import declared_state
from kubestrata.project import Project
from kubestrata.spec.load import load
from tests.kubespray.lab import Lab, checkout, kubectl, lab_file, over_ssh, ready_nodes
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
    """kubespray's own ansible.cfg, with the same inventory. Only its caches and sockets are moved."""
    spec = load(Project(lab.root), "lab")
    state = declared_state(spec.cluster, spec.nodes, release=None, playbooks={}, secrets={}, local_machine=None)
    folder = bed.workdir / "inventory"
    inventory.write(folder, inventory.render(state, state.members))
    argv = [ansible_for(checkout()) / "ansible-playbook", "-i", folder / inventory.HOSTS, "--become", "cluster.yml"]
    argv += ["--private-key", bed.private_key, "-e", f"@{folder / inventory.EXTRA_VARS}"]
    moved = ("ANSIBLE_CACHE_PLUGIN_CONNECTION", "ANSIBLE_HOME", "ANSIBLE_SSH_CONTROL_PATH_DIR")
    env = os.environ | {name: str(bed.workdir / str(n)) for n, name in enumerate(moved)} | {"LC_ALL": "C.UTF-8"}
    done = subprocess.run(bed.wrap(argv), cwd=checkout(), env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stdout.decode()[-3000:])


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
