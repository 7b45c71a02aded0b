"""Places each object under `apps:`: as a short key if that produces the same object, otherwise in a manifest."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from pydantic import ValidationError

from kubestrata.base.data import Object, leaves
from kubestrata.importing.apps.objects import Found
from kubestrata.importing.draft import Draft
from kubestrata.importing.writing import as_yaml
from kubestrata.spec.apps import Apps, Namespace
from kubestrata.spec.declare.access import declare_access, role
from kubestrata.spec.declare.model import SYSTEM_NAMESPACES, Declared, present
from kubestrata.spec.declare.namespaces import ACCOUNT_OF_TOKEN, TOKEN_TYPE, declare_namespace
from kubestrata.spec.declare.values import merge
from kubestrata.spec.strings import secret_keys

_POD_SECURITY = "pod-security.kubernetes.io/enforce"
_RULE_KEYS = {
    "apiGroups": "api_groups",
    "resources": "resources",
    "resourceNames": "resource_names",
    "nonResourceURLs": "non_resource_urls",
    "verbs": "verbs",
}
_INLINE_VALUES = 16


def place_objects(draft: Draft, objects: dict[str, Found]) -> None:
    """Adds the objects to the draft. They are keyed by address, and already spelt as in a cluster file."""
    groups: dict[tuple[str, bool], list[Found]] = defaultdict(list)
    apps: Object = {"namespaces": {}, "cluster_roles": {}, "access": {}}
    # Tokens come last, because each becomes a key in the entry of its service account.
    for found in sorted(objects.values(), key=lambda found: found.body.get("type") == TOKEN_TYPE):
        short = _short_form(found, objects)
        if not (short and _add(apps, short, found.body)):
            groups[block_name(found.resource.address), found.wait].append(found)
    for name, entry in apps["namespaces"].items():
        apps["namespaces"][name] = {key: entry[key] for key in Namespace.model_fields if key in entry}
    draft.apps |= present(**{section: dict(sorted(entries.items())) for section, entries in apps.items()})
    for (name, wait), members in groups.items():
        title = name if wait or (name, True) not in groups else f"{name}-unawaited"
        draft.apps.setdefault("manifests", {})[title] = _group(draft, title, members) | (
            {} if wait else {"wait": False}
        )


def block_of(address: str) -> str:
    """Returns a resource's address without the instance keys, such as `[0]`, of the resource and its modules."""
    return re.sub(r'\[(\d+|"(\\.|[^"\\])*")\]', "", address)


def block_name(address: str) -> str:
    *modules, kind, name = ["", "", *block_of(address).split(".")]
    if name in ("this", "main", "default"):
        name = modules[-1] or kind.removeprefix("kubernetes_").removesuffix("_v1")
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:63] or "objects"


def _group(draft: Draft, title: str, members: list[Found]) -> Object:
    bodies = [found.body for found in members if not found.patch]
    patches = [found.body for found in members if found.patch]
    if sum(1 for _ in leaves(bodies)) <= _INLINE_VALUES:
        return present(objects=bodies, patches=patches)
    file = f"manifests/{draft.name}/{title}.yaml"
    draft.files[file] = "---\n".join(map(as_yaml, bodies))
    return present(files=[file], patches=patches)


def _add(apps: Object, short: Object, body: Object) -> bool:
    ((section, entries),) = short.items()
    ((name, entry),) = entries.items()
    before = apps[section].get(name)
    if body.get("type") == TOKEN_TYPE:
        if not entry["service_accounts"].keys() <= (before or {}).get("service_accounts", {}).keys():
            return False
    elif section == "access" and before:
        # Bindings of one name share an entry, if they differ in nothing but their namespace.
        if before | {"namespaces": None} != entry | {"namespaces": None}:
            return False
        before["namespaces"] += entry["namespaces"]
        return True
    apps[section][name] = merge(before, entry) if before else entry
    return True


def _short_form(found: Found, known: Collection[str]) -> Object | None:
    body = found.body
    if secret_keys(body) and body["kind"] != "Secret":
        return None
    try:
        for short in _candidates(body, known):
            if _declared(Apps.model_validate(short)).get(found.address) == body:
                return short
    except (ValidationError, KeyError, TypeError, AttributeError):
        pass  # the object then goes in a manifest, which takes any object
    return None


def _declared(apps: Apps) -> dict[str, Object]:
    declared = Declared()
    for name, namespace in apps.namespaces.items():
        declare_namespace(declared, name, namespace)
    for name, rules in apps.cluster_roles.items():
        declared.add(role(declared, name, None, rules, ()))
    for name, access in apps.access.items():
        declare_access(declared, name, access)
    return {} if declared.faults else {address: item.body for address, item in declared.objects.items()}


def _candidates(body: Object, known: Collection[str]) -> Iterator[Object]:
    kind, metadata = body["kind"], body["metadata"]
    name, namespace = metadata["name"], metadata.get("namespace")
    labels, annotations = dict(metadata.get("labels") or {}), metadata.get("annotations")
    if kind == "Namespace":
        level = labels.pop(_POD_SECURITY, None)
        yield {"namespaces": {name: present(labels=labels, annotations=annotations, pod_security=level)}}
    elif kind == "ClusterRole":
        yield {"cluster_roles": {name: _rules(body)}}
    elif kind in ("RoleBinding", "ClusterRoleBinding"):
        entry = _access(body, namespace)
        # In a namespace that the file declares, an access entry may name only declared roles and service accounts.
        named = [
            f"serviceaccount/{each}" for each in entry.get("service_accounts", ()) if not each.endswith("/default")
        ]
        named += [f"role/{namespace}/{entry['role']}"] if "role" in entry else []
        if all(each in known or f"namespace/{each.split('/')[1]}" not in known for each in named):
            yield {"access": {name: entry}}
    elif namespace in SYSTEM_NAMESPACES or f"namespace/{namespace}" in known:
        yield from ({"namespaces": {namespace: keys}} for keys in _within_namespace(body))


def _within_namespace(body: Object) -> Iterator[Object]:
    kind, metadata = body["kind"], body["metadata"]
    name = metadata["name"]
    if kind == "ServiceAccount":
        pulls = [each["name"] for each in body.get("imagePullSecrets", ())]
        marks = {key: metadata.get(key) for key in ("labels", "annotations")}
        yield {"service_accounts": {name: present(**marks, image_pull_secrets=pulls)}}
    elif kind == "Role":
        yield {"roles": {name: _rules(body)}}
    elif kind == "Secret" and body.get("type") == TOKEN_TYPE:
        yield {"service_accounts": {metadata["annotations"][ACCOUNT_OF_TOKEN]: {"token": True}}}
    elif kind == "Secret":
        yield {"secrets": {name: body["stringData"]}}
    elif kind == "ResourceQuota":
        yield {"quota": body["spec"]["hard"]}


def _rules(body: Object) -> list[Object]:
    return [
        {ours: rule[key] for key, ours in _RULE_KEYS.items() if key in rule and (key, rule[key]) != ("apiGroups", [""])}
        for rule in body.get("rules", ())
    ]


def _access(body: Object, namespace: str | None) -> Object:
    def named(kind: str) -> list[Object]:
        return [subject for subject in body["subjects"] if subject["kind"] == kind]

    reference = body["roleRef"]
    return present(
        users=[each["name"] for each in named("User")],
        groups=[each["name"] for each in named("Group")],
        service_accounts=[f"{each['namespace']}/{each['name']}" for each in named("ServiceAccount")],
        **{"role" if reference["kind"] == "Role" else "cluster_role": reference["name"]},
        namespaces=[namespace] if namespace else [],
        cluster_wide=not namespace,
    )
