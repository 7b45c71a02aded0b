"""Finds the cluster that a state's apps are in: the context of the kubeconfig that Tofu's providers use."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubestrata.base.data import dig, listed
from kubestrata.base.errors import KubestrataError
from kubestrata.importing.draft import Draft, TofuResource
from kubestrata.importing.providers import Arguments, blocks_of
from kubestrata.spec import reader


@dataclass(frozen=True)
class Contexts:
    file: Path
    servers: dict[str, str]
    """Each context's API server."""
    current: str | None

    @classmethod
    def read(cls, file: Path) -> Self:
        config = reader.read(Path(), str(file)).plain()
        try:
            clusters = {each["name"]: dig(each, "cluster", "server") for each in config.get("clusters") or ()}
            named = {str(each["name"]): dig(each, "context", "cluster") for each in config["contexts"]}
            servers = {name: str(clusters.get(cluster) or name) for name, cluster in named.items()}
        except (KeyError, TypeError, AttributeError):
            servers = {}
        if not servers:
            raise KubestrataError(f"{file} is not a kubeconfig: it has no contexts.")
        current = str(config.get("current-context"))
        return cls(file, servers, current if current in servers else None)


def take_context(draft: Draft, apps: list[TofuResource], contexts: Contexts | None, given: str | None) -> str | None:
    """Returns the context, if one is known, and leaves out of `apps` what is in another cluster."""
    places = _places(apps, contexts)
    used = sorted({place for place in places.values() if place})
    servers = contexts.servers if contexts else {}
    if given and contexts and given not in servers:
        raise KubestrataError(f"{contexts.file} has no context {given}. It has {listed(servers)}.")
    providers = {each.provider for each in apps}
    unknown = {str(apps[index].provider) for index, place in places.items() if not place}
    if len(providers) > 1 and (aliases := sorted(name for name in unknown if "." in name)):
        why = "the files do not say which cluster that reaches. If it is another, remove its apps from the file"
        draft.left += [(f"the provider {name}", f"{why}, and leave them in Tofu's state.") for name in aliases]
    if len({servers.get(name, name) for name in used}) > 1:
        if given not in used:
            raise KubestrataError(
                f"Tofu manages apps in several clusters: {listed(used)}. "
                "Import each by itself, with its --kubeconfig and --context."
            )
        others = {name for name in used if servers.get(name, name) != servers.get(given, given)}
        for index in (index for index, place in places.items() if place in others):
            draft.left.append((apps[index].address, f"is in {places[index]}. Import that cluster by itself."))
        apps[:] = [each for index, each in enumerate(apps) if places[index] not in others]
    if given or not contexts:
        return given or next(iter(used), None)
    if used and used[0] not in servers:
        raise KubestrataError(
            f"Tofu's providers use {used[0]}, and {contexts.file} has only {listed(servers)}. Give the kubeconfig "
            "that Tofu uses, or name the same cluster in this one with --context."
        )
    if not used and len(set(servers.values())) > 1 and (apps or not contexts.current):
        raise KubestrataError(
            f"{contexts.file} has several clusters, and no provider block beside the state says which is meant. "
            f"Name its context with --context: {listed(servers)}."
        )
    name = next(iter(used), None) or contexts.current or next(iter(servers))
    why = "which Tofu's providers use" if used else f"of {contexts.file}"
    draft.notes.append(f"The apps are taken over at {servers[name]}, in the context {name}, {why}.")
    return name


def _places(apps: list[TofuResource], contexts: Contexts | None) -> dict[int, str | None]:
    """For each resource's index: a context, the URL of another server or kubeconfig, or None if nothing says."""
    places, configured = {}, list(blocks_of(apps))
    files = {_file(resource, block) for resource, blocks in configured for block in blocks} - {None}
    # One kubeconfig may have been copied to the given one. Of several, only that very file is ours.
    ours = contexts.file.resolve().as_uri() if contexts else ""
    foreign = files - {ours} if len(files) > 1 else set()
    for index, (resource, blocks) in enumerate(configured):
        found = {
            file if (file := _file(resource, block)) in foreign else _place(block, contexts, reads_ours=file == ours)
            for block in blocks or [{}]
        }
        if len(found) > 1:
            raise KubestrataError(
                f"Tofu's providers reach several clusters, and {resource.state} does not say which has "
                f"{resource.address}. Import what `tofu state pull` prints instead."
            )
        places[index] = found.pop()
    return places


def _file(resource: TofuResource, block: Arguments) -> str | None:
    path = block.get("config_path")
    return (resource.state.parent / os.path.expanduser(path)).resolve().as_uri() if path else None  # noqa: PTH111


def _place(block: Arguments, contexts: Contexts | None, *, reads_ours: bool) -> str | None:
    if (host := block.get("host", "")) != "":
        url = host and _url(host)
        fitting = [name for name, server in contexts.servers.items() if _url(server) == url] if contexts else []
        return contexts.current if contexts and contexts.current in fitting else next(iter(fitting), url)
    if block.get("config_context_cluster", "") != "":
        return None
    if (name := block.get("config_context", "")) != "":
        return name
    return os.environ.get("KUBE_CTX") or (contexts.current if contexts and reads_ours else None)


def _url(server: str) -> str:
    return (server if "://" in server else f"https://{server}").rstrip("/").removesuffix(":443")
