"""Turns an entry of `apps.namespaces` into Kubernetes objects."""

from collections.abc import Iterator

from kubestrata.base.data import Object
from kubestrata.base.errors import KeyPath
from kubestrata.spec.apps import Namespace, ServiceAccount
from kubestrata.spec.declare.access import role
from kubestrata.spec.declare.model import SYSTEM_NAMESPACES, Declared, Item, make, present

ACCOUNT_OF_TOKEN = "kubernetes.io/service-account.name"
TOKEN_TYPE = "kubernetes.io/service-account-token"
_SECRET_TYPES = {
    frozenset({".dockerconfigjson"}): "kubernetes.io/dockerconfigjson",
    frozenset({"tls.crt", "tls.key"}): "kubernetes.io/tls",
    frozenset({"tls.crt", "tls.key", "ca.crt"}): "kubernetes.io/tls",
}


def declare_namespace(declared: Declared, name: str, entry: Namespace) -> None:
    key = ("apps", "namespaces", name)
    labels = entry.labels | present(**{"pod-security.kubernetes.io/enforce": entry.pod_security})
    system = name in SYSTEM_NAMESPACES
    if labels or entry.annotations or not system:
        declared.add(Item(make("v1", "Namespace", name, labels=labels, annotations=entry.annotations), key, system))
    for field, body in _policies(name, entry):
        declared.add(Item(body, (*key, field)))
    for secret, data in entry.secrets.items():
        body = make("v1", "Secret", secret, name, type=_SECRET_TYPES.get(frozenset(data)), stringData=data)
        declared.add(Item(body, (*key, "secrets", secret)))
    for account, settings in entry.service_accounts.items():
        declare_account(declared, name, account, settings, (*key, "service_accounts", account))
    for title, rules in entry.roles.items():
        declared.add(role(declared, title, name, rules, (*key, "roles", title)))


def declare_account(declared: Declared, namespace: str, name: str, entry: ServiceAccount, key: KeyPath) -> None:
    body = make("v1", "ServiceAccount", name, namespace, labels=entry.labels, annotations=entry.annotations)
    body |= present(imagePullSecrets=[{"name": secret} for secret in entry.image_pull_secrets])
    # Kubernetes makes each namespace's default account by itself.
    declared.add(Item(body, key, patch=name == "default"))
    if entry.token:
        token = make("v1", "Secret", f"{name}-token", namespace, annotations={ACCOUNT_OF_TOKEN: name}, type=TOKEN_TYPE)
        declared.add(Item(token, (*key, "token")))


def _policies(name: str, entry: Namespace) -> Iterator[tuple[str, Object]]:
    if entry.quota:
        yield "quota", make("v1", "ResourceQuota", "quota", name, spec={"hard": entry.quota})
    if limits := entry.limits:
        bounds = present(default=limits.default, defaultRequest=limits.default_request, min=limits.min, max=limits.max)
        yield "limits", make("v1", "LimitRange", "limits", name, spec={"limits": [{"type": "Container", **bounds}]})
    if entry.default_deny:
        directions = ["Ingress", "Egress"] if entry.default_deny is True else [entry.default_deny.title()]
        spec: Object = {"podSelector": {}, "policyTypes": directions}
        if "Egress" in directions:
            # DNS is open to any address: kubespray's pods query a cache on their node, which no pod selector matches.
            spec["egress"] = [{"ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]}]
        yield "default_deny", make("networking.k8s.io/v1", "NetworkPolicy", "default-deny", name, spec=spec)
