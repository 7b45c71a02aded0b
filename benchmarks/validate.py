"""How long `kubestrata validate` takes, and whether that grows faster than the file.

    python -m benchmarks.validate [SHAPE…]

Times are CPU seconds, the best of three. A ratio near 4 between n and 4n is linear; 16 is quadratic.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import yaml

from kubestrata.base.errors import SpecError
from kubestrata.base.layout import EXAMPLES
from kubestrata.spec.load import load
from kubestrata.spec.project import Project

Document = dict[str, Any]
RUNS = 3
FILE = "clusters/bench.yaml"
FIRST_IP = IPv4Address("10.0.0.10")


def _apps(**apps: Any) -> Document:
    return {"cluster": {"kubeconfig": "${secret.kubeconfig}"}, "apps": apps}


def _cluster(**keys: Any) -> Document:
    nodes = {"cp": {"ip": "10.0.0.2", "roles": ["control-plane", "etcd"]}, **keys.pop("nodes", {})}
    return {"cluster": {"kubernetes_version": "1.35.4", "kubespray": {"version": "2.31.0"}, "nodes": nodes, **keys}}


def _release(namespace: str, **keys: Any) -> Document:
    return {"chart": "./charts/hello", "namespace": namespace, **keys}


def _config_map(number: int) -> Document:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"c{number}"}, "data": {"n": str(number)}}


def teams(n: int, role: str = "deployer", releases: int = 1) -> Document:
    """A namespace, an account, a role and a binding each."""
    names = [f"team-{number}" for number in range(n)]
    return _apps(
        namespaces={
            name: {
                "labels": {"team": name},
                "service_accounts": {"ci": {}},
                "roles": {
                    "deployer": [{"api_groups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list"]}]
                },
            }
            for name in names
        },
        access={name: {"service_accounts": [f"{name}/ci"], "role": role, "namespaces": [name]} for name in names},
        releases={f"hello-{name}": _release(name) for name in names[:releases]},
    )


def manifests(n: int) -> Document:
    """Two groups of objects, one after the other."""
    first, second = ([_config_map(number) for number in range(start, n, 2)] for start in (0, 1))
    return _apps(
        manifests={
            "first": {"namespace": "default", "objects": first},
            "second": {"namespace": "default", "objects": second, "after": ["first"]},
        }
    )


def machines(n: int) -> Document:
    return _cluster(nodes={f"w{k}": {"ip": str(FIRST_IP + k), "roles": ["worker"]} for k in range(n)})


def vms(n: int) -> Document:
    pool = {"count": n, "first_ip": str(FIRST_IP), "first_vm_id": 100, "roles": ["worker"], "vm": {"memory": "8Gi"}}
    proxmox = {"endpoint": "https://pve.test", "hosts": ["a", "b"], "template": "t", "network": {"cidr": "10.0.0.0/16"}}
    pool["retired"] = [f"w-{number}" for number in range(1, n, 10)]
    return _cluster(node_pools={"w": pool}, proxmox=proxmox, ssh={"public_keys": ["ssh-ed25519 AAAA"]})


def _misspelt_adoptions(n: int) -> Document:
    document = teams(n)
    document["apps"]["adopt"] = [f"namespace/taem-{number}" for number in range(n)]
    return document


# Each shape with its n. At 4n there are 500 nodes or 5,000 objects.
SHAPES: dict[str, tuple[Callable[[int], Document], int]] = {
    "teams": (teams, 312),
    "teams-with-releases": (lambda n: teams(n, releases=n), 250),
    "manifests": (manifests, 1250),
    "machines": (machines, 125),
    "vms": (vms, 125),
    "wrong-roles": (lambda n: teams(n, role="deploy"), 312),
    "wrong-adoptions": (_misspelt_adoptions, 312),
    "no-addresses": (lambda n: _cluster(nodes={f"w{k}": {"roles": ["worker"]} for k in range(n)}), 125),
}


def _write(root: Path, document: Document) -> None:
    (root / FILE).write_text(yaml.safe_dump(document))


def _load(root: Path, document: Document, *, valid: bool) -> float:
    _write(root, document)
    times = []
    for _ in range(RUNS):
        with (root / FILE).open("a") as file:
            file.write(f"# {time.time_ns()}: an unchanged file would not be parsed again\n")
        start = time.process_time()
        with suppress(*() if valid else (SpecError,)):
            load(Project(root), "bench")
        times.append(time.process_time() - start)
    return min(times)


def _command(root: Path, document: Document) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    _write(root, document)
    times = []
    for _ in range(RUNS):
        start = spent()
        subprocess.run([sys.executable, "-m", "kubestrata", "validate"], cwd=root, check=True, capture_output=True)
        times.append(spent() - start)
    return min(times)


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "clusters").mkdir()
        shutil.copytree(EXAMPLES / "charts", root / "charts")
        for count in () if names else (1, 250):
            whole, loading = _command(root, teams(count)), _load(root, teams(count), valid=True)
            print(f"{count} teams: the command {whole:.3f} s, loading alone {loading:.3f} s")
        print(f"{'shape':20} {'n':>5} {'at n':>7} {'at 4n':>7} {'ratio':>6}")
        for name in names or SHAPES:
            make, n = SHAPES[name]
            small, large = (_load(root, make(size), valid=not name.startswith(("wrong", "no-"))) for size in (n, 4 * n))
            print(f"{name:20} {n:5} {small:7.3f} {large:7.3f} {large / small:6.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
