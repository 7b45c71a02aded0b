"""A null in a release's values removes the chart's default, but the provider drops nulls before Helm sees them.

So such a release gets a copy of its chart in which those defaults are already gone.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

import yaml

from kubestrata.base.data import Object
from kubestrata.helm.charts import chart_digest, unpacked
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.spec.project import Project
from kubestrata.spec.reader import TAG


def without_nulled_defaults(project: Project, release: HelmRelease, chart: str) -> str:
    """The path of the chart to install, relative to the project's root."""
    if not (nulls := _only_nulls(release.values)):
        return chart
    source = project.root / chart
    name = hashlib.sha256(f"{chart_digest(source)}{json.dumps(nulls, sort_keys=True)}".encode()).hexdigest()[:12]
    copy = project.make_private(".charts") / name
    if not copy.exists():
        with tempfile.TemporaryDirectory(dir=copy.parent) as scratch, unpacked(source) as original:
            folder = Path(scratch, "chart")
            shutil.copytree(original, folder, ignore=shutil.ignore_patterns(".git", ".kubestrata"))
            _remove_defaults(folder, nulls)
            folder.replace(copy)
    return f"./{copy.relative_to(project.root).as_posix()}"


def _only_nulls(values: Object) -> Object:
    inner = {key: _only_nulls(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if value is None or (isinstance(value, dict) and value)}


def _remove_defaults(folder: Path, nulls: Object) -> None:
    """Removes the nulled defaults from values.yaml. It edits YAML nodes, so that other values keep their spelling."""
    dependencies = yaml.safe_load((folder / "Chart.yaml").read_bytes()).get("dependencies") or ()
    subcharts = {each.get("alias") or each["name"] for each in dependencies}
    file = folder / "values.yaml"
    defaults = yaml.compose(file.read_bytes(), Loader=yaml.SafeLoader) if file.exists() else None
    file.write_bytes(yaml.serialize(_edited(defaults, nulls, subcharts), encoding="utf-8"))


def _edited(node: yaml.Node | None, nulls: Object, subcharts: Collection[str], *, inherited: bool = False) -> yaml.Node:
    """A default that comes from a subchart or through `<<` cannot be taken out here, so it is overridden with null."""
    pairs = {key.value: (key, value) for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}
    for name, below in sorted(nulls.items()):
        key, value = pairs.pop(name, (yaml.ScalarNode(f"{TAG}str", name, style='"'), None))
        if below:
            pairs[name] = key, _edited(value, below, (), inherited=inherited or name in subcharts)
        elif inherited or "<<" in pairs:
            pairs[name] = key, yaml.ScalarNode(f"{TAG}null", "null")
    return yaml.MappingNode(f"{TAG}map", list(pairs.values()))
