"""A declared release beside Helm's record and the state: whether Helm has to run, and what the state is to hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from kubestrata.apps.saved import PROVIDERS_RELEASE, SavedRelease
from kubestrata.base.changes import FieldChange
from kubestrata.base.data import Object, dig, leaves, map_leaves, without_nulls
from kubestrata.base.errors import KeyPath, dotted
from kubestrata.base.finding import MASK
from kubestrata.base.masking import Masker, hidden
from kubestrata.changes.entry import Ground
from kubestrata.helm import revisions
from kubestrata.helm.charts import chart_digest, chart_path, chart_title, has_pod_hooks
from kubestrata.helm.client import Order
from kubestrata.helm.definitions import chart_definitions
from kubestrata.helm.installed import ABSENT, installed_title, release_values, unequal
from kubestrata.helm.revisions import Revision
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.spec.project import Project
from kubestrata.spec.strings import secret_references


@dataclass(frozen=True)
class Wanted:
    release: HelmRelease
    order: Order
    chart: Path
    owner: str
    sandbox: bool
    last: Revision | None = field(default=None, repr=False)
    saved: SavedRelease | None = None
    is_taken_as_it_is: bool = False

    @classmethod
    def of(cls, ground: Ground, release: HelmRelease) -> Self:
        survey, root, address = ground.survey, ground.spec.root, release.address
        last, chart = survey.revisions.get(address), chart_path(Project(root), release, ground.secrets)
        order = Order(
            release, chart, release_values(release, ground.secrets.require, last), bool(last and last.ever_deployed)
        )
        saved, matches = survey.saved_releases.get(address), address in survey.ownership.matching
        return cls(release, order, root / chart, ground.inputs.owner, ground.inputs.sandbox, last, saved, matches)

    @cached_property
    def digest(self) -> str:
        return chart_digest(self.chart)

    @cached_property
    def description(self) -> str:
        return revisions.description(self.owner, self.digest, self.last)

    @cached_property
    def definitions(self) -> list[Object]:
        return list(chart_definitions(self.chart, self.release.values))

    @property
    def wait(self) -> bool:
        return self.release.settings.wait and not self.sandbox

    @cached_property
    def hooks(self) -> bool:
        """The sandbox cannot run a hook's pod."""
        return self.release.settings.hooks and not (self.sandbox and has_pod_hooks(self.chart))

    @cached_property
    def is_due(self) -> bool:
        last, saved = self.last, self.saved
        if not last or last.status != "deployed":
            return True
        if self.is_taken_as_it_is:
            return False
        if not saved:  # a killed run may have finished it
            return self.description != last.description or any(unequal(self.order.values, _config(last), ()))
        numbers = saved.settings.get("whole_numbers", self.release.whole_numbers)
        holds = saved.holds(self.owner, self.description, self.order.chart, self.digest, self.order.values, last)
        if saved.resource.type == PROVIDERS_RELEASE and any(self._new_settings()):
            return True
        return not holds or tuple(numbers) != self.release.whole_numbers

    @property
    def is_edited(self) -> bool:
        """Whether the file gives it another chart, other settings or other values than the last `up` did."""
        last, saved = self.last, self.saved
        if not saved or saved.digest != self.digest or any(self._new_settings()):
            return True
        if saved.is_the_providers:  # its values are not in plain state
            return bool(last and last.description.startswith(revisions.SIGNED))
        return any(unequal(without_nulls(self.release.values), saved.settings["values"], ()))

    @property
    def settings(self) -> Object:
        """What is needed again once the release has left the file."""
        settings = self.release.settings
        return {"timeout": settings.timeout, "wait": self.wait, "install_only": settings.install_only}

    def as_saved(self) -> Object:
        """The input of the release's Stash. Its secrets stay references, and `run` rises with each update."""
        return self.settings | {
            "chart": chart_title(self.chart),
            "description": self.description,
            "values": without_nulls(self.release.values),
            "whole_numbers": list(self.release.whole_numbers),
            "run": (self.saved.settings.get("run", 0) if self.saved else 0) + 1,
        }

    def _new_settings(self) -> Iterator[FieldChange]:
        old = self.saved.settings if self.saved else {}
        return (
            FieldChange(key, _whole(old[key]), new)
            for key, new in self.settings.items()
            if old.get(key) not in (None, new)
        )

    def masker(self, known: Masker) -> Masker:
        """Adds the secrets in Helm's record, which a failed `up` may have put there and recorded nowhere else."""
        config = _config(self.last) if self.last else {}
        recorded = (dig(config, *path) for path, _ in secret_references(self.release.values))
        return known.plus(each for each in recorded if isinstance(each, str) and known.text(each) == each)

    @property
    def _is_anothers_revision(self) -> bool:
        """Whether someone else made the last revision. Nothing tells which of its values are secret."""
        if not self.last or self.last.description.startswith(revisions.SIGNED):
            return False
        was_adopted = self.saved and str(self.saved.settings.get("description")).endswith(self.last.short_uid)
        return not (was_adopted or (self.last.status != "deployed" and self.last.is_of(self.owner)))

    def diff(self, masker: Masker) -> Iterator[FieldChange]:
        last, title = self.last, chart_title(self.chart)
        yield from self._new_settings()
        if not self.is_due:
            return
        if not last or installed_title(last) != title:
            yield FieldChange("chart", last and installed_title(last), title)
        # A local chart may be edited under the same version, also between a plan and its `up`.
        if self.release.is_local and (digest := self.saved.digest if self.saved else None) != self.digest:
            yield FieldChange("chart.digest", digest, self.digest)
        if last:
            yield FieldChange("revision", last.number, last.number + 1)
            yield from [FieldChange("status", last.status, "deployed")] if last.status != "deployed" else ()
        secret = {("values", *path) for path, _ in secret_references(self.release.values)}

        def veiled(value: object, path: KeyPath) -> object:
            return map_leaves(value, lambda at, leaf: MASK if at in secret and isinstance(leaf, bool) else leaf, path)

        for path, wanted, live in unequal(self.order.values, _config(last) if last else {}, ("values",)):
            if live is ABSENT and isinstance(wanted, dict) and wanted:
                found = leaves(veiled(wanted, path), path)
                yield from (FieldChange(dotted(place), None, masker.value(leaf)) for place, leaf in found)
                continue
            new, old = masker.pair(*(None if each is ABSENT else veiled(each, path) for each in (wanted, live)))
            yield FieldChange(dotted(path), hidden(old) if self._is_anothers_revision else old, new)


def _config(last: Revision) -> Object:
    return dict(last.content.get("config") or {})


def _whole(value: object) -> object:
    """The engine makes every number a float."""
    return int(value) if isinstance(value, float) else value
