"""Starts and stops the sandbox's three processes."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import platformdirs
import psutil

from kubestrata import toolchain
from kubestrata.base.errors import KubestrataError
from kubestrata.base.ports import free_ports
from kubestrata.base.waiting import attempts
from kubestrata.kube.client import Kube, write_kubeconfig
from kubestrata.sandbox import pki

COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager")
_START_TIMEOUT = 180


def install(component: str, version: str) -> Path:
    return toolchain.ensure(component, None if component == "etcd" else version)


@dataclass(frozen=True)
class ControlPlane:
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    """The whole environment of its processes."""

    @classmethod
    def of(cls, cluster_id: str) -> Self:
        """Returns a cluster's sandbox. It lives outside the project, so every copy with the same state finds it."""
        return cls(platformdirs.user_state_path("kubestrata") / "sandboxes" / cluster_id)

    def prepare(self) -> bool:
        """Chooses ports and makes certificates. Returns False if that had already been done."""
        if (self.folder / "kubeconfig").exists():
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        pki.create(self.folder)
        ports = dict(zip(("etcd", "peer", "api"), free_ports(), strict=False))
        (self.folder / "ports.json").write_text(json.dumps(ports), encoding="utf-8")

        def encoded(file: str) -> str:
            return base64.b64encode((self.folder / file).read_bytes()).decode()

        cluster = {"server": f"https://127.0.0.1:{ports['api']}", "certificate-authority-data": encoded("ca.crt")}
        user = {"client-certificate-data": encoded("admin.crt"), "client-key-data": encoded("admin.key")}
        (self.folder / "kubeconfig").write_text(write_kubeconfig("sandbox", cluster, user), encoding="utf-8")
        return True

    @property
    def kubeconfig(self) -> str:
        return (self.folder / "kubeconfig").read_text(encoding="utf-8")

    def port(self, name: str) -> int:
        return int(json.loads((self.folder / "ports.json").read_text(encoding="utf-8"))[name])

    @property
    def is_running(self) -> bool:
        return all(self._process(component) for component in COMPONENTS)

    def start_all(self, version: str) -> None:
        self.prepare()
        for component in COMPONENTS:
            self.start(component, version)

    def start(self, component: str, version: str, extra: Mapping[str, object] | None = None) -> bool:
        """Starts or restarts a component. Returns False if it already runs with the same command line."""
        flags = {**self._flags(component), **(extra or {})}
        argv = [str(install(component, version)), *(f"--{name}={value}" for name, value in flags.items())]
        if (running := self._process(component)) and running.cmdline() == argv:
            return False
        self._stop(component)
        log = self.folder / f"{component}.log"
        # It writes its own pid file, so that a kill of this run cannot leave it running and unknown.
        argv = ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', f"{component}.pid", *argv]
        with log.open("wb") as output:
            # The process outlives this run, so it gets neither the run's secrets nor its session.
            child = subprocess.Popen(
                argv, cwd=self.folder, env=self.variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                start_new_session=True,
            )  # fmt: skip
        for _ in attempts(_START_TIMEOUT, 0.1):
            if self._answers(component):
                return True
            if child.poll() is not None:
                break
        last = log.read_text(errors="replace", encoding="utf-8").strip().splitlines()[-1:]
        raise KubestrataError(f"{component} did not start: {''.join(last)} (its log is {log})")

    def stop(self) -> None:
        for component in reversed(COMPONENTS):
            self._stop(component)

    def remove(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _process(self, component: str) -> psutil.Process | None:
        """Returns the process in the component's pid file, or None if it has ended or the pid was reused."""
        try:
            process = psutil.Process(int((self.folder / f"{component}.pid").read_text(encoding="utf-8")))
            return process if Path(process.cwd()) == self.folder.resolve() else None
        except (OSError, ValueError, psutil.Error):
            return None

    def _stop(self, component: str) -> None:
        # Killing is safe: only etcd keeps data, and it syncs each write. A clean stop waits a minute for API watches.
        with contextlib.suppress(psutil.NoSuchProcess):
            if process := self._process(component):
                process.kill()
                while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    time.sleep(0.02)

    def _answers(self, component: str) -> bool:
        if component == "etcd":
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port("etcd"))) == 0
        if component == "kube-apiserver":
            with Kube(self.kubeconfig, timeout=5) as kube:
                return kube.is_ready()
        with Kube(self.kubeconfig) as kube:
            return kube.get("/api/v1/namespaces/default/serviceaccounts/default") is not None

    def _flags(self, component: str) -> dict[str, object]:
        etcd, peer = (f"https://127.0.0.1:{self.port(name)}" for name in ("etcd", "peer"))
        if component == "etcd":
            tls = {"cert-file": "server.crt", "key-file": "server.key", "trusted-ca-file": "ca.crt"}
            tls["client-cert-auth"] = "true"
            return {
                "data-dir": "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
                **tls,
                **{f"peer-{name}": value for name, value in tls.items()},
            }
        if component == "kube-apiserver":
            return {
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": self.port("api"),
                "etcd-servers": etcd,
                "etcd-cafile": "ca.crt",
                "etcd-certfile": "server.crt",
                "etcd-keyfile": "server.key",
                "tls-cert-file": "server.crt",
                "tls-private-key-file": "server.key",
                "client-ca-file": "ca.crt",
                "authorization-mode": "RBAC",
                "allow-privileged": "true",
                "service-account-issuer": "https://kubernetes.default.svc",
                "service-account-key-file": "server.key",
                "service-account-signing-key-file": "server.key",
                "service-cluster-ip-range": "10.233.0.0/18",
                # With these two flags, the API server never connects to a Service address.
                "endpoint-reconciler-type": "none",
                "enable-aggregator-routing": "true",
            }
        return {
            "kubeconfig": "kubeconfig",
            "secure-port": 0,
            "leader-elect": "false",
            "root-ca-file": "ca.crt",
            "service-account-private-key-file": "server.key",
            "flex-volume-plugin-dir": "volume-plugins",
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
