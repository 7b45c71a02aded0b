"""Runs the importers over a Tofu and kubespray set-up. It reads files, and nothing else."""

import os
from collections.abc import Sequence
from pathlib import Path

from kubestrata.importing.apps.catalog import find_catalog, read_catalog
from kubestrata.importing.apps.section import import_apps, is_app
from kubestrata.importing.context import Contexts, take_context
from kubestrata.importing.draft import Draft, TofuResource
from kubestrata.importing.state import read_state

_GLUE = ("local_file", "local_sensitive_file", "terraform_data", "null_resource")


def make_draft(
    name: str,
    root: Path,
    *,
    inventory: Path | None = None,
    states: Sequence[Path] = (),
    kubeconfig: Path | None = None,
    context: str | None = None,
    catalog: Path | None = None,
) -> Draft:
    draft = Draft(name, root)
    resources: list[TofuResource] = []
    read = [read_state(file) for file in {os.path.realpath(file): file for file in states}.values()]
    for state in read:
        resources += state.resources
        draft.left += state.left
    machines = [each for each in resources if each.type.startswith("proxmox_")]
    apps = [each for each in resources if is_app(each)]
    context = take_context(draft, apps, Contexts.read(kubeconfig) if kubeconfig and not inventory else None, context)

    if inventory:
        from kubestrata.importing.inventory.section import import_inventory

        import_inventory(draft, inventory)
        if kubeconfig:
            draft.left.append((str(kubeconfig), "is not needed: the cluster stack fetches its own from the nodes."))
    elif kubeconfig:
        draft.cluster = _existing_cluster(root, kubeconfig)
        _leave(draft, machines, "needs --inventory, or an import of its own without --kubeconfig.")
    if machines:
        from kubestrata.importing.vms.nodes import import_vms

        import_vms(draft, machines)

    if draft.cluster and not (inventory or kubeconfig):
        _leave(draft, apps, "needs a cluster. Import again with --inventory, which says which VMs are its nodes.")
    else:
        catalog = catalog or find_catalog([*(state.file.parent for state in read), Path(), root])
        import_apps(draft, apps, read_catalog(catalog, name) if catalog else None)
    draft.left += [(each.address, _why_left(each)) for each in resources if not _has_importer(each)]
    if not draft.cluster and draft.apps:
        draft.cluster = {"kubeconfig": draft.secret("kubeconfig", None)}
    # The context is pinned, or a later `kubectl config use-context` would send the apps to another cluster.
    if context and "kubeconfig" in draft.cluster and "://" not in context:
        draft.cluster["context"] = context
    return draft


def _has_importer(resource: TofuResource) -> bool:
    return resource.type.startswith("proxmox_") or is_app(resource)


def _leave(draft: Draft, resources: list[TofuResource], reason: str) -> None:
    draft.left += [(each.address, reason) for each in resources]
    resources.clear()


def _why_left(resource: TofuResource) -> str:
    if resource.type in _GLUE:
        return "is Tofu's own glue. If it writes the inventory or runs Ansible, `tofu state rm` it and its block too."
    if resource.type.startswith(("kubernetes_", "kubectl_")):
        return "is of a kind that is not imported. Declare it under manifests, where apps.adopted takes it over."
    return "is neither in Proxmox nor in Kubernetes. It stays with Tofu."


def _existing_cluster(root: Path, kubeconfig: Path) -> dict[str, str]:
    """Returns a `cluster:` section that points to the kubeconfig. The file holds credentials, so it is not copied."""
    path = Path(os.path.abspath(kubeconfig))  # noqa: PTH100 - a link stays a link
    return {"kubeconfig": (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()}
