"""A chart repository and an OCI registry on one loopback port, both read-only."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

CHARTS = Path(__file__).parent / "charts"


def packed(source, name, version):
    """One of our charts under another name and version: its Chart.yaml and its archive."""
    about = yaml.safe_load((CHARTS / source / "Chart.yaml").read_text()) | {"name": name, "version": version}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path in filter(Path.is_file, sorted((CHARTS / source).rglob("*"))):
            relative = path.relative_to(CHARTS / source).as_posix()
            content = yaml.safe_dump(about).encode() if relative == "Chart.yaml" else path.read_bytes()
            entry = tarfile.TarInfo(f"{name}/{relative}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return about, buffer.getvalue()


class Repositories(ThreadingHTTPServer):
    """`/public` needs no login; `/private` and the registry do."""

    def __init__(self, username, password):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.login = "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
        self.host = f"127.0.0.1:{self.server_port}"
        self.files = {"/v2/": (b"{}", "application/json")}
        self.entries = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def publish(self, source, name, version):
        about, archive = packed(source, name, version)
        file = f"{name}-{version}.tgz"
        self.entries.setdefault(name, []).append(about | {"urls": [file]})
        index = yaml.safe_dump({"apiVersion": "v1", "entries": self.entries}).encode()
        for folder in ("public", "private"):
            self.files[f"/{folder}/index.yaml"] = (index, "text/yaml")
            self.files[f"/{folder}/{file}"] = (archive, "application/gzip")

        def stored(section, content, kind):
            self.files[f"/v2/charts/{name}/{section}/{_digest(content)}"] = (content, kind)
            return {"mediaType": kind, "digest": _digest(content), "size": len(content)}

        kind = "application/vnd.oci.image.manifest.v1+json"
        config = stored("blobs", json.dumps(about).encode(), "application/vnd.cncf.helm.config.v1+json")
        layer = stored("blobs", archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
        manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}).encode()
        stored("manifests", manifest, kind)
        self.files[f"/v2/charts/{name}/manifests/{version}"] = (manifest, kind)
        tags = {"name": f"charts/{name}", "tags": [each["version"] for each in self.entries[name]]}
        self.files[f"/v2/charts/{name}/tags/list"] = (json.dumps(tags).encode(), "application/json")


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.path.startswith("/public/") or self.headers["Authorization"] == self.server.login
        status = 401 if not allowed else 200 if self.path in self.server.files else 404
        content, kind = self.server.files[self.path] if status == 200 else (b"", "text/plain")
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="charts"')
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Docker-Content-Digest", _digest(content))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
