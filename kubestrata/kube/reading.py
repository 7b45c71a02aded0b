"""Reads many objects with few requests."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.kube.live import LiveObjects, Served

T = TypeVar("T")
R = TypeVar("R")
Place = tuple[str | None, str]

_FEW = 4  # up to this many objects are read by name, since a list may hold thousands that are not ours
_PAGE = "500"


def together(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(function, items))


@dataclass
class Reader:
    live: LiveObjects
    errors: list[str] = field(default_factory=list)
    _found: dict[Served, dict[Place, Object | None]] = field(default_factory=lambda: defaultdict(dict))
    """The objects read so far, by kind and place. None marks one that is known to be absent."""

    def fetch(self, bodies: Iterable[Object]) -> None:
        """Reads the live objects of these names, for `get`."""
        wanted: dict[Served, set[Place]] = defaultdict(set)
        for body in bodies:
            if (served := self.live.served_in_any_version(body)) and _name(served, body) not in self._found[served]:
                wanted[served].add(_name(served, body))
        together(lambda served: self._fetch(served, wanted[served]), wanted)

    def require(self, bodies: Sequence[Object]) -> list[Object | None]:
        """Returns the live object of each body, and raises if one cannot be read."""
        self.fetch(bodies)
        if not all(map(self.has, bodies)):
            raise KubestrataError("\n".join(dict.fromkeys(self.errors)))
        return [self.get(body) for body in bodies]

    def has(self, body: Object) -> bool:
        """Whether `fetch` learned this object's state, present or absent. It is false after a failed read."""
        served = self.live.served_in_any_version(body)
        return served is None or _name(served, body) in self._found[served]

    def get(self, body: Object) -> Object | None:
        """Returns the fetched live object, or None if it is gone. It is of another version if the body's has gone."""
        served = self.live.served_in_any_version(body)
        return self._found[served][_name(served, body)] if served else None

    def everything(self, api_version: str, kind: str, namespaces: Collection[str | None]) -> list[Object]:
        """Lists all objects of a kind in these namespaces. Call it before `fetch`, which then skips them."""
        served = self.live.served({"apiVersion": api_version, "kind": kind})
        if served is None or not namespaces:
            return []
        try:
            found = [each for each in self._listed(served, namespaces) if _name(served, each)[0] in namespaces]
        except ApiError as error:
            self.errors.append(f"{served.plural} cannot be listed: {error}")
            return []
        self._found[served] |= {_name(served, each): each for each in found}
        return found

    def _fetch(self, served: Served, names: set[Place]) -> None:
        try:
            if len(names) <= _FEW:
                found = {name: self.live.kube.get(served.path(*name)) for name in names}
            else:
                listed = self._listed(served, {namespace for namespace, _ in names})
                found = dict.fromkeys(names) | {name: each for each in listed if (name := _name(served, each)) in names}
        except ApiError as error:
            if error.status != 404:
                self.errors.append(f"{served.plural} cannot be read: {error}")
                return
            found = dict.fromkeys(names)  # their CRD went in the meantime
        self._found[served] |= found

    def _listed(self, served: Served, namespaces: Collection[str | None]) -> Iterator[Object]:
        """Lists across all namespaces, or one by one for an account that may list in each but not in all at once."""
        if len(namespaces) > 1:
            try:
                yield from self._pages(served, None)
                return
            except ApiError as error:
                if error.status != 403:
                    raise
        for namespace in namespaces:
            yield from self._pages(served, namespace)

    def _pages(self, served: Served, namespace: str | None) -> Iterator[Object]:
        query = {"limit": _PAGE}
        while True:
            page = self.live.kube.request("GET", served.path(namespace), **query)
            for each in page.get("items") or ():
                yield {"apiVersion": served.api_version, "kind": served.kind} | each
            if not (rest := page["metadata"].get("continue")):
                return
            query["continue"] = rest


def _name(served: Served, body: Object) -> Place:
    metadata = body["metadata"]
    return (metadata.get("namespace") or "default" if served.namespaced else None), metadata["name"]
