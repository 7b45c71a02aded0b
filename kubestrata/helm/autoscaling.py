"""Leaves the replicas of a workload to the autoscaler that scales it.

Run as a module it is a Helm post-renderer, since an upgrade would otherwise put the chart's count back.
"""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from kubestrata.base.data import Object
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import address_of, make

AUTOSCALERS = "/apis/autoscaling/v2/horizontalpodautoscalers"


def scaled(autoscalers: Iterable[Object]) -> dict[str, Object]:
    """The workloads that these autoscalers scale, by address."""
    targets = (
        make(target.get("apiVersion", "apps/v1"), target["kind"], target["name"], each["metadata"]["namespace"])
        for each in autoscalers
        if {"kind", "name"} <= set(target := (each.get("spec") or {}).get("scaleTargetRef") or {})
    )
    return {address_of(target): target for target in targets}


def write_post_renderer(script: Path, live: LiveObjects, namespace: str) -> None:
    counts = {
        address: found["spec"]["replicas"]
        for address, target in scaled(live.kube.items(AUTOSCALERS)).items()
        if target["metadata"]["namespace"] == namespace and (found := live.find(target))
        if "replicas" in found.get("spec", {})
    }
    command = [sys.executable, "-m", __name__, namespace, json.dumps(counts)] if counts else ["cat"]
    script.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    script.chmod(0o700)


def keep_replicas(manifest: str, namespace: str, counts: Mapping[str, int]) -> str:
    """Sets the given replica counts, and leaves the rest of the manifest exactly as the chart wrote it."""

    def keep(document: str) -> str:
        root = yaml.compose(document, Loader=yaml.SafeLoader)
        body = yaml.load(document, Loader=yaml.BaseLoader)
        try:
            count = counts[address_of(body | {"metadata": {"namespace": namespace} | body["metadata"]})]
            node = _child(_child(root, "spec"), "replicas")
        except (KeyError, TypeError):
            return document
        return f"{document[: node.start_mark.index]}{count}{document[node.end_mark.index :]}"

    parts = re.split(r"^(---.*\n)", manifest, flags=re.MULTILINE)
    return "".join(keep(part) if "replicas" in part and not part.startswith("---") else part for part in parts)


def _child(mapping: Any, key: str) -> yaml.Node:
    children: dict[str, yaml.Node] = {name.value: value for name, value in mapping.value}
    return children[key]


if __name__ == "__main__":
    rendered = keep_replicas(sys.stdin.buffer.read().decode(), sys.argv[1], json.loads(sys.argv[2]))
    sys.stdout.buffer.write(rendered.encode())
