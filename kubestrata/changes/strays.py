"""What a killed run or a failed install has made, and neither the state nor the file has."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from kubestrata.apps.ownership import was_written_by_the_provider
from kubestrata.apps.saved import INTERRUPTED
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.base.state import Snapshot
from kubestrata.changes.entry import Entry
from kubestrata.helm.revisions import latest_revision, marked_releases
from kubestrata.kube.reading import Reader
from kubestrata.spec.declare.model import address_of

_MARGIN = timedelta(days=1)  # for long steps, and for clocks that differ


def killed_after(saved: Snapshot) -> datetime | None:
    """If a run was killed, a time before all that it made. What is older was dropped from the state on purpose."""
    if INTERRUPTED not in saved:
        return None
    return datetime.fromisoformat(saved.outputs(INTERRUPTED).get("written") or "2000-01-01T00:00:00Z") - _MARGIN


def _is_newer(found: Object, since: datetime | None) -> bool:
    return since is not None and datetime.fromisoformat(found["metadata"]["creationTimestamp"]) > since


def stray_releases(survey: AppsSurvey, since: datetime | None) -> Iterator[str]:
    try:
        marked = marked_releases(survey.live.kube, survey.ownership.owner)
    except ApiError as error:
        if error.status != 403:
            raise
        marked = set(survey.record.releases)
    for address in sorted(marked.difference(survey.saved, survey.declared.needs)):
        last = latest_revision(survey.live.kube, address)
        if last and survey.owns(address, last) and (_is_newer(last.secret, since) or last.is_a_failed_install):
            yield address


def stray_objects(survey: AppsSurvey, since: datetime, unseen: list[str]) -> list[Entry]:
    """Searches the whole cluster. A copy of one of our objects has our annotation too, but another writer."""
    known = {*survey.saved, *survey.declared.needs}
    marked = (
        each for each in survey.live.census(None, unseen) if survey.ownership.made(each) and _is_newer(each, since)
    )
    found = [each for each in marked if address_of(each) not in known and was_written_by_the_provider(each)]
    bodies = filter(None, Reader(survey.live).require(found))
    return [Entry(address_of(each), "delete", live=each, note="An interrupted run made it.") for each in bodies]
