"""Observes the apps layer, and undoes the drift that the engine does not see."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kubestrata.apps.ownership import release_of
from kubestrata.apps.permissions import answers
from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError, Unreachable
from kubestrata.base.finding import PRESENT, Finding
from kubestrata.drift import bindings
from kubestrata.drift.applied import CLUSTER_WIDE, Applied
from kubestrata.drift.objects import Expected, Judge, Verdict
from kubestrata.drift.releases import Installed
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.reading import Reader, together
from kubestrata.spec.apps import Access
from kubestrata.spec.declare.model import CRD, SYSTEM_NAMESPACES, address_of
from kubestrata.spec.drift import Ignore, covers, not_ignored, rules_for
from kubestrata.spec.load import Spec

_ROUNDS = 4
_FIRST = ("customresourcedefinition/", "namespace/", "serviceaccount/", "secret/", "configmap/")


@dataclass
class Observation:
    verdicts: list[Verdict] = field(default_factory=list)
    others: list[Finding] = field(default_factory=list)
    """The findings about releases as a whole and about access entries."""
    errors: list[str] = field(default_factory=list)
    cluster_wide: list[str] = field(default_factory=list)
    """The fingerprints of the cluster role bindings that others made."""
    revisions: dict[str, int | None] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        found = [*(each for verdict in self.verdicts for each in verdict.findings), *self.others]
        return sorted(found, key=lambda each: (each.address, each.field or ""))


@dataclass
class Observer:
    live: LiveObjects
    applied: Applied
    owner: str
    rules: Sequence[Ignore]
    prune: Collection[str]
    """The namespaces whose stray bindings `up` deletes."""
    known: Collection[str]
    """Further addresses that are no strays: what the file declares, and what the user's Python made."""

    @classmethod
    def of(cls, spec: Spec, live: LiveObjects, applied: Applied, owner: str, known: Collection[str]) -> "Observer":
        prune = {name for name, namespace in spec.apps.namespaces.items() if namespace.prune}
        rules = [*spec.drift.ignore, *(Ignore(address=each) for each in spec.apps.forget)]
        return cls(live, applied, owner, rules, prune, known)

    def look(self, only: Collection[str] | None = None, reader: Reader | None = None) -> Observation:
        """Compares the resources named in `only`, or all of them. Stray bindings are looked for either way."""
        applied, reader = self.applied, reader or Reader(self.live)
        seen = Observation(errors=reader.errors)
        releases = applied.releases.keys() | {address for address in self.known if address.startswith("release/")}
        installed = {each.address: each for each in together(lambda one: self._installed(one, seen), releases) if each}
        seen.revisions = {address: each.revision for address, each in installed.items()}
        candidates = list(self._bindings(reader))
        expected = [Expected(address, applied.body(address)) for address in applied.objects]
        for address in applied.releases.keys() & installed.keys():
            expected += installed[address].objects
            seen.others += installed[address].findings(applied.releases[address], self.owner)
        expected = [each for each in expected if only is None or each.owner in only]
        reader.fetch(each.body for each in expected)
        # An `up` that failed later on may have given a release other secrets, and recorded nothing.
        recorded = {
            address: made
            for address, made in applied.secret_products.items()
            if applied.releases.get(address) in (None, seen.revisions.get(address))
        }
        judge = Judge(self.live, replace(applied, secret_products=recorded), self.rules)
        for each in expected:
            with _noted(seen, f"{each.address} cannot be compared"):
                seen.verdicts += [judge.verdict(each, reader.get(each.body))] if reader.has(each.body) else []
        if releases == installed.keys():  # or a release's own bindings would look like strays
            seen.verdicts += self._strays(candidates, installed, seen)
        if only is None:
            seen.others += self._access(seen)
            seen.others += self._definitions(seen)
        seen.others = not_ignored(seen.others, self.rules)
        return seen

    def _installed(self, address: str, seen: Observation) -> Installed | None:
        with _noted(seen, f"{address} cannot be read"):
            return Installed.read(self.live, address)
        return None

    @property
    def _namespaces(self) -> set[str]:
        bodies = (body for address, body in self.applied.objects.items() if address.startswith("namespace/"))
        return {body["metadata"]["name"] for body in bodies} - SYSTEM_NAMESPACES

    def _is_ignored(self, *addresses: str | None) -> bool:
        return covers(rules_for(self.rules, *addresses), None)

    def _bindings(self, reader: Reader) -> Iterator[Object]:
        namespaces = self._namespaces
        yield from reader.everything(bindings.VERSION, "RoleBinding", namespaces)
        if not self._is_ignored("clusterrolebinding/*"):
            found = reader.everything(bindings.VERSION, "ClusterRoleBinding", [None])
            yield from (each for each in found if bindings.concerns_us(each, namespaces))

    def _strays(self, found: list[Object], installed: dict[str, Installed], seen: Observation) -> Iterator[Verdict]:
        made = {*self.applied.objects, *self.known}.union(*(each.made for each in installed.values()))
        unsettled = {address for address, each in installed.items() if not each.objects}
        for each in found:
            address, metadata = address_of(each), each["metadata"]
            if address in made or release_of(each) in unsettled or bindings.is_a_controllers(each):
                continue
            if "namespace" not in metadata:
                seen.cluster_wide.append(mark := bindings.fingerprint(each))
                if mark in self.applied.inherited.get(CLUSTER_WIDE, [mark]):
                    continue
            if not self._is_ignored(address, release_of(each)) and (served := self.live.served(each)):
                yield bindings.stray(each, served.path(metadata.get("namespace"), metadata["name"]), self.prune)

    def _definitions(self, seen: Observation) -> Iterator[Finding]:
        """Helm keeps no track of the CRDs that it installed from a chart's `crds/`."""
        wanted = {name: each for each in self.applied.releases for name in self.applied.definitions.get(each, ())}
        with _noted(seen, "the CRDs cannot be listed"):
            for name in sorted(wanted.keys() - self.live.definitions() if wanted else ()):
                address = f"{CRD.lower()}/{name}"
                yield Finding(
                    "apps", CRD, None, name, None, PRESENT, None, address, repairable=True, release=wanted[name]
                )

    def _access(self, seen: Observation) -> Iterator[Finding]:
        entries = {name: Access.model_validate(entry) for name, entry in self.applied.access.items()}
        wrong = []
        with _noted(seen, "`can` and `cannot` cannot be asked"):
            wrong = [each for each in answers(self.live, entries) if each.allowed != each.expected]
        words = {True: "allowed", False: "denied"}
        for each in wrong:
            yield Finding(
                "apps",
                "Access",
                None,
                each.entry,
                f"{'can' if each.expected else 'cannot'}[{each.question}{each.where}]",
                f"{words[each.expected]} for {each.who}",
                f"{words[each.allowed]}{f' ({each.reason})' if each.reason else ''}",
                f"access/{each.entry}",
                advice="It follows from a role or a binding, so put that right.",
            )


@contextlib.contextmanager
def _noted(seen: Observation, what: str) -> Iterator[None]:
    """Records a failed read in `seen.errors` so that other reads go on. An unreachable server still raises."""
    try:
        yield
    except Unreachable:
        raise
    except KubestrataError as error:
        seen.errors.append(f"{what}: {error}")


def repair(observer: Observer, announced: Collection[str], only: Collection[str]) -> Observation:
    """Repairs only the `announced` addresses, and returns the first observation that has none left to repair."""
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
    """Sends the repair, and returns the reason to report if the object turns out to be still wrong."""
    mend, expected = verdict.mend, verdict.expected
    assert mend
    query = {} if mend.method == "DELETE" else {"fieldManager": mend.manager, "fieldValidation": "Ignore"}
    try:
        observer.live.kube.request(mend.method, mend.path, mend.body, **query)
    except ApiError as error:
        if expected.body["kind"] == "Secret" or observer.applied.is_blind_for(expected.owner):
            return f"the API server answers {error.status}."
        return f"{observer.applied.masker.message(str(error))}."
    return "something keeps changing it."
