"""Asks the API server whether the access entries hold."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError
from kubestrata.base.waiting import attempts
from kubestrata.kube.live import LiveObjects, Served
from kubestrata.kube.reading import Reader
from kubestrata.spec.apps import QUESTION, Access
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.access import subjects
from kubestrata.spec.declare.model import RBAC, address_of, make, present

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_SETTLE = 5  # seconds that the authorizer's cache and aggregated roles may lag
_VERBS = (
    "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "*",
    "impersonate", "bind", "escalate", "approve", "sign", "use", "attest", "proxy",
)  # fmt: skip
_UNLISTED = ("users", "groups", "*")


class Answer(NamedTuple):
    entry: str
    question: str
    expected: bool
    who: str
    where: str
    allowed: bool
    reason: str


def broken_promises(live: LiveObjects, access: Mapping[str, Access]) -> list[str]:
    for _ in attempts(_SETTLE, 0.5):
        kinds = cache(lambda: list(live.all_kinds(skip_failing=True)))
        (roles := Reader(live)).require([role for entry in access.values() for role in _roles(entry)])
        broken = {name: found for name, entry in access.items() if (found := list(_check(live, kinds, roles, entry)))}
        if not (access := {name: access[name] for name in broken}):
            break
    return [f"apps.access.{name}: {problem}" for name, problems in broken.items() for problem in problems]


def _roles(entry: Access) -> list[Object]:
    if entry.role:
        return [make(f"{RBAC}/v1", "Role", entry.role, namespace) for namespace in entry.namespaces]
    return [make(f"{RBAC}/v1", "ClusterRole", str(entry.cluster_role))]


def _check(live: LiveObjects, kinds: Callable[[], list[Served]], roles: Reader, entry: Access) -> Iterator[str]:
    for address in (address_of(role) for role in _roles(entry) if not roles.get(role)):
        yield f"the cluster has no {address}, so this entry grants nothing. Declare the role, or correct its name."
    for question, expected in _questions(entry):
        try:
            requests = _requests(question, entry, kinds())
        except ValueError as error:
            yield f"`{question}` cannot be asked: {error}"
            continue
        for who, where, allowed, reason in _ask(live, entry, requests):
            if expected and not allowed:
                yield f"{who} cannot {question}{where}, but should. Add that to the role."
            elif allowed and not expected:
                yield f"{who} can {question}{where}, but should not ({reason or 'allowed'}). Narrow that."


def answers(live: LiveObjects, access: Mapping[str, Access]) -> Iterator[Answer]:
    """Yields the API server's current answer to each `can` and `cannot`, without waiting for RBAC to settle."""
    kinds = list(live.all_kinds(skip_failing=True)) if access else []
    for name, entry in access.items():
        for question, expected in _questions(entry):
            try:
                requests = _requests(question, entry, kinds)
            except ValueError as error:
                raise KubestrataError(f"apps.access.{name}: {error}") from None
            yield from (Answer(name, question, expected, *each) for each in _ask(live, entry, requests))


def _questions(entry: Access) -> list[tuple[str, bool]]:
    return [*((each, True) for each in entry.can), *((each, False) for each in entry.cannot)]


def _ask(live: LiveObjects, entry: Access, requests: dict[str, Object]) -> Iterator[tuple[str, str, bool, str]]:
    for subject in subjects(entry):
        for where, request in requests.items():
            status = live.kube.request("POST", _REVIEWS, {"spec": _caller(subject) | request})["status"]
            who = "/".join(filter(None, (subject.get("namespace"), subject["name"])))
            yield who, where, status["allowed"], status.get("reason", "")


def _caller(subject: Object) -> Object:
    name, groups = subject["name"], ["system:authenticated"]
    if subject["kind"] == "Group":
        return {"groups": [name, *groups]}
    if namespace := subject.get("namespace"):
        name = f"system:serviceaccount:{namespace}:{name}"
        groups += ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
    return {"user": name, "groups": groups}


def _requests(question: str, entry: Access, kinds: list[Served]) -> dict[str, Object]:
    """Maps " in <namespace>" or "" to a review. Unknown words raise, as a misspelt `cannot` would always hold."""
    parts = re.fullmatch(QUESTION, question)
    assert parts
    verb, target = parts["verb"], parts["target"]
    if target.startswith("/"):
        return {"": {"nonResourceAttributes": {"verb": verb, "path": target}}}
    if verb not in _VERBS:
        raise ValueError(f"{verb} is no verb of Kubernetes.{nearest(verb, _VERBS)}")
    qualified, _, subresource = target.partition("/")
    resource, _, group = qualified.partition(".")
    served = next((k for k in kinds if resource in (k.plural, *k.aliases) and group in ("", k.group)), None)
    # A group that is not served may get its CRDs later, and RBAC answers for it all the same.
    awaited = "." in group and all(kind.group != group for kind in kinds)
    if served:
        resource, group = served.plural, served.group
    elif resource not in _UNLISTED and not awaited:
        names = (f"{kind.plural}.{kind.group}".rstrip(".") for kind in kinds)
        raise ValueError(f"the cluster serves no {qualified}.{nearest(qualified, names)}")
    attributes = present(verb=verb, group=group, resource=resource, subresource=subresource)
    if parts["namespace"] or not entry.namespaces or (served and not served.namespaced):
        return {"": {"resourceAttributes": attributes | present(namespace=parts["namespace"])}}
    return {f" in {name}": {"resourceAttributes": attributes | {"namespace": name}} for name in entry.namespaces}
