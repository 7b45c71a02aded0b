"""Undoes the drift that the engine does not see."""

from collections.abc import Collection

from kubestrata.base.errors import KubestrataError
from kubestrata.drift.apps import Observation, Observer
from kubestrata.drift.objects import Verdict
from kubestrata.kube.client import ApiError

_ROUNDS = 4
_FIRST = ("customresourcedefinition/", "namespace/", "serviceaccount/", "secret/", "configmap/")


def repair(observer: Observer, announced: Collection[str], only: Collection[str]) -> Observation:
    """Looks again, and writes to nothing but the `announced` addresses. Ends with a look that finds them right."""
    failures: dict[str, str] = {}
    for _ in range(_ROUNDS):
        seen = observer.look(only)
        due = [each for each in seen.verdicts if each.mend and each.expected.address in announced]
        if not due:
            return seen
        due.sort(key=lambda each: not each.expected.address.startswith(_FIRST))
        failures = {each.expected.address: _write(observer, each) for each in due}
    raise KubestrataError(
        "\n".join(
            f"{address} could not be repaired: {why} Put it right by hand, or add a drift.ignore rule."
            for address, why in failures.items()
        )
    )


def _write(observer: Observer, verdict: Verdict) -> str:
    """What to say if the object turns out to be still wrong."""
    mend, expected = verdict.mend, verdict.expected
    assert mend
    query = {} if mend.method == "DELETE" else {"fieldManager": mend.manager, "fieldValidation": "Ignore"}
    try:
        observer.live.kube.request(mend.method, mend.path, mend.body, **query)
    except ApiError as error:
        may_quote_a_secret = expected.body["kind"] == "Secret" or expected.owner in observer.applied.with_secrets
        return f"the API server answers {error.status}." if may_quote_a_secret else f"{error}."
    return "something keeps changing it."
