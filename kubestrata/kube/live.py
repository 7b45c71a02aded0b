"""The live cluster, addressed by kind instead of by URL."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.kube.client import Kube

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


@dataclass(frozen=True)
class Served:
    """One kind that the API server serves."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]
    aliases: tuple[str, ...]

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        within = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{_root(self.api_version)}{within}/{self.plural}{f'/{quote(name)}' if name else ''}"


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


@dataclass
class LiveObjects:
    kube: Kube
    _kinds: dict[str, list[Served]] = field(default_factory=dict)

    @cached_property
    def identity(self) -> str:
        """The UID of kube-system, which outlives addresses and certificates and changes if the cluster is rebuilt."""
        return str(self.kube.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])

    def kinds(self, api_version: str, *, fresh: bool = False) -> list[Served]:
        known = self._kinds
        if fresh or api_version not in known:
            known[api_version] = [
                Served(
                    api_version,
                    each["kind"],
                    each["name"],
                    each["namespaced"],
                    tuple(each.get("verbs") or ()),
                    (each.get("singularName") or each["kind"].lower(), *each.get("shortNames", ())),
                )
                for each in (self.kube.get(_root(api_version)) or {}).get("resources", ())
                if "/" not in each["name"]
            ]
        return known[api_version]

    def all_kinds(self, *, skip_failing: bool = False) -> Iterator[Served]:
        """Each kind once, in its preferred version, and the core group first."""
        yield from self.kinds("v1")
        for group in self.kube.request("GET", "/apis")["groups"]:
            if f".{group['name']}".endswith(".metrics.k8s.io"):
                continue  # these store nothing, and fail whenever their pod is down
            seen: set[str] = set()
            for version in group["versions"]:
                try:
                    kinds = self.kinds(version["groupVersion"], fresh=True)
                except ApiError as error:
                    if skip_failing:
                        continue
                    problem = f"the API {version['groupVersion']} does not answer, so its objects cannot be seen"
                    raise ApiError(error.status, f"{problem}. Repair or delete its APIService.") from None
                for served in kinds:
                    if served.plural not in seen:
                        seen.add(served.plural)
                        yield served

    def served(self, body: Mapping[str, Any], *, insist: bool = False) -> Served | None:
        """Returns the body's kind if it is served. `insist` asks again on a miss, as this update may have added it."""
        for fresh in (False, True) if insist else (False,):
            for served in self.kinds(body["apiVersion"], fresh=fresh):
                if served.kind == body["kind"]:
                    return served
        return None

    @cached_property
    def versions(self) -> dict[str, list[str]]:
        """The API versions of each named group, the preferred one first."""
        groups = self.kube.request("GET", "/apis")["groups"]
        return {group["name"]: [each["groupVersion"] for each in group["versions"]] for group in groups}

    def served_in_any_version(self, body: Mapping[str, Any]) -> Served | None:
        """The body's kind in its own version, or else in another. An object outlives the version it was made in."""
        if served := self.served(body):
            return served
        others = self.versions.get(body["apiVersion"].rpartition("/")[0], ())
        return next((each for version in others for each in self.kinds(version) if each.kind == body["kind"]), None)

    def forget_kinds(self) -> None:
        """Call this after CRDs may have changed."""
        self._kinds = {}
        vars(self).pop("versions", None)

    @cached_property
    def version(self) -> str:
        return str(self.kube.request("GET", "/version")["gitVersion"])

    def capabilities(self) -> list[str]:
        """Every API version, and every kind in it, as Helm names them to a chart."""
        found = []
        for version in ("v1", *(each for versions in self.versions.values() for each in versions)):
            with contextlib.suppress(ApiError):  # Helm passes over an API that does not answer
                found += [version, *(f"{version}/{served.kind}" for served in self.kinds(version))]
        return found

    def census(self, namespace: str | None, unseen: list[str] | None) -> list[Object]:
        """Lists all objects of a namespace, or of the cluster. What cannot be seen goes to `unseen`, or raises."""

        def listed(served: Served) -> list[Object]:
            try:
                return self.listing(served, namespace)
            except ApiError:
                if unseen is None:
                    raise
                unseen.append(f"{served.plural}.{served.group}".rstrip(".") + " cannot be listed")
                return []

        try:
            every = list(self.all_kinds())
        except ApiError as error:
            if unseen is None:
                raise
            every = list(self.all_kinds(skip_failing=True))
            unseen.append(str(error))
        kinds = (each for each in every if each.namespaced or not namespace)
        stored = [each for each in kinds if {"list", "delete"} <= set(each.verbs) and each.kind != "Event"]
        with ThreadPoolExecutor(6) as pool:
            return [each for found in pool.map(listed, stored) for each in found]

    def definitions(self) -> set[str]:
        """The names of the CRDs."""
        return {each["metadata"]["name"] for each in self.kube.items(DEFINITIONS, accept=METADATA_ONLY)}

    def path_of(self, body: Mapping[str, Any]) -> str:
        """For an object whose kind is served."""
        served, metadata = self.served(body, insist=True), body["metadata"]
        assert served
        return served.path(metadata.get("namespace") or "default", metadata["name"])

    def find(self, body: Mapping[str, Any]) -> Object | None:
        served, metadata = self.served(body, insist=True), body["metadata"]
        return self.kube.get(served.path(metadata.get("namespace") or "default", metadata["name"])) if served else None

    def listing(self, served: Served, namespace: str | None = None) -> list[Object]:
        """Lists the objects of a kind, with only their apiVersion, kind and metadata."""
        try:
            items = self.kube.items(served.path(namespace), accept=METADATA_ONLY)
        except ApiError as error:
            if error.status == 404:  # its CRD went in the meantime
                return []
            raise
        return [{"apiVersion": served.api_version, "kind": served.kind, "metadata": i["metadata"]} for i in items]
