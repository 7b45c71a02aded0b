"""Reads the kubeconfig of a cluster that is already there."""

from kubestrata.secrets import Secrets
from kubestrata.spec.load import Spec
from kubestrata.spec.strings import SECRET


def existing_kubeconfig(spec: Spec, secrets: Secrets) -> str:
    """The text that the cluster stack publishes for `cluster.kubeconfig` and `cluster.context`."""
    assert spec.cluster.kubeconfig
    secret = SECRET.fullmatch(spec.cluster.kubeconfig)
    return secrets.require(secret[1]) if secret else (spec.root / spec.cluster.kubeconfig).read_text()
