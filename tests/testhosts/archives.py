"""Tar archives and OCI images, assembled from loose files."""

from __future__ import annotations

import hashlib
import io
import json
import re
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

LIBRARIES = "usr/lib/x86_64-linux-gnu"
LOADER = "ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class Link:
    target: str


Tree = Mapping[str, Path | bytes | Link | None]
"""Names to contents; `None` is a folder that anyone may write to."""


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def tar(tree: Tree) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, source in sorted(tree.items()):
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            data = b""
            if source is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o777
            elif isinstance(source, Link):
                entry.type, entry.linkname = tarfile.SYMTYPE, source.target
            else:
                data = source if isinstance(source, bytes) else source.read_bytes()
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def with_libraries(tree: Tree, root: Path) -> Tree:
    """Add the shared libraries that the files need, and always the loader: Go programs that ldd calls static use it."""
    files = [source for source in tree.values() if isinstance(source, Path)]
    env = {"LD_LIBRARY_PATH": str(root / LIBRARIES), "PATH": "/usr/bin:/bin"}
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, env=env, check=False).stdout
    found = {f"{LIBRARIES}/{name}": Path(path) for name, path in re.findall(r"\t(lib\S+) => (/\S+)", listing)}
    return {**tree, **found, f"lib64/{LOADER}": root / LIBRARIES / LOADER}


def write_image(site: Path, name: str, tags: Sequence[str], tree: Tree, entrypoint: Sequence[str] = ()) -> None:
    """Lay out a one-layer image at the paths that a registry client asks for."""
    blobs, manifests = site / "v2" / name / "blobs", site / "v2" / name / "manifests"
    blobs.mkdir(parents=True, exist_ok=True)
    manifests.mkdir(exist_ok=True)

    def blob(kind: str, data: bytes) -> dict[str, object]:
        checksum = digest(data)
        (blobs / checksum).write_bytes(data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": checksum, "size": len(data)}

    layer = blob("layer.v1.tar", tar(tree))
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": list(entrypoint), "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [layer],
    }
    text = json.dumps(manifest).encode()
    for reference in (*tags, digest(text)):
        (manifests / reference).write_bytes(text)
