"""An S3-compatible server on loopback (SeaweedFS), with one bucket and one login."""

import contextlib
import json
import secrets
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from kubestrata.base.ports import free_ports
from kubestrata.toolchain import ensure_conda

BUCKET = "state"
NO_OTHER_LOGIN = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}
_PARTS = ("master", "volume", "filer", "s3")
_START_TIMEOUT = 120


@dataclass
class S3:
    port: int
    filer: httpx.Client
    """The server's own view of the bucket, which needs no signature."""
    secret_key: str

    def backend(self, prefix="project"):
        """For `init --backend`. Each prefix is a backend of its own."""
        return f"s3://{BUCKET}/{prefix}?endpoint=http://127.0.0.1:{self.port}&s3ForcePathStyle=true&region=us-east-1"

    @property
    def credentials(self):
        return {"AWS_ACCESS_KEY_ID": "kubestrata", "AWS_SECRET_ACCESS_KEY": self.secret_key}

    @property
    def environment(self):
        """With these, the AWS SDK looks for no other login, not even when a test withholds ours."""
        return self.credentials | NO_OTHER_LOGIN

    def keys(self, prefix=""):
        """Every object under a folder."""
        answer = self.filer.get(f"{prefix.strip('/')}/".lstrip("/"), params={"limit": 100_000})
        found = []
        for entry in (answer.json()["Entries"] or ()) if answer.is_success else ():
            key = entry["FullPath"].removeprefix(f"/buckets/{BUCKET}/")
            found += self.keys(key) if entry["Mode"] >> 31 else [key]
        return sorted(found)

    def read(self, key):
        return self.filer.get(key).raise_for_status().content

    def write(self, key, content):
        self.filer.put(key, content=content).raise_for_status()

    def delete(self, key):
        self.filer.delete(key).raise_for_status()

    def contents(self, prefix=""):
        return {key: self.read(key) for key in self.keys(prefix)}


@contextlib.contextmanager
def serve_s3(folder):
    """Gives an `S3` whose data is in the folder."""
    weed = ensure_conda("seaweedfs", ["seaweedfs=4.18"]) / "bin/weed"
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"{part}.{port}" for part in _PARTS for port in ("port", "port.grpc")]
    ports = dict(zip(flags, free_ports(), strict=False))
    secret_key = secrets.token_hex(16)
    login = {"accessKey": "kubestrata", "secretKey": secret_key}
    identity = {"name": "kubestrata", "credentials": [login], "actions": ["Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    base = f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/"
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as sockets,  # a socket's path must be short
        (folder / "log").open("wb") as log,
        httpx.Client(base_url=base, headers={"Accept": "application/json"}, trust_env=False, timeout=30) as filer,
    ):
        settings = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": Path(sockets, "filer"),
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": Path(sockets, "s3"),
            "s3.port.iceberg": 0,
        }
        argv = [weed, "server", *(f"-{flag}={value}" for flag, value in settings.items())]
        server = subprocess.Popen(argv, cwd=folder, env={}, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            s3 = S3(ports["s3.port"], filer, secret_key)
            _wait(s3, server, folder / "log")
            listening = (each for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN")
            assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
            yield s3
        finally:
            server.kill()
            server.wait()
            for part in _PARTS:  # no flag moves these
                Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)


def _wait(s3, server, log):
    deadline = time.monotonic() + _START_TIMEOUT
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.HTTPError, OSError):
            socket.create_connection(("127.0.0.1", s3.port)).close()
            s3.write("ready", b"The first object makes the bucket.")
            return s3.delete("ready")
        time.sleep(0.1)
    raise AssertionError(f"the S3 server did not start:\n{log.read_text(errors='replace')[-2000:]}")
