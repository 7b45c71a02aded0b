"""For `apps.adopted`: compares what exists with the file, and refuses unless taking it over changes nothing."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.data import Object, abridged
from kubestrata.base.errors import ApiError, Refused
from kubestrata.base.masking import Masker
from kubestrata.base.secrets import Secrets
from kubestrata.drift import masking
from kubestrata.drift.applied import Applied
from kubestrata.drift.objects import Judge
from kubestrata.drift.releases import Installed
from kubestrata.helm.charts import chart_path
from kubestrata.helm.installed import chart_differences, release_values, value_differences
from kubestrata.kube.fields import FieldDifference, as_stored, compare, differences
from kubestrata.kube.reading import together
from kubestrata.spec.declare.model import HelmRelease, Item
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project
from kubestrata.spec.strings import fill_secrets, secret_keys

_SHOWN = 8
_WIDTH = 60


def settle_adoptions(spec: Spec, secrets: Secrets, survey: AppsSurvey) -> None:
    """Adds the survey's candidates to what it adopts, or raises `Refused`. It only reads."""
    comparison = _Comparison(spec, secrets, survey)
    objections = [
        f"{address} is not in the cluster, and the first `up` with apps.adopted only takes over. Check that this is "
        "the right cluster. Leave new things out until after that `up`, or remove apps.adopted."
        for address in survey.absent
    ]
    for address, found in zip(survey.candidates, together(comparison.of, survey.candidates), strict=True):
        if not found:
            survey.adopted.append(address)
            survey.ownership.matching.add(address)
        elif not address.startswith("patch/") or not survey.saved:  # later on, a new patch is meant to change things
            objections.append(
                "\n  ".join([f"{address} differs from the file:", *abridged(found, _SHOWN)])
                + f"\n  Write the live values into the file, or overwrite them with `apps.adopt: [{address}]`."
            )
    if objections:
        raise Refused(*objections)


@dataclass
class _Comparison:
    spec: Spec
    secrets: Secrets
    survey: AppsSurvey

    def of(self, address: str) -> list[str]:
        declared = self.survey.declared
        item = declared.objects.get(address)
        return list(self._object(item) if item else self._release(declared.releases[address]))

    def _object(self, item: Item) -> Iterator[str]:
        """Yields differences by a dry run, since a list or map applied as a whole may lose what the file omits."""
        live = self.survey.live
        served, found = live.served(item.body), live.find(item.body)
        if not served or not found:
            yield "it is not in the cluster"
            return
        if item.address in self.survey.autoscaled and "replicas" in item.body.get("spec", {}):
            item.body["spec"]["replicas"] = found["spec"]["replicas"]  # the first write ignores no changes
        body, keys = as_stored(fill_secrets(item.body, self.secrets.require)), secret_keys(item.body)
        try:
            after = live.kube.apply(served.path(item.namespace, item.name), body, dryRun="All")
            changes = [each for each in compare(after, found) if not _is_meaningless(each, found)]
        except ApiError as error:
            if not (changes := differences(body, found)):
                yield f"the API server rejects it: {f'status {error.status}' if keys else error}"
        values = [self.secrets.require(key) for key in keys]
        yield from (_in_words(each, found, values) for each in changes)

    def _release(self, release: HelmRelease) -> Iterator[str]:
        last = self.survey.revisions[release.address]
        if last.status != "deployed":
            yield f"it is {last.status}"
            return
        chart = self.spec.root / chart_path(Project(self.spec.root), release, self.secrets)
        yield from chart_differences(chart, last, defaults_too=release.is_local)
        yield from value_differences(release_values(release, self.secrets.require, last), last)
        yield from self._contents(release)

    def _contents(self, release: HelmRelease) -> Iterator[str]:
        """Yields others' changes to the release's objects, which `up` would revert. It would keep additions."""
        live, keys = self.survey.live, secret_keys(release.values)
        values = [self.secrets.require(key) for key in keys]
        applied = Applied(with_secrets=[release.address] if keys else [], secret_values=values)
        judge = Judge(live, applied, self.spec.drift.ignore)
        for expected in Installed.read(live, release.address).objects:
            for each in judge.verdict(expected, live.find(expected.body)).findings:
                if each.field is None:
                    yield f"{each.address} is gone"
                elif each.declared is not None:
                    yield f"{each.address} {each.field}: {_shown(each.declared)} in the chart, {_shown(each.live)} live"


def _is_meaningless(each: FieldDifference, found: Object) -> bool:
    """Tofu gives a user or a group the namespace `default`, which Kubernetes never reads."""
    if found["kind"].endswith("RoleBinding") and each.path[::2] == ("subjects", "namespace"):
        return bool(found["subjects"][each.path[1]]["kind"] != "ServiceAccount")
    return False


def _in_words(each: FieldDifference, found: Object, secrets: list[str]) -> str:
    wanted, live = masking.shown(each, found["kind"], Masker(secrets))
    return f"{each.field}: {_shown(wanted)} in the file, {_shown(live)} live"


def _shown(value: Any) -> str:
    text = "nothing" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}…"
