"""The files and images that kubespray downloads, and the variables that point it at them."""

from __future__ import annotations

import gzip
import json
import re
import shutil
from pathlib import Path
from typing import Any

from tests.testhosts import images
from tests.testhosts.archives import Tree, digest, tar
from tests.testhosts.commands import run
from tests.testhosts.network import FILES
from tests.testhosts.sources import CNI, GUEST, KUBERNETES_VERSIONS, RUNC, Sources

NERDCTL = b"""#!/bin/sh
[ "$1" = completion ] && exec echo "# The stub nerdctl has no completion."
echo "nerdctl is a stub on test hosts" >&2
exit 1
"""


def build(sources: Sources, into: Path) -> None:
    site = into / "site"
    site.mkdir()
    (into / "variables.json").write_text(json.dumps(_publish_files(sources, site), indent=1))
    images.publish(sources, site)
    shutil.copy(sources.runtime / "lib/libseccomp.so.2", into)


def _version(*argv: str | Path) -> str:
    return str(re.findall(r"\d+\.\d+\.\d+", run(*argv))[0])


def _publish_files(sources: Sources, site: Path) -> dict[str, Any]:
    variables: dict[str, Any] = {}

    def publish(name: str, data: bytes) -> str:
        (site / name).write_bytes(data)
        return digest(data)

    def tool(name: str, version: str, table: str, content: Path | Tree) -> None:
        data = content.read_bytes() if isinstance(content, Path) else gzip.compress(tar(content), 1, mtime=0)
        variables[f"{name}_version"] = version
        variables[f"{name}_download_url"] = f"{FILES}/{name}-{version}"
        variables[table] = {"amd64": {version: publish(f"{name}-{version}", data)}}

    for name in ("kubeadm", "kubelet", "kubectl"):
        variables[f"{name}_download_url"] = f"{FILES}/{name}-{{{{ kube_version }}}}"
        # Newest first: kubespray takes its default and its oldest allowed version from the table's two ends.
        variables[f"{name}_checksums"] = {
            "amd64": {
                version: publish(f"{name}-{version}", (sources.kubernetes[version] / "bin" / name).read_bytes())
                for version in reversed(KUBERNETES_VERSIONS)
            }
        }
    programs = sources.unstable / "usr/bin"
    etcd = _version(programs / "etcd", "--version")
    etcd_files = {f"etcd-v{etcd}-linux-amd64/{name}": programs / name for name in ("etcd", "etcdctl", "etcdutl")}
    tool("etcd", etcd, "etcd_binary_checksums", etcd_files)
    containerd_files = {f"bin/{name}": programs / name for name in ("containerd", "ctr", "containerd-shim-runc-v2")}
    tool("containerd", _version(programs / "containerd", "-v"), "containerd_archive_checksums", containerd_files)
    tool("runc", RUNC, "runc_checksums", sources.runtime / "bin/runc")
    tool("cni", CNI, "cni_binary_checksums", sources.cni_plugins)
    tool("crictl", "0.0.0", "crictl_checksums", {"crictl": GUEST / "crictl.py"})
    tool("nerdctl", "0.0.0", "nerdctl_archive_checksums", {"nerdctl": NERDCTL})
    return variables
