"""What every test bed shares, built once into the tool cache."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from kubestrata.toolchain import ensure_conda
from tests.testhosts import cloud, debian, flannel, mirror
from tests.testhosts.commands import run
from tests.testhosts.sources import CNI, COREDNS, KUBERNETES_VERSIONS, RUNC, Sources

HERE = Path(__file__).parent
STABLE = ("busybox-static", "nginx", "libnginx-mod-stream")
# kubespray's containerd 2 template and its etcd version need newer builds than Debian 12 has.
UNSTABLE = ("containerd", "etcd-server", "etcd-client")
MIRROR_CODE = ("sources.py", "mirror.py", "images.py", "archives.py", "flannel.py", "guest/crictl.py", "guest/pause.c")


@dataclass(frozen=True)
class Material:
    root: Path
    stable: Path
    mirror: Path


def tool_cache() -> Path:
    return Path(os.environ.get("KUBESTRATA_CACHE") or Path.home() / ".cache/kubestrata").absolute()


def prepare() -> Material:
    cache = tool_cache() / "testhosts"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):
        debian.install_tools()
        root = _once(cache / "root", debian.SUITE + debian.PACKAGES + debian.MASKED, debian.build_root)
        stable = _once(cache / "stable", str(STABLE), lambda into: debian.unpack(debian.SUITE, STABLE, into))
        unstable = _once(cache / "unstable", str(UNSTABLE), lambda into: debian.unpack("sid", UNSTABLE, into))
        network = _once(cache / "flannel", flannel.recipe(), flannel.build)

        def build_mirror(into: Path) -> None:
            specs = [f"runc={RUNC}", f"cni-plugins={CNI}", f"coredns={COREDNS}"]
            kubernetes = {
                version: ensure_conda(
                    f"testhosts-kubernetes-{version}",
                    [f"kubernetes-{part}={version}" for part in ("server", "node", "client")],
                )
                for version in KUBERNETES_VERSIONS
            }
            runtime = ensure_conda("testhosts-runtime", specs)
            mirror.build(Sources(root, stable, unstable, runtime, network, kubernetes), into)

        recipe = f"{root}{stable}{unstable}{network}" + "".join((HERE / name).read_text() for name in MIRROR_CODE)
        return Material(root, stable, _once(cache / "mirror", recipe, build_mirror))


def with_cloud_init(plain: Material) -> Material:
    """Built when first asked for, which must be where apt can be reached."""
    cache = plain.root.parent
    with FileLock(cache / "cloud.lock"):
        recipe = f"{plain.root}{cloud.PACKAGES}{cloud.SETTINGS}"
        return replace(plain, root=_once(cache / "cloud", recipe, lambda into: cloud.build_root(plain.root, into)))


def _once(stem: Path, recipe: str, build: Callable[[Path], None]) -> Path:
    """A folder named after its recipe, so that a change never alters what a running test bed uses."""
    folder = stem.with_name(f"{stem.name}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}")
    if not folder.exists():
        print(f"test hosts: building {folder}", file=sys.stderr, flush=True)
        partial = folder.with_suffix(".partial")
        run("rm", "-rf", "--one-file-system", partial)
        partial.mkdir()
        partial.chmod(0o755)
        build(partial)
        partial.rename(folder)
    return folder
