"""The changes of the apps while there is no cluster to hold them against."""

from collections.abc import Iterator

from kubestrata.apps.inputs import Inputs
from kubestrata.base.changes import Change
from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.base.masking import Masker
from kubestrata.base.secrets import Secrets
from kubestrata.changes.entry import Entry, Veil
from kubestrata.changes.rendering import Renderer
from kubestrata.changes.wanted import Wanted
from kubestrata.helm.charts import chart_path, looks_at_the_cluster
from kubestrata.helm.client import Helm, HelmError, Order
from kubestrata.helm.installed import release_values
from kubestrata.spec.declare.model import HelmRelease, address_of
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project

UNTRIED = "The apps are listed from the file. What the cluster says to them is unknown until it is up."


def from_the_file(spec: Spec, secrets: Secrets, owner: str) -> list[Change]:
    # A secret need not be set yet. Something of a usual shape stands in for it.
    values = {key: secrets.get(key) or f"Unset1{key}" for key in spec.secret_keys("apps")}
    masker, inputs = Masker(values.values()), Inputs(owner, spec.cluster.sandbox, values.__getitem__)
    renderer = Renderer(Helm(spec.root, None), None, values.__getitem__, masker, spec.cluster.kubernetes_version)
    entries = [
        Entry(address, "create", Veil(masker).content(inputs.of(item)[0]))
        for address, item in spec.declared.objects.items()
    ]
    for release in spec.declared.releases.values():
        entries += _release(spec, secrets, renderer, release, owner)
    return [each.shown(spec.stack("apps")) for each in entries]


def _release(spec: Spec, secrets: Secrets, renderer: Renderer, release: HelmRelease, owner: str) -> Iterator[Entry]:
    yield (entry := Entry(release.address, "create"))
    try:
        chart = chart_path(Project(spec.root), release, secrets)
    except KubestrataError as error:
        entry.unknown = str(error).removeprefix(f"{release.address}: ").rstrip(".")
        return
    order = Order(release, chart, release_values(release, renderer.secret, None), is_upgrade=False)
    wanted = Wanted(release, order, spec.root / chart, owner, spec.cluster.sandbox)
    entry.diff += wanted.diff(renderer.masker)
    entry.unknown = "its chart looks at the cluster" if looks_at_the_cluster(wanted.chart) else ""
    try:
        rendering = renderer.render(order)
    except HelmError as error:
        cause = f"the chart does not render: {renderer.masker.message(str(error))}"
        is_unset = not all(map(secrets.get, spec.secret_keys("apps")))
        if not entry.unknown and not is_unset:
            raise SpecError([spec.fault(release.key, f"{release.address}: {cause}.")]) from None
        entry.unknown = f"{entry.unknown or 'a secret is not set'}, and for now {cause}"
        return
    for body in (*wanted.definitions, *rendering.objects):
        yield Entry(address_of(body), "create", rendering.veil.content(body), release.address)
