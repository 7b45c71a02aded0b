"""Checks a cluster file against the kubespray checkout that would run it."""

import re
from collections.abc import Iterator

from kubestrata.base.errors import Refused
from kubestrata.kubespray.checkout import Checkout
from kubestrata.lifecycle.declared import playbook_files
from kubestrata.spec.base import nearest
from kubestrata.spec.kubespray import releases
from kubestrata.spec.load import Spec


def checkout_of(spec: Spec, *, offline: bool = False) -> Checkout | None:
    """Returns the checkout, or None if the cluster runs no kubespray or, offline, the checkout is not on disk."""
    if spec.cluster.sandbox or not any(node.roles for node in spec.nodes):
        return None
    source = spec.cluster.kubespray
    return (Checkout.find if offline else Checkout.obtain)(spec.root, source.path, source.version, source.repository)


def check_versions(spec: Spec, checkout: Checkout) -> None:
    release = spec.cluster.kubespray.version or checkout.release
    if not releases.is_supported(release):
        raise Refused(f"kubespray {release} is not supported. Use a release from {releases.SUPPORTED}.")
    versions = checkout.kubernetes_versions(spec.cluster.kubespray.extra_vars)
    if spec.cluster.kubernetes_version not in versions:
        raise Refused(
            f"kubespray {release} has no checksums for Kubernetes {spec.cluster.kubernetes_version}. "
            f"Set cluster.kubernetes_version to one of: {', '.join(versions)}."
        )


def unknown_variables(spec: Spec, checkout: Checkout) -> Iterator[str]:
    """A warning for each variable that neither kubespray, nor another variable, nor a user's playbook mentions."""
    source = spec.cluster.kubespray
    layers = [source.extra_vars, *source.groups.values(), *(node.host_vars for node in spec.nodes if node.roles)]
    declared = {name for layer in layers for name in layer if not name.startswith(("ansible_", "kubestrata_"))}
    if not declared:
        return
    texts = [str(list(layer.values())) for layer in layers]
    texts += [
        (spec.root / file).read_text(errors="replace", encoding="utf-8")
        for file in playbook_files(spec.cluster, spec.nodes)
    ]
    for name in sorted(declared - checkout.words - set(re.findall(r"\w+", " ".join(texts)))):
        hint = nearest(name, (word for word in checkout.words if "_" in word))
        yield f"kubespray {checkout.release} does not know the variable {name}.{hint}"
