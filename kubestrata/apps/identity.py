"""Whether a cluster is the one that the state describes."""

from collections.abc import Callable

from kubestrata.base.errors import Refused
from kubestrata.base.secrets import Secrets
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.load import Spec
from kubestrata.spec.strings import SECRET


def has_moved(spec: Spec, described: str, live: LiveObjects) -> bool:
    """Whether the apps are to start afresh in another cluster than `described`. Refuses that without consent.

    A cluster that kubestrata installed can only have become another by a rebuild, which was asked for.
    """
    cluster, server, now = spec.cluster, live.kube.server, live.identity
    if cluster.identity not in (None, now):
        raise Refused(
            f"cluster.identity is {cluster.identity}, but the cluster at {server} is {now}. "
            "Correct the kubeconfig or that key, and run `kubestrata up` for both stacks."
        )
    if described in ("", now):
        return False
    if not cluster.identity and (cluster.kubeconfig or cluster.adopted):
        raise Refused(
            f"the state of {spec.name} describes another cluster ({described}) than the one at {server}. Correct the "
            f"kubeconfig. To leave the old cluster as it is and install everything in this one, set "
            f"`cluster.identity: {now}`."
        )
    return True


def require_file_agrees(
    spec: Spec, secrets: Secrets | None, published: str | None, described: Callable[[], str]
) -> None:
    """Refuses if `cluster.kubeconfig` has come to lead to another cluster than the state describes.

    `secrets` are the cluster stack's. A kubeconfig that is not at hand is passed over, as the published one is used.
    """
    source = spec.cluster.kubeconfig
    if not source or not (secrets if SECRET.fullmatch(source) else (spec.root / source).exists()):
        return
    kubeconfig = existing_kubeconfig(spec, secrets or spec.secrets())
    if spec.cluster.identity or (kubeconfig != published and described()):
        with Kube(kubeconfig, directory=spec.root) as kube:
            has_moved(spec, described(), LiveObjects(kube))
