"""The live cluster, addressed by kind instead of by URL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError
from kubestrata.kube.client import Kube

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
        if fresh or api_version not in self._kinds:
            self._kinds[api_version] = [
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
        return self._kinds[api_version]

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
