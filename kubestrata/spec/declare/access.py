"""Turns roles and access entries into RBAC objects."""

from collections.abc import Collection, Sequence

from kubestrata.base.data import Object
from kubestrata.base.errors import KeyPath
from kubestrata.spec.apps import Access, Rule
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.model import RBAC, Declared, Item, make, present


def role(declared: Declared, name: str, namespace: str | None, rules: Sequence[Rule], key: KeyPath) -> Item:
    for index, rule in enumerate(rules):
        if bool(rule.resources) == bool(rule.non_resource_urls):
            declared.fault((*key, index), "needs either resources or non_resource_urls.")
        elif rule.non_resource_urls and namespace:
            declared.fault((*key, index), "a namespace's role cannot grant URLs. Move the rule to cluster_roles.")
    kind = "Role" if namespace else "ClusterRole"
    return Item(make(f"{RBAC}/v1", kind, name, namespace, rules=[_rule(rule) for rule in rules]), key)


def _rule(rule: Rule) -> Object:
    return present(
        apiGroups=rule.resources and rule.api_groups,
        resources=rule.resources,
        resourceNames=rule.resource_names,
        nonResourceURLs=rule.non_resource_urls,
        verbs=rule.verbs,
    )


def subjects(entry: Access) -> list[Object]:
    """Returns the entry's RBAC subjects, sorted so that reordering them in the file causes no update."""
    people = [("User", name) for name in entry.users] + [("Group", name) for name in entry.groups]
    accounts = (account.split("/") for account in sorted(set(entry.service_accounts)))
    return [
        *({"kind": kind, "apiGroup": RBAC, "name": name} for kind, name in sorted(set(people))),
        *({"kind": "ServiceAccount", "namespace": namespace, "name": name} for namespace, name in accounts),
    ]


def declare_access(declared: Declared, name: str, entry: Access, with_releases: Collection[str] | None = None) -> None:
    """Adds an entry's bindings. `with_releases`, the namespaces with a release, saves finding them for each entry."""
    if with_releases is None:
        with_releases = {release.namespace for release in declared.releases.values()}
    key = ("apps", "access", name)
    if problem := _problem(entry):
        declared.fault(key, problem)
        return
    reference = {"apiGroup": RBAC, "kind": "Role" if entry.role else "ClusterRole"}
    reference["name"] = entry.role or entry.cluster_role or ""
    holders = subjects(entry)
    for namespace in dict.fromkeys(entry.namespaces or [None]):
        kind = "RoleBinding" if namespace else "ClusterRoleBinding"
        declared.add(Item(make(f"{RBAC}/v1", kind, name, namespace, roleRef=reference, subjects=list(holders)), key))
        if entry.role and namespace and namespace not in with_releases:
            _must_exist(declared, "role", namespace, entry.role, (*key, "role"))
    for index, account in enumerate(entry.service_accounts):
        namespace, _, account_name = account.partition("/")
        if account_name != "default" and namespace not in with_releases:
            _must_exist(declared, "serviceaccount", namespace, account_name, (*key, "service_accounts", index))


def _problem(entry: Access) -> str:
    if not (entry.users or entry.groups or entry.service_accounts):
        return "names nobody. Add users, groups or service_accounts."
    if bool(entry.role) == bool(entry.cluster_role):
        return "needs either role or cluster_role."
    if bool(entry.namespaces) == entry.cluster_wide:
        return "needs either namespaces or cluster_wide: true."
    if entry.role and entry.cluster_wide:
        return "a role holds in its own namespace only. Use cluster_role, or list namespaces."
    return ""


def _must_exist(declared: Declared, kind: str, namespace: str, name: str, key: KeyPath) -> None:
    """Reports an undeclared role or account in a declared namespace. With no release there, nothing else creates it."""
    prefix = f"{kind}/{namespace}/"
    if prefix + name in declared.objects or f"namespace/{namespace}" not in declared.objects:
        return
    known = (address.removeprefix(prefix) for address in declared.objects if address.startswith(prefix))
    hint = nearest(name, known) or f" Declare it under namespaces.{namespace}."
    declared.fault(key, f"{prefix}{name} is not declared.{hint}")
