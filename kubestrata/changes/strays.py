"""What a killed run or a failed install has made, and neither the state nor the file has."""

from collections.abc import Iterator

from kubestrata.apps.ownership import was_written_by_the_provider
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.errors import ApiError
from kubestrata.changes.entry import Entry
from kubestrata.helm.revisions import latest_revision, marked_releases
from kubestrata.kube.reading import Reader
from kubestrata.spec.declare.model import address_of


def stray_releases(survey: AppsSurvey, *, was_killed: bool) -> Iterator[str]:
    """Without a kill, a deployed release that the state lacks was dropped from it on purpose."""
    try:
        marked = marked_releases(survey.live.kube, survey.ownership.owner)
    except ApiError as error:
        if error.status != 403:
            raise
        marked = set(survey.record.releases)
    for address in sorted(marked.difference(survey.saved, survey.declared.needs)):
        last = latest_revision(survey.live.kube, address)
        if last and survey.owns(address, last) and (was_killed or last.is_a_failed_install):
            yield address


def stray_objects(survey: AppsSurvey, unseen: list[str]) -> list[Entry]:
    """Searches the whole cluster. A copy of one of our objects has our annotation too, but another writer."""
    known = {*survey.saved, *survey.declared.needs}
    marked = (each for each in survey.live.census(None, unseen) if survey.ownership.made(each))
    found = [each for each in marked if address_of(each) not in known and was_written_by_the_provider(each)]
    bodies = filter(None, Reader(survey.live).require(found))
    return [Entry(address_of(each), "delete", live=each, note="An interrupted run made it.") for each in bodies]
