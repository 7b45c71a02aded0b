"""Digests of everything that decides a plan's values, each under a name that a refusal can show.

No digest depends on the machine, the project's path, comments or line endings.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kubestrata.backend.environment import project_settings
from kubestrata.base.secrets import Secrets
from kubestrata.engine.session import Session
from kubestrata.helm.charts import chart_digest, chart_path
from kubestrata.hosts.surroundings import playbook_digest
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.lifecycle.declared import playbook_files
from kubestrata.spec import sops
from kubestrata.spec.load import LAYERS, Layer

Basis = dict[str, str]
_Parts = Iterator[tuple[str, Any]]


def sources(session: Session, layers: Collection[Layer], changed: Collection[str]) -> Basis:
    """Digests the project's files and secrets. A remote chart counts only if its release is in `changed`."""
    spec = session.spec
    parts = {"the project's name": project_settings(session.project)["name"]}
    for layer in layers:
        keys = sorted(spec.secret_keys(layer))
        needs_secrets = keys or (layer == "cluster" and spec.cluster.kubeconfig)
        secrets = session.stack(layer).secrets() if needs_secrets else spec.secrets()
        values: dict[str, list[str | None]] = {}
        for key in keys:  # a digest is slow, so all that is encrypted in one file shares one
            name = spec.provided.origin(key) if sops.KEY.fullmatch(key) else f"the secret {key}"
            values.setdefault(f"{name} of the {layer}", []).append(secrets.get(key))
        parts |= {name: _slow_digest(spec.name, json.dumps(each)) for name, each in values.items()}
        parts |= dict(_cluster(session, secrets) if layer == "cluster" else _apps(session, secrets, changed))
        for file in getattr(spec, layer).python:
            parts[f"{file} or a module beside it"] = _texts((spec.root / file).parent, "*.py")
    return {name: _digest(value) for name, value in parts.items()}


def states(session: Session, layers: Collection[Layer]) -> Basis:
    """Digests the state of each layer's stack. The cluster stack always counts, since the apps stack reads it."""
    stacks = (session.stack(layer) for layer in LAYERS if layer == "cluster" or layer in layers)
    saved = {stack.name: [each.raw for each in stack.snapshot().resources] for stack in stacks}
    return {f"the state of {name}": _digest(json.dumps(state, sort_keys=True)) for name, state in saved.items()}


def python_values(cluster: str, reported: Mapping[str, str]) -> Basis:
    """Digests the inputs of the resources that the user's Python declared, since they may come from anywhere."""
    return {"what your Python declares": _slow_digest(cluster, _digest(sorted(reported.items())))} if reported else {}


def _cluster(session: Session, secrets: Secrets) -> _Parts:
    spec, cluster = session.spec, session.spec.cluster
    for key, value in cluster.model_dump(mode="json", exclude={"nodes", "node_pools"}).items():
        yield f"cluster.{key}", value
    yield "the list of nodes", [node.name for node in spec.nodes]
    for node in spec.nodes:
        yield f"the node {node.name}", [node.model_dump(mode="json"), node.hosts]
    for file in sorted(playbook_files(cluster, spec.nodes)):
        yield f"the playbook {file}", playbook_digest(spec.root / file)
    if cluster.kubeconfig:
        yield "the kubeconfig", _slow_digest(spec.name, existing_kubeconfig(spec, secrets))
    if cluster.kubespray.path and (first := spec.root / cluster.kubespray.path / "cluster.yml").is_file():
        yield "the kubespray checkout", [playbook_digest(first), _texts(first.parent / "playbooks", "**/*.yml")]


def _apps(session: Session, secrets: Secrets, changed: Collection[str]) -> _Parts:
    spec = session.spec
    declared = spec.declare_in_order()
    for address, item in declared.objects.items():
        yield address, [asdict(item) | {"key": None}, sorted(declared.needs.get(address, ()))]
    for address, release in declared.releases.items():
        settings = release.settings.model_dump(mode="json", exclude={"values", "values_files", "set"})
        yield address, [release.chart, settings, release.values, sorted(declared.needs.get(address, ()))]
        if release.is_local or address in changed:
            yield f"the chart of {address}", chart_digest(spec.root / chart_path(session.project, release, secrets))
    for key, value in spec.apps.model_dump(mode="json", exclude={"namespaces", "releases", "manifests"}).items():
        yield f"apps.{key}", value
    yield "the namespaces with prune: true", sorted(name for name, each in spec.apps.namespaces.items() if each.prune)
    yield "drift", spec.drift.model_dump(mode="json")


def _texts(folder: Path, pattern: str) -> dict[str, str]:
    files = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8", "backslashreplace") for path in files}


def _digest(value: Any) -> str:
    """Hashes a value without sorting its keys, since their order matters to kubespray."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _slow_digest(cluster: str, secret: str) -> str:
    return Secrets(cluster, {"plan": secret}).digest("plan")
