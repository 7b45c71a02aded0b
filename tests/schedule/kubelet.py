"""Runs the operator's workspace pods as processes of this machine, where a kubelet would run their containers."""

import base64
import contextlib
import select
import shutil
import socket
import socketserver
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from kubestrata.base.ports import free_ports
from kubestrata.kube.client import Kube, active_entries, write_kubeconfig
from tests.support.processes import kill_all


@dataclass
class Kubelet:
    kube: Kube
    agent: Path
    folder: Path
    image: dict
    """The environment that the workspace's image would give."""
    ports: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)

    def sync(self):
        pods = {pod["metadata"]["uid"]: pod for pod in self.kube.items("/api/v1/namespaces/fleet/pods")}
        for uid in self.running.keys() - pods.keys():
            kill_all(self.running.pop(uid))
        for uid in pods.keys() - self.running.keys():
            self.running[uid] = self._start(pods[uid], self.folder / uid)

    def _start(self, pod, share):
        spec, path = pod["spec"], f"/api/v1/namespaces/fleet/pods/{pod['metadata']['name']}"
        share.mkdir()
        shutil.copy(self.agent, share / "agent")
        (share / ".env").touch()

        def local(words):
            return [word.replace("/share", str(share)) for word in words]

        fetch = next(each for each in spec["initContainers"] if each["name"] == "fetch")
        subprocess.run(local(fetch["args"]), env=self._environment(fetch), check=True)
        account = f"/api/v1/namespaces/fleet/serviceaccounts/{spec['serviceAccountName']}/token"
        login = {"token": self.kube.request("POST", account, {})["status"]["token"]}
        (share / "kubeconfig").write_text(write_kubeconfig("pod", active_entries(self.kube.kubeconfig)[0], login))
        (container,) = spec["containers"]
        port = self.ports[spec["subdomain"]] = next(free_ports())
        argv = [word for word in local(container["command"])[1:] if word != "--"]
        argv += ["--host=127.0.0.1", f"--port={port}", f"--kubeconfig={share}/kubeconfig"]
        with (share / "log").open("w") as log:
            env = self._environment(container)
            process = subprocess.Popen(argv, cwd=share / "workspace", env=env, stdout=log, stderr=log)
        self.kube.patch(f"{path}/status", {"status": {"phase": "Running", "conditions": [_READY]}})
        return process

    def _environment(self, container):
        found = self.image | {
            each["name"]: each.get("value", "") for each in container["env"] if "valueFrom" not in each
        }
        for source in container.get("envFrom", ()):
            data = self.kube.get(f"/api/v1/namespaces/fleet/secrets/{source['secretRef']['name']}")["data"]
            found |= {name: base64.b64decode(value).decode() for name, value in data.items()}
        return found

    @contextlib.contextmanager
    def services(self):
        """Yields a proxy that leads each workspace's Service to its process, and nothing else anywhere."""
        ports = self.ports

        class Tunnel(socketserver.StreamRequestHandler):
            def handle(self):
                name = self.rfile.readline().split()[1].decode().partition(".")[0]
                while self.rfile.readline().strip():
                    pass
                with (
                    contextlib.suppress(OSError, KeyError),
                    socket.create_connection(("127.0.0.1", ports[name])) as pod,
                ):
                    self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    ends = {pod: self.connection, self.connection: pod}
                    while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                        ends[ready].sendall(data)

        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_address[1]}"
            finally:
                server.shutdown()
                for process in self.running.values():
                    kill_all(process)


_READY = {"type": "Ready", "status": "True"}
