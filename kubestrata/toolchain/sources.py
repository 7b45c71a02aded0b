"""Tries the sources of a tool in order, falling back from one to the next."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from kubestrata.base.errors import ToolError
from kubestrata.toolchain import cache
from kubestrata.toolchain.host import this_host

ToolSource = Literal["path", "maker", "registries"]
SOURCES: tuple[ToolSource, ...] = ("path", "maker", "registries")
VARIABLE = "KUBESTRATA_TOOL_SOURCES"


class Unavailable(ToolError):
    """A source does not have the tool, or cannot be reached. The next one may do."""


class Offer(NamedTuple):
    """One way to get a tool. `fill` puts its executables into the folder that it is given."""

    source: ToolSource
    name: str
    fill: Callable[[Path], None]

    @property
    def folder(self) -> Path:
        return cache.cache_dir() / "tools" / str(this_host()) / self.source / self.name


def allowed(source: ToolSource) -> bool:
    names = [name.strip() for name in os.environ.get(VARIABLE, "").split(",") if name.strip()]
    for name in names:
        if name not in SOURCES:
            raise ToolError(f"{VARIABLE} holds {name!r}. Give a comma-separated list out of: {', '.join(SOURCES)}.")
    return not names or source in names


def installed(offers: Sequence[Offer]) -> Path | None:
    return next((offer.folder for offer in offers if allowed(offer.source) and cache.is_complete(offer.folder)), None)


def acquire(what: str, offers: Sequence[Offer], way_out: str) -> Path:
    """The folder of the first offer that is installed or can be. A wrong checksum stops the search."""
    if folder := installed(offers):
        return folder
    reasons = []
    for offer in offers:
        if not allowed(offer.source):
            reasons.append(f"{offer.source}: left out by {VARIABLE}")
            continue
        try:
            return cache.install(offer.folder, offer.fill)
        except Unavailable as error:
            reasons.append(f"{offer.source}: {error}")
    raise Unavailable("\n".join([f"{what} could not be had.", *(f"  {reason}" for reason in reasons), way_out]))
