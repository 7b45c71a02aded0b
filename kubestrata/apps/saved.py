"""What the resources in the apps stack's state stand for."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kubestrata.base.data import Object, without_nulls
from kubestrata.base.state import SavedResource, Snapshot
from kubestrata.helm.installed import unequal
from kubestrata.helm.revisions import Revision, signature

FORGOTTEN = "forgotten/"
"""The prefix of a Stash that takes a resource's place, so that the engine lets go of it without deleting anything."""
INTERRUPTED = "interrupted"
"""The resource that `unlock` puts into the state. While it is there, the cluster may hold more than the state knows."""
PROVIDERS_RELEASE = "kubernetes:helm.sh/v3:Release"
STAND_IN = "pulumi-python:dynamic/kubestrata:AdoptedRelease"


def saved_addresses(saved: Snapshot) -> set[str]:
    """The objects and releases in the state. The user's Python gives its resources no slash."""
    ours = (each for each in saved.resources if each.type.startswith("kubernetes:") or each.name.startswith("release/"))
    return {each.name for each in ours if "/" in each.name}


@dataclass(frozen=True)
class SavedRelease:
    """A release's Stash, or the provider's resource that 0.1.0 saved. That becomes a Stash when it next changes."""

    resource: SavedResource

    @property
    def is_the_providers(self) -> bool:
        return "input" not in self.resource.outputs

    @cached_property
    def settings(self) -> Object:
        outputs = self.resource.outputs
        if not self.is_the_providers:
            return dict(outputs["input"])
        return {key: outputs.get(key) or None for key in ("description", "timeout")} | {
            "wait": not outputs.get("skipAwait")
        }

    @property
    def digest(self) -> str | None:
        """The digest of the chart that was last applied."""
        found = re.search(r": chart (\w+)", self.settings.get("description") or "")
        return found[1] if found else None

    def require_chart(self, chart: Path, root: Path) -> None:
        """The provider loads the chart at the saved path even if nothing changes. A fresh clone lacks a copy's."""
        if not (path := root / self.resource.outputs["chart"]).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(os.path.relpath(chart, path.parent))

    def holds(self, owner: str, description: str, path: str, digest: str, values: Object, last: Revision) -> bool:
        """Whether the last revision is the one that was saved, and was made from this chart and these values."""
        config, saved = last.content.get("config") or {}, str(self.settings.get("description"))
        if self.resource.type != PROVIDERS_RELEASE or not (nulls := _only_nulls(values)):
            is_same_chart = self.resource.outputs.get("chart", path) == path
            return saved == description and is_same_chart and _same(values, config)
        # The provider got a copy of the chart without the defaults that the nulls remove, under this name.
        copy = hashlib.sha256(f"{digest}{json.dumps(nulls, sort_keys=True)}".encode()).hexdigest()[:12]
        is_saved = saved.startswith(signature(owner)) and (saved == last.description or saved.endswith(last.short_uid))
        is_that_copy = self.resource.outputs["chart"].endswith(f"/{copy}")
        return is_saved and is_that_copy and _same(without_nulls(values), without_nulls(config))


def _same(one: Object, other: Object) -> bool:
    return next(unequal(one, other, ()), None) is None


def _only_nulls(values: Object) -> Object:
    inner = {key: _only_nulls(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if value is None or (isinstance(value, dict) and value)}
