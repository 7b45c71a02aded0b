"""Patterns of addresses, and the part of a change set that `--target` and `--keep-drift` choose."""

import re
from dataclasses import dataclass
from functools import cache


@cache
def pattern_of(text: str, tail: str = "") -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, text.split("*"))) + tail, re.DOTALL)


def matches(pattern: str, address: str) -> bool:
    return bool(pattern_of(pattern).fullmatch(address))


@dataclass(frozen=True)
class Selection:
    """It is false if it chooses everything."""

    targets: tuple[str, ...] = ()
    keep_drift: bool = False

    def __bool__(self) -> bool:
        return bool(self.targets) or self.keep_drift

    def aims_at(self, *addresses: str | None) -> bool:
        return not self.targets or any(each and matches(target, each) for target in self.targets for each in addresses)


EVERYTHING = Selection()


@dataclass(frozen=True)
class Share:
    """The engine's share of an update of the apps. The command works it out: a program cannot see all the state."""

    skipped: frozenset[str] = frozenset()
    """The addresses that the engine is told to leave alone."""
    behind: frozenset[str] = frozenset()
    """Those of them whose resources are not as the file has them."""
    taken: frozenset[str] = frozenset()
    """The addresses that a selection has chosen."""


WHOLE = Share()
