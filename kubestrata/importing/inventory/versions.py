"""Finds an inventory's Kubernetes version and kubespray release. Adoption checks both against the live cluster."""

import re
from pathlib import Path
from typing import Any

from kubestrata.base.errors import KubestrataError
from kubestrata.importing.draft import Draft
from kubestrata.importing.inventory.access import literal
from kubestrata.importing.inventory.layers import VariableLayers
from kubestrata.kubespray.checkout import Checkout
from kubestrata.spec.kubespray import releases

APPS_ONLY = "To take over only the apps, import with --kubeconfig and without --inventory."
_UPGRADE = "Upgrade the cluster with kubespray itself, one release at a time, to 2.28"
_COMPONENTS = [f"{name}_version" for name in ("calico", "cilium", "flannel", "etcd", "cni", "runc", "helm", "metallb")]
_CHECKED = "`up` compares it with the cluster before it adopts"


def take_versions(draft: Draft, layers: VariableLayers, path: Path) -> tuple[str, str, dict[str, Any]]:
    """The version of Kubernetes, the release of kubespray, and the `kubespray` section that names it."""
    written = set(literal(layers, "kube_version").values())
    pinned = {text.lstrip("vV") for text in written}
    layers.take("kube_version")
    if len(pinned) > 1:
        raise KubestrataError(f"kube_version is both {' and '.join(sorted(pinned))}. Finish the upgrade, and keep one.")
    version = pinned.pop() if pinned else None
    if version and not re.fullmatch(r"1\.\d{1,4}\.\d{1,4}", version, re.ASCII):
        raise KubestrataError(f"Ansible reads kube_version as {version}. Give it in full, such as 1.35.4.")
    if prefixed := written - {version}:
        raise KubestrataError(
            f"kube_version is {min(prefixed)}, and only kubespray 2.27 and older take a version with a v. "
            f"kubestrata needs one from {releases.SUPPORTED}. {_UPGRADE}, with no v before any version, and import "
            f"again. If that is done already, only remove the v. {APPS_ONLY}"
        )
    checkout = _checkout_near(path)
    release = checkout.release if checkout else _oldest_release_with(version)
    minors = releases.KUBERNETES_MINORS[releases.minor(release)] if releases.is_supported(release) else None
    if minors is None or (version and releases.minor(version) not in minors):
        what = f"kubespray {release}" if minors is None else f"Kubernetes {version}"
        where = f" (the checkout is {checkout.root})" if checkout else ""
        raise KubestrataError(
            f"{what} is not supported{where}. Bring the cluster to a kubespray from {releases.SUPPORTED} first. "
            + APPS_ONLY
        )
    for name in (name for name in _COMPONENTS if any(str(v).startswith("v") for v in layers.values(name).values())):
        why = "only kubespray 2.27 and older take it. If one of those last ran, upgrade with kubespray first"
        draft.left.append((f"the v of {name}", f"it is kept, but {why}; if not, remove the v"))
    if version is None:
        known = checkout.kubernetes_versions({}) if checkout else []
        version = known[0] if known else releases.DEFAULT_KUBERNETES[release]
        why = f"the inventory does not set it. kubernetes_version is {version}, the default of kubespray {release}"
        draft.left.append(("kube_version", f"{why}; {_CHECKED}"))
    if checkout is None:
        why = f"no checkout is beside the inventory. Set kubespray.version if it was not {release}; {_CHECKED}"
        draft.left.append(("the kubespray release", why))
    elif checkout.root.is_relative_to(draft.root.resolve()):
        return version, release, {"path": str(checkout.root.relative_to(draft.root.resolve()))}
    else:
        why = f"release {release} is cloned instead. If yours has changes, name it in kubespray.path"
        draft.left.append((f"the checkout {checkout.root}", why))
    return version, release, {"version": release}


def _checkout_near(path: Path) -> Checkout | None:
    """Finds the kubespray checkout that holds the inventory, or that is a submodule of the inventory's repository."""
    start = (path if path.is_dir() else path.parent).resolve()
    for folder in (start, *start.parents[:2]):
        for root in (folder, folder / "kubespray"):
            if all((root / file).is_file() for file in ("cluster.yml", "galaxy.yml", "upgrade-cluster.yml")):
                return Checkout(root)
    return None


def _oldest_release_with(version: str | None) -> str:
    """Returns the oldest release that has this Kubernetes version or, given none, the newest with a known default."""
    for release, default in releases.DEFAULT_KUBERNETES.items():
        if version and releases.numbers(version) <= releases.numbers(default):
            return release
    return f"2.{max(releases.KUBERNETES_MINORS)}.0" if version else release
