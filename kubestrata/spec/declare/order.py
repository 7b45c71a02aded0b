"""Works out the order in which objects and releases are applied. They are deleted in the reverse order."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from kubestrata.base.data import dig
from kubestrata.spec.apps import Apps
from kubestrata.spec.base import nearest
from kubestrata.spec.declare import storage
from kubestrata.spec.declare.kinds import GROUNDWORK, is_built_in
from kubestrata.spec.declare.manifests import defined_kind, is_definition
from kubestrata.spec.declare.model import Declared, HelmRelease, Item, address_of, group_of
from kubestrata.spec.declare.namespaces import ACCOUNT_OF_TOKEN

# An address, or a tuple that stands for a group of addresses. Groups keep the graph's size linear in the file's.
Vertex = str | tuple[Any, ...]
Graph = dict[Vertex, set[Vertex]]


def check_order(declared: Declared, apps: Apps, optional: Collection[str]) -> tuple[Graph, set[str]] | None:
    """Returns the dependency graph and the objects that may need any release. A cycle adds a fault and gives None."""
    entries: dict[str, Item | HelmRelease] = {**declared.objects, **declared.releases}
    graph: Graph = {}
    after = _written_order(declared, apps, optional, graph)
    definitions = {defined_kind(item.body): item.address for item in declared.objects.values() if is_definition(item)}
    for address, item in declared.objects.items():
        if item.kind in GROUNDWORK and is_built_in(item.body) and not item.patch and not after.get(address):
            graph.setdefault(("groundwork", item.namespace), set()).add(address)

    unexplained = set()
    for address, entry in entries.items():
        namespace = entry.namespace
        wanted: set[Vertex] = {f"namespace/{namespace}", f"patch/namespace/{namespace}", *after.get(address, ())}
        if isinstance(entry, HelmRelease):
            wanted.add(("groundwork", namespace))
        else:
            wanted.update(_references(entry))
            definition = definitions.get((group_of(entry.body), entry.kind))
            wanted.add(definition or "")
            if not after.get(address) and _may_need_a_release(entry, defined=bool(definition)):
                unexplained.add(address)
        graph[address] = {other for other in wanted if (other in entries or other in graph) and other != address}

    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = [step for step in error.args[1][:0:-1] if isinstance(step, str)]
        path = " comes after ".join([*circle, circle[0]])
        declared.fault(entries[circle[0]].key, f"{path}. Take one `after` out.")
        return None
    return graph, unexplained


def put_in_order(declared: Declared, apps: Apps, optional: Collection[str]) -> None:
    """Fills `declared.needs`. `after` may name the releases in `optional` even if this cluster lacks them."""
    if not (checked := check_order(declared, apps, optional)):
        return
    graph, unexplained = checked
    needs = {
        address: {str(other) for step in steps for other in (graph[step] if isinstance(step, tuple) else (step,))}
        for address, steps in graph.items()
        if isinstance(address, str)
    }
    # Any release may bring these objects' CRD or patch target, so they follow each release that does not wait for them.
    held: set[Vertex] = set(unexplained)
    for step in TopologicalSorter(graph).static_order() if unexplained else ():
        if not held.isdisjoint(graph[step]):
            held.add(step)
    free = declared.releases.keys() - held
    for address in unexplained:
        needs[address] |= free
    declared.needs = {address: needs[address] for address in TopologicalSorter(needs).static_order()}


def _may_need_a_release(item: Item, *, defined: bool) -> bool:
    if item.patch:
        return item.key == storage.KEY or (item.key[1] == "manifests" and item.kind != "Namespace")
    return not (defined or is_built_in(item.body))


def _written_order(declared: Declared, apps: Apps, optional: Collection[str], graph: Graph) -> dict[str, set[Vertex]]:
    """Returns the groups that each address must follow because of `after`, and adds those groups to the graph."""
    members: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    wishes: dict[tuple[Any, ...], tuple[str, ...]] = {}
    for address, release in declared.releases.items():
        members[release.key].add(address)
        wishes[release.key] = release.settings.after
    for address, item in declared.objects.items():
        if item.key[1] == "manifests":
            members[item.key[:3]].add(address)
            wishes[item.key[:3]] = apps.manifests[str(item.key[2])].after
    known = {*apps.releases, *apps.manifests}
    graph.update((key, set(addresses)) for key, addresses in members.items())
    after: dict[str, set[Vertex]] = {}
    for key, names in wishes.items():
        earlier: set[Vertex] = set()
        for index, name in enumerate(names):
            if name not in known and name not in optional:
                declared.fault((*key, "after", index), f"{name} is no release or manifest.{nearest(name, known)}")
            earlier |= members.keys() & {("apps", "releases", name), ("apps", "manifests", name)} - {key}
        # Namespaces are exempt, because a group may declare the namespace of the very release that it follows.
        after |= {address: earlier for address in members[key] if not address.startswith("namespace/")}
    return after


def _references(item: Item) -> Iterator[str]:
    """Yields the addresses that the object refers to. The caller ignores those that are not declared."""
    here, body = item.namespace, item.body
    if item.patch:
        yield address_of(body)
    if item.kind in ("RoleBinding", "ClusterRoleBinding"):
        role = dig(body, "roleRef", "name")
        yield f"role/{here}/{role}" if dig(body, "roleRef", "kind") == "Role" else f"clusterrole/{role}"
    if account := dig(body, "metadata", "annotations", ACCOUNT_OF_TOKEN):
        yield from (f"serviceaccount/{here}/{account}", f"patch/serviceaccount/{here}/{account}")
    pod = body.get("spec") if item.kind == "Pod" else dig(body, "spec", "template", "spec")
    if isinstance(pod, dict):
        yield f"serviceaccount/{here}/{pod.get('serviceAccountName')}"
        yield f"priorityclass/{pod.get('priorityClassName')}"
        yield from (f"limitrange/{here}/limits", f"resourcequota/{here}/quota")
    if item.kind == "PersistentVolumeClaim":
        yield f"storageclass/{dig(body, 'spec', 'storageClassName')}"
