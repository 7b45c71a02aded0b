"""Errors that the user can act on. They are shown without a traceback; any other exception is a bug."""

from collections.abc import Iterable
from dataclasses import dataclass

KeyPath = tuple[str | int, ...]


class KubestrataError(Exception):
    """The message names the cause and the way out."""


class ToolError(KubestrataError):
    """A tool that is needed could not be had."""


class Unreachable(KubestrataError):
    """A server could not be asked, so nothing is known about it."""


class ApiError(KubestrataError):
    """Kubernetes or Proxmox answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Refused(KubestrataError):
    """The declared change would harm the cluster. Nothing was done."""

    def __init__(self, *reasons: str) -> None:
        super().__init__("\n".join(f"refused: {reason}" for reason in reasons))
        self.reasons = reasons


class NoConsent(Refused):
    """The gate's refusal: something would be deleted that the file does not allow to go."""


@dataclass(frozen=True)
class Fault:
    """One thing wrong in a file. Checks give the key; the loader adds where it was written."""

    key: KeyPath
    message: str
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, dotted(self.key), self.message) if part)


class SpecError(KubestrataError):
    """Every fault that was found in a cluster's files."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(dict.fromkeys(faults))
        super().__init__("\n".join(map(str, self.faults)))


def dotted(key: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")
