"""The test bed: a closed network with a mirror, a registry and up to nine hosts."""

from __future__ import annotations

import contextlib
import json
import secrets
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import yaml

from tests.testhosts import balancer, flannel, material, sharing, smoke
from tests.testhosts.cloud import Machine
from tests.testhosts.commands import BedError, run, spawn, wait_for
from tests.testhosts.host import Host
from tests.testhosts.network import GATEWAY, REGISTRY, SLOTS, Namespace

HERE = Path(__file__).parent


class Testbed:
    __test__ = False  # Not a pytest class, whatever its name.

    pause_image = f"{REGISTRY}/pause:3.10"
    network_chart = flannel.CHART

    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir.resolve()
        self.private_key = self.workdir / "id_ed25519"
        self.public_key = self.workdir / "id_ed25519.pub"
        self._state_file = self.workdir / "bed.json"

    @classmethod
    def attach(cls, workdir: Path) -> Self:
        """The test bed that another process started in `workdir`."""
        bed = cls(workdir)
        if not bed._control.path.exists():
            raise BedError(f"the test bed in {workdir} is gone; stop() it and start a new one")
        return bed

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Self:
        if self._state_file.exists():
            raise BedError(f"{self.workdir} already holds a test bed; attach() to it or stop() it")
        prepared = material.prepare()
        self.workdir.mkdir(parents=True, exist_ok=True)
        if not self.private_key.exists():
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "testbed", "-f", self.private_key)
        state = {"namespace": f"kubestrata-{secrets.token_hex(4)}", "material": vars(prepared)}
        self._state_file.write_text(json.dumps(state, default=str))
        try:
            self._control.create_control()
            log = self.workdir / "servers.log"
            spawn(self.wrap([sys.executable, "-IS", HERE / "servers.py", GATEWAY, prepared.mirror / "site"]), log)
            wait_for(lambda: self._control.listens(GATEWAY, 8080), f"the mirror (see {log})", 30)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Wipe the hosts and end everything that runs in the control namespace. The logs stay."""
        if not self._state_file.exists():
            return
        with contextlib.ExitStack() as steps:  # In reverse, and all of them even if one fails.
            steps.callback(self._control.delete)
            for host in self.hosts:
                steps.callback(host.wipe)
        self._state_file.unlink()

    def boot(
        self,
        n: int,
        *,
        name: str | None = None,
        user: str = "root",
        authorized_keys: Sequence[str] | None = None,
        inside: bool = False,
        mounts: Sequence[Path] = (),
        writable: Sequence[Path] = (),
    ) -> Host:
        """Boot a new host at 10.77.0.1n, named `node<n>` and open to `public_key` unless told otherwise.

        The host sees `mounts` read-only and `writable` read-write, at the same paths. `inside` adds, read-only,
        what kubestrata needs to run there.
        """
        host = self.host(n)
        keys = [self.public_key.read_text()] if authorized_keys is None else authorized_keys
        shared = sharing.table([*(sharing.for_kubestrata() if inside else ()), *mounts], writable)
        host.create(self._material, name or f"node{n}", user, keys, shared)
        return host

    def prepare_cloud_init(self) -> None:
        """Build the root for `boot_seeded` now. From inside the bed, apt cannot be reached."""
        material.with_cloud_init(self._material)

    def boot_seeded(self, n: int, machine: Machine) -> Host:
        """Boot a new host that cloud-init sets up. The seed must give it the address 10.77.0.1n."""
        host = self.host(n)
        host.create_blank(material.with_cloud_init(self._material), machine)
        return host

    def host(self, n: int) -> Host:
        """The handle of slot `n`, whether or not a host is there."""
        if n not in SLOTS:
            raise ValueError(f"a host's number is from 1 to 9, not {n}")
        return Host(self.workdir, self._control, n)

    @property
    def hosts(self) -> list[Host]:
        return [host for host in map(self.host, SLOTS) if host.exists]

    @contextlib.contextmanager
    def with_firmware(self) -> Iterator[None]:
        """Meanwhile a host that restarts itself boots again, with a new network namespace and boot id."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(0.5):
                for host in self.hosts:
                    if host.wants_to_restart:
                        host.start()

        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch)
            try:
                yield
            finally:
                over.set()
        watching.result()

    def wrap(self, argv: Sequence[str | Path]) -> list[str]:
        """The command line that runs `argv` in the control namespace."""
        return [*self._control.wrap(), *map(str, argv)]

    def enter(self) -> contextlib.AbstractContextManager[None]:
        """Move the calling thread, and the sockets, threads and processes it makes, into the control namespace."""
        return self._control.enter()

    def cluster_keys(self, plugin: str = "flannel") -> dict[str, Any]:
        """For a file's `cluster:` section. With the plugin `none` or `cni`, install `network_chart`."""
        return {"mirrors": {"registry": f"http://{REGISTRY}"}, "network": {"plugin": plugin}}

    def extra_vars(self) -> dict[str, Any]:
        """For `kubespray.extra_vars`. Keep the order of the keys: kubespray reads meaning into it."""
        mirror = json.loads((self._material.mirror / "variables.json").read_text())
        return {**mirror, **yaml.safe_load((HERE / "variables.yml").read_text())}

    def plain_vars(self) -> dict[str, Any]:
        """For kubespray without kubestrata: `extra_vars`, and what its user would write in place of `cluster_keys`."""
        return {**self.extra_vars(), **yaml.safe_load((HERE / "plain.yml").read_text())}

    def balancer(self, addresses: Sequence[str]) -> str:
        """Balance port 6443 of the returned address over the same port of `addresses`. A new call replaces them."""
        if not addresses:
            raise ValueError("the balancer needs at least one address")
        balancer.start(self._control, self._material.stable, self.workdir, addresses)
        return GATEWAY

    def smoke(self, hosts: Sequence[Host]) -> None:
        """Raise `BedError` unless exactly these hosts form a working cluster."""
        smoke.check(hosts)

    def _state(self) -> Any:
        if not self._state_file.exists():
            raise BedError(f"no test bed is started in {self.workdir}")
        return json.loads(self._state_file.read_text())

    @property
    def _control(self) -> Namespace:
        return Namespace(self._state()["namespace"])

    @property
    def _material(self) -> material.Material:
        return material.Material(**{key: Path(path) for key, path in self._state()["material"].items()})
