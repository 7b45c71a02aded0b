"""The kind of machine that the tools must run on."""

import platform
from typing import NamedTuple

from kubestrata.base.errors import ToolError

_ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_CONDA_SUBDIRS = {
    "linux-amd64": "linux-64",
    "linux-arm64": "linux-aarch64",
    "darwin-amd64": "osx-64",
    "darwin-arm64": "osx-arm64",
}


class Platform(NamedTuple):
    """An operating system and architecture under Go's names, which the makers use in their file names."""

    os: str
    arch: str

    def __str__(self) -> str:
        return f"{self.os}-{self.arch}"

    @property
    def conda_subdir(self) -> str:
        return _CONDA_SUBDIRS[str(self)]


def this_host() -> Platform:
    host = Platform(platform.system().lower(), _ARCHITECTURES.get(platform.machine().lower(), platform.machine()))
    if str(host) not in _CONDA_SUBDIRS:
        raise ToolError(f"there are no tools for {host}. Use Linux (WSL on Windows) or macOS, on amd64 or arm64.")
    return host
