"""The versions that are newer than those in a cluster's file, and how far one `up` may go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from kubestrata.base.errors import KubestrataError
from kubestrata.engine.session import Session
from kubestrata.helm.charts import newest_versions
from kubestrata.kube.reading import together
from kubestrata.kubespray import review
from kubestrata.kubespray.checkout import published_releases
from kubestrata.spec.declare.model import HelmRelease
from kubestrata.spec.kubespray.releases import KUBERNETES_MINORS, is_supported, minor, numbers


@dataclass(frozen=True)
class Newer:
    what: str
    now: str
    next: str | None
    """How far one `up` may go. For a chart, how far it goes without a new major version."""
    newest: str
    remark: str = ""


@dataclass
class Outdated:
    newer: list[Newer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def outdated(session: Session) -> Outdated:
    """A source that cannot be asked is an error, and the others are still asked."""
    report, releases = Outdated(), session.spec.declared.releases.values()
    questions: list[Callable[[], Iterator[Newer]]] = [partial(_cluster, session, report)]
    questions += (partial(_chart, session, each) for each in releases if not each.is_local)

    def ask(question: Callable[[], Iterator[Newer]]) -> list[Newer]:
        try:
            return list(question())
        except KubestrataError as error:
            report.errors.append(str(error))
            return []

    report.newer += (each for found in together(ask, questions) for each in found)
    report.errors.sort()  # they came in the threads' order
    return report


def _chart(session: Session, release: HelmRelease) -> Iterator[Newer]:
    now = str(release.settings.version)
    secrets = session.stack("apps").secrets() if release.settings.password else session.spec.secrets()
    compatible, newest = newest_versions(session.project.root, release, secrets, [f"^{now}", f">={now}"])
    if newest.removeprefix("v") != now.removeprefix("v"):
        remark = "a new major version: read its notes" * (newest != compatible)
        step = compatible if compatible.removeprefix("v") != now.removeprefix("v") else None
        yield Newer(release.address, now, step, newest, remark)


def _cluster(session: Session, report: Outdated) -> Iterator[Newer]:
    cluster = session.spec.cluster
    if checkout := review.checkout_of(session.spec):
        release, version = cluster.kubespray.version or checkout.release, str(cluster.kubernetes_version)
        installable = checkout.kubernetes_versions(cluster.kubespray.extra_vars)
        yield from steps(release, published_releases(cluster.kubespray.repository), version, installable)
    else:
        report.notes.append("Kubernetes was not looked at, since kubespray does not install this cluster.")


def steps(release: str, published: Sequence[str], version: str, installable: Sequence[str]) -> Iterator[Newer]:
    """Each step can be taken by itself. `installable` are the versions of Kubernetes that `release` has."""
    releases = sorted((each for each in published if numbers(each) > numbers(release)), key=numbers)
    supported = list(filter(is_supported, releases))
    near = [each for each in supported if minor(each) <= minor(release) + 1]
    fitting = [each for each in near if minor(version) in KUBERNETES_MINORS[minor(each)]]
    if releases:
        remark = f"{releases[-1]} needs a newer kubestrata" * (releases != supported)
        if near != fitting:
            remark = f"{near[-1]} needs Kubernetes 1.{KUBERNETES_MINORS[minor(near[-1])][0]} first"
        yield Newer("kubespray", release, fitting[-1] if fitting else None, releases[-1], remark)
    versions = sorted((each for each in installable if numbers(each) > numbers(version)), key=numbers)
    within = [each for each in versions if minor(each) <= minor(version) + 1]
    last = KUBERNETES_MINORS[minor(supported[-1])][-1] if supported else 0
    if last > minor([version, *versions][-1]):
        yield Newer(
            "Kubernetes", version, within[-1] if within else None, f"1.{last}", f"needs kubespray {supported[-1]}"
        )
    elif versions:
        yield Newer("Kubernetes", version, within[-1] if within else None, versions[-1])
