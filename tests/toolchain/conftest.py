"""A machine with an empty cache, home and PATH, whose makers and conda channel are one server on loopback."""

import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kubestrata.toolchain import engine, makers
from kubestrata.toolchain.host import this_host


class Machine:
    def __init__(self, root, monkeypatch):
        self.bin, self.cache, self.home = root / "bin", root / "cache", root / "home"
        self.files = {}
        self.requests = []
        self._packages = {}
        self._monkeypatch = monkeypatch

    def become(self, system, processor):
        self._monkeypatch.setattr("platform.system", lambda: system)
        self._monkeypatch.setattr("platform.machine", lambda: processor)

    @staticmethod
    def script(says):
        return f"#!/bin/sh\necho '{says}'\n".encode()

    def put(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755)
        return path

    def release(self, path, content, checksums):
        """`content` is a file, or the members of an archive."""
        name = path.rpartition("/")[2]
        self.files[path] = content if isinstance(content, bytes) else archive(name, content)
        digest = hashlib.sha256(self.files[path]).hexdigest()
        listing = digest if checksums.endswith(".sha256") else f"{'0' * 64}  {name}.sbom\n{digest}  {name}\n"
        self.files[checksums] = listing.encode()

    def package(self, name, version, files, depends=()):
        subdir = this_host().conda_subdir
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir}
        index["depends"] = list(depends)
        file = f"{name}-{version}-0.tar.bz2"
        info = {"info/index.json": json.dumps(index).encode(), "info/files": "\n".join(files).encode()}
        content = self.files[f"/channel/{subdir}/{file}"] = archive(file, files | info)
        self._packages[file] = index | {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        self.files[f"/channel/{subdir}/repodata.json"] = json.dumps({"packages": self._packages}).encode()


def archive(name, members):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as zipped:
            for path, content in members.items():
                zipped.writestr(path, content)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{name.rpartition('.')[2]}") as tar:
            for path, content in members.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(content), 0o755
                tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            machine.requests.append(self.path)
            # As on GitHub, a release's address leads on to another.
            if "/releases/" in self.path and not self.path.startswith("/stored"):
                self.send_response(302)
                self.send_header("Location", f"/stored{self.path}")
                self.end_headers()
                return
            content = machine.files.get(self.path.removeprefix("/stored"))
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content or b"")

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    url = f"http://127.0.0.1:{server.server_port}"
    for maker in ("GITHUB", "KUBERNETES", "HELM"):
        monkeypatch.setattr(makers, maker, f"{url}/{maker.lower()}")
    for name in list(os.environ):
        if name.startswith(("KUBESTRATA_", "PULUMI_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBESTRATA_CONDA_CHANNEL", f"{url}/channel")
    monkeypatch.setenv("KUBESTRATA_CACHE", str(machine.cache))
    monkeypatch.setenv("HOME", str(machine.home))
    monkeypatch.setenv("PATH", str(machine.bin))
    for subdir in ("noarch", "linux-64", "linux-aarch64", "osx-64", "osx-arm64"):
        machine.files[f"/channel/{subdir}/repodata.json"] = b'{"packages": {}}'
    engine._announce_stand_in.cache_clear()
    yield machine
    # An error leaves the other installations running. They must end on this machine, not in the next test.
    for thread in threading.enumerate():
        if thread.name == "install":
            thread.join()
    server.shutdown()
    server.server_close()
