"""The Kubernetes programs: clients, servers and etcd."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kubestrata.base.errors import ToolError
from kubestrata.toolchain import conda, makers, on_path, pins
from kubestrata.toolchain.download import MakersBuild, install_release
from kubestrata.toolchain.host import Platform, this_host
from kubestrata.toolchain.sources import Offer, acquire, allowed, installed


class Tool(NamedTuple):
    version_args: tuple[str, ...]
    oldest: str
    release: Callable[[str, str, Platform], MakersBuild]
    maker_version: str
    package: str
    package_version: str
    too_new: str | None = None


_SERVER = Tool(
    ("--version",), pins.KUBERNETES, makers.kubernetes, pins.KUBERNETES, "kubernetes-server", pins.KUBERNETES
)
_ETCD = Tool(("--version",), pins.ETCD_OLDEST, makers.etcd, pins.ETCD_MAKER, "etcd", pins.ETCD_CONDA)
TOOLS = {
    "kubectl": _SERVER._replace(
        version_args=("version", "--client"), oldest=pins.KUBECTL_OLDEST, package="kubernetes-client"
    ),
    "helm": Tool(
        ("version", "--short"),
        pins.HELM_OLDEST,
        makers.helm,
        pins.HELM_MAKER,
        "kubernetes-helm",
        pins.HELM_CONDA,
        pins.HELM_TOO_NEW,
    ),
    "etcd": _ETCD,
    "etcdctl": _ETCD._replace(version_args=("version",)),
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
}
CLIENTS = ("kubectl", "helm")


def ensure(tool: str, version: str | None = None) -> Path:
    """Returns the tool's executable, installing it if needed: exactly `version`, or else any that is new enough."""
    if tool not in TOOLS:
        raise ToolError(f"{tool!r} is not a tool that kubestrata installs. It installs: {', '.join(TOOLS)}.")
    if version is not None:
        version = version.removeprefix("v")
        if not re.fullmatch(r"\d+\.\d+\.\d+", version):
            raise ToolError(f"{version!r} is not a version of {tool}. Give three numbers, such as 1.34.3.")
    if version:
        what, way_out = f"{tool} {version}", f"Choose a version that can be had, or put {tool} {version} on PATH."
    else:
        limit = f", but older than {too_new}," if (too_new := TOOLS[tool].too_new) else ""
        what, way_out = tool, f"Put {tool} {TOOLS[tool].oldest} or newer{limit} on PATH."
    executable = present(tool, version) or acquire(what, _offers(tool, version), way_out) / tool
    return on_path.publish(executable) if tool in CLIENTS and not version else executable


def present(name: str, version: str | None = None) -> Path | None:
    """What `ensure` would give without installing anything."""
    tool = TOOLS[name]

    def good(found: on_path.ToolVersion) -> bool:
        if version:
            return found == on_path.parse(version)
        return found >= on_path.parse(tool.oldest) and not (tool.too_new and found >= on_path.parse(tool.too_new))

    if allowed("path") and (found := on_path.find(name, tool.version_args, good)):
        return found
    folder = installed(_offers(name, version))
    return folder / name if folder else None


def _offers(name: str, version: str | None) -> list[Offer]:
    tool = TOOLS[name]
    made, packaged = version or tool.maker_version, version or tool.package_version
    download = "etcd" if tool.release is makers.etcd else name
    files = [other for other in TOOLS if TOOLS[other].package == tool.package]
    return [
        Offer("maker", f"{download}-{made}", lambda to: install_release(tool.release(name, made, this_host()), to)),
        Offer(
            "registries",
            f"{tool.package}-{packaged}",
            partial(conda.install_executables, tool.package, packaged, files),
        ),
    ]
