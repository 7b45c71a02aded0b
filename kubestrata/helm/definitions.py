"""The CRDs that Helm would install with a chart, and never upgrades."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from kubestrata.base.data import Object, dig
from kubestrata.helm.charts import unpacked
from kubestrata.helm.manifests import objects_in
from kubestrata.spec.declare.model import CRD
from kubestrata.spec.declare.values import merge


def chart_definitions(chart: Path, values: Object) -> Iterator[Object]:
    """Yields the CRDs of a chart and its subcharts. Disabled subcharts are skipped: another release may own theirs."""
    with unpacked(chart) as folder:
        values = merge(_mapping(folder, "values.yaml"), values)
        for file in sorted((folder / "crds").rglob("*")):
            if file.suffix in (".yaml", ".yml", ".json"):
                yield from (body for body in objects_in(file.read_bytes(), "", None) if body["kind"] == CRD)
        listed = _mapping(folder, "Chart.yaml").get("dependencies") or ()
        for path in (path for path in sorted(folder.glob("charts/[!._]*")) if path.is_dir() or path.suffix == ".tgz"):
            with unpacked(path) as subchart:
                name = _mapping(subchart, "Chart.yaml").get("name")
                for use in [each for each in listed if each["name"] == name] or [{"name": name}]:
                    title = use.get("alias") or use["name"]
                    own = merge(_mapping(subchart, "values.yaml"), values.get(title) or {})
                    if _is_enabled(use, values | {title: own}):
                        yield from chart_definitions(subchart, own)


def _mapping(folder: Path, file: str) -> Object:
    """Reads a YAML mapping with PyYAML, since our own reader refuses the duplicate keys that Helm accepts."""
    found = yaml.safe_load((folder / file).read_bytes()) if (folder / file).is_file() else None
    return found if isinstance(found, dict) else {}


def _is_enabled(dependency: Object, values: Object) -> bool:
    """Whether a subchart is on. As in Helm, the first condition that is set decides, and otherwise its tags do."""
    for condition in (dependency.get("condition") or "").split(","):
        if isinstance(value := dig(values, *condition.strip().split(".")), bool):
            return value
    tags = [(values.get("tags") or {}).get(tag) for tag in dependency.get("tags") or ()]
    return True in tags or False not in tags
