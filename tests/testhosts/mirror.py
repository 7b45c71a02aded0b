"""The files and images that kubespray downloads, and the variables that point it at them."""

from __future__ import annotations

import gzip
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.testhosts.archives import LIBRARIES, Link, Tree, digest, tar, with_libraries, write_image
from tests.testhosts.commands import run
from tests.testhosts.network import FILES

KUBERNETES_VERSIONS = ("1.33.4", "1.34.3")
RUNC, CNI, COREDNS = "1.4.1", "1.3.0", "1.8.4"
GUEST = Path(__file__).with_name("guest")
NERDCTL = b"""#!/bin/sh
[ "$1" = completion ] && exec echo "# The stub nerdctl has no completion."
echo "nerdctl is a stub on test hosts" >&2
exit 1
"""


@dataclass(frozen=True)
class Sources:
    root: Path
    stable: Path
    unstable: Path
    runtime: Path
    kubernetes: Mapping[str, Path]


def build(sources: Sources, into: Path) -> None:
    site = into / "site"
    site.mkdir()
    (into / "variables.json").write_text(json.dumps(_publish_files(sources, site), indent=1))
    run("gcc", "-Os", "-static", "-s", "-o", into / "pause", GUEST / "pause.c")
    write_image(site, "pause", ["3.10", "3.10.1"], {"pause": into / "pause"}, ["/pause"])
    _publish_kubernetes_images(sources, site)
    _publish_other_images(sources, site)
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
    plugins = {name: sources.runtime / "lib/cni" / name for name in ("bridge", "host-local", "loopback", "portmap")}
    tool("cni", CNI, "cni_binary_checksums", plugins)
    tool("crictl", "0.0.0", "crictl_checksums", {"crictl": GUEST / "crictl.py"})
    tool("nerdctl", "0.0.0", "nerdctl_archive_checksums", {"nerdctl": NERDCTL})
    return variables


def _publish_kubernetes_images(sources: Sources, site: Path) -> None:
    root = sources.root
    commands = [f"{family}{verb}" for family in ("iptables", "ip6tables") for verb in ("", "-save", "-restore")]
    iptables: Tree = {
        "usr/sbin/xtables-nft-multi": root / "usr/sbin/xtables-nft-multi",
        "etc/protocols": root / "etc/protocols",
        **{f"usr/sbin/{command}": Link("xtables-nft-multi") for command in commands},
        **{str(module.relative_to(root)): module for module in (root / LIBRARIES / "xtables").iterdir()},
    }
    for version, prefix in sources.kubernetes.items():
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
            extra = iptables if name == "kube-proxy" else {}
            tree: Tree = {f"usr/local/bin/{name}": prefix / "bin" / name, "tmp": None, **extra}
            write_image(site, name, [f"v{version}"], with_libraries(tree, root))


def _publish_other_images(sources: Sources, site: Path) -> None:
    write_image(site, "coredns/coredns", [f"v{COREDNS}"], {"coredns": sources.runtime / "bin/coredns"}, ["/coredns"])
    nginx: Tree = {
        "usr/sbin/nginx": sources.stable / "usr/sbin/nginx",
        "stream.so": sources.stable / "usr/lib/nginx/modules/ngx_stream_module.so",
        "etc/passwd": b"root:x:0:0::/:\nnobody:x:65534:65534::/:\n",
        "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
        **dict.fromkeys(("var/lib/nginx", "var/log/nginx", "run")),
    }
    entrypoint = ["nginx", "-g", "load_module /stream.so; daemon off;"]
    write_image(site, "library/nginx", ["debian"], with_libraries(nginx, sources.root), entrypoint)
    busybox = sources.stable / "bin/busybox"
    applets = {f"bin/{name}": Link("busybox") for name in run(busybox, "--list").split()}
    write_image(site, "library/busybox", ["debian"], {**applets, "bin/busybox": busybox, "tmp": None})
