"""What a sandbox holds: its keys, and etcd's data."""

import contextlib
import json
import shutil
import ssl
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import httpx

from kubestrata import toolchain
from kubestrata.base.errors import KubestrataError
from kubestrata.base.proxies import Transport
from kubestrata.sandbox.plane import ControlPlane

AUTHORITY = "sandbox/ca.crt"
_KEYS = (
    *(f"{name}.{kind}" for name in ("ca", "server", "admin") for kind in ("crt", "key")),
    "ports.json",
    "kubeconfig",
)


def keys_of(plane: ControlPlane) -> dict[str, bytes]:
    return {f"sandbox/{name}": (plane.folder / name).read_bytes() for name in _KEYS}


def place_keys(plane: ControlPlane, keys: Mapping[str, bytes]) -> None:
    plane.folder.mkdir(parents=True, exist_ok=True)
    plane.folder.chmod(0o700)
    for name in _KEYS:
        (plane.folder / name).write_bytes(keys[f"sandbox/{name}"])


def _run(plane: ControlPlane, program: Path, *arguments: str) -> str:
    done = subprocess.run([program, *arguments], cwd=plane.folder, env={}, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise KubestrataError(f"{program.name} failed: {''.join(done.stderr.strip().splitlines()[-1:])}")
    return done.stdout


def etcdctl(plane: ControlPlane, *arguments: str) -> str:
    login = [
        f"--endpoints=https://127.0.0.1:{plane.port('etcd')}",
        "--cacert=ca.crt",
        "--cert=admin.crt",
        "--key=admin.key",
    ]
    return _run(plane, toolchain.ensure("etcdctl"), *login, "--command-timeout=10m", *arguments)


def status(plane: ControlPlane) -> Any:
    """etcd's own status. A stopped one is started for it."""
    plane.start("etcd", "")
    return json.loads(etcdctl(plane, "endpoint", "status", "--write-out=json"))[0]["Status"]


@contextlib.contextmanager
def snapshot(plane: ControlPlane, scratch: Path) -> Iterator[IO[bytes]]:
    file = scratch / "snapshot.db"
    etcdctl(plane, "snapshot", "save", str(file))
    with file.open("rb") as stream:
        file.unlink()
        yield stream


def replace(plane: ControlPlane, file: Path) -> None:
    """Puts in a snapshot, which it deletes. Only etcd runs afterwards. The old data stays beside the new."""
    peer = f"https://127.0.0.1:{plane.port('peer')}"
    shutil.rmtree(plane.folder / "restored", ignore_errors=True)
    client = toolchain.ensure("etcdctl")
    program = Path(
        shutil.which("etcdutl", path=client.parent) or client
    )  # etcd 3.4 has only the one, 3.6 needs the other
    flags = ["--data-dir=restored", f"--initial-cluster=default={peer}", f"--initial-advertise-peer-urls={peer}"]
    _run(plane, program, "snapshot", "restore", str(file), *flags)
    file.unlink()
    plane.stop()
    if (plane.folder / "etcd").exists():
        (plane.folder / "etcd").rename(plane.folder / f"etcd.before-restore.{time.time_ns()}")
    (plane.folder / "restored").rename(plane.folder / "etcd")
    plane.start("etcd", "")


def outdate_watches(plane: ControlPlane, revision: int) -> None:
    """Writes until etcd is past `revision`, and compacts. Only later versions of etcd can be restored that way."""
    tls = ssl.create_default_context(cafile=plane.folder / "ca.crt")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.load_cert_chain(plane.folder / "admin.crt", plane.folder / "admin.key")
    now = 0
    with httpx.Client(
        base_url=f"https://127.0.0.1:{plane.port('etcd')}", transport=Transport(verify=tls), timeout=60
    ) as etcd:
        while now <= revision:
            now = int(etcd.post("/v3/kv/put", json={"key": "Lw=="}).raise_for_status().json()["header"]["revision"])
    etcdctl(plane, "compact", str(now))
