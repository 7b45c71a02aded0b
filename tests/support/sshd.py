"""SSH servers on loopback that stand in for machines. The client is the real OpenSSH.

Commands run on this machine as the test's own user, in a home folder per host, and `sudo` only passes them on.
"""

import asyncio
import contextlib
import subprocess
import sys
import threading
from pathlib import Path

import asyncssh

_SUDO = '#!/bin/sh\nwhile [ "$1" != /bin/sh ]; do shift; done\nexec "$@"\n'


class _Server(asyncssh.SSHServer):
    def __init__(self, host):
        self.host = host

    def connection_made(self, conn):
        self.connection = conn
        self.host.connections.append(conn)

    def begin_auth(self, username):
        self.connection.set_authorized_keys(str(self.host.authorized_keys))
        return True

    def connection_requested(self, dest_host, dest_port, orig_host, orig_port):
        self.host.forwarded.add((dest_host, dest_port))
        return dest_host.startswith("127.")


class Host:
    def __init__(self, hosts, name, address):
        self.hosts, self.name, self.address = hosts, name, address
        self.home = hosts.folder / name
        self.authorized_keys = self.home / ".ssh/authorized_keys"
        self.authorized_keys.parent.mkdir(parents=True)
        self.authorized_keys.write_text(hosts.public_key + "\n")
        self.connections, self.forwarded = [], set()
        self.port, self._listener = 0, None
        self.renew_host_key()

    def renew_host_key(self):
        self._key = asyncssh.generate_private_key("ssh-ed25519")

    def start(self):
        async def listen():
            return await asyncssh.create_server(
                lambda: _Server(self),
                self.address,
                self.port,
                server_host_keys=[self._key],
                process_factory=self._serve,
                sftp_factory=True,
                encoding=None,
                reuse_address=True,
            )

        self._listener = self.hosts.call(listen())
        self.port = self._listener.get_port()
        return self

    def stop(self):
        async def close():
            self._listener.close()
            for connection in self.connections:
                connection.abort()

        self.hosts.call(close())

    async def _serve(self, process):
        env = {"HOME": str(self.home), "PATH": f"{self.hosts.folder}/bin:/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
        pipe = subprocess.PIPE
        child = await asyncio.create_subprocess_shell(
            process.command, cwd=self.home, env=env, stdin=pipe, stdout=pipe, stderr=pipe
        )

        async def feed():
            with contextlib.suppress(OSError, asyncssh.Error):
                while data := await process.stdin.read(65536):
                    child.stdin.write(data)
            child.stdin.close()

        async def relay(source, target):
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    target.write(data)

        feeding = asyncio.ensure_future(feed())
        await asyncio.gather(relay(child.stdout, process.stdout), relay(child.stderr, process.stderr))
        process.exit(await child.wait())
        feeding.cancel()

    def node(self, *roles, **keys):
        """Its entry in a cluster file. The variables keep our playbooks inside its home folder."""
        variables = {
            "ansible_python_interpreter": sys.executable,
            "ansible_remote_tmp": str(self.home / "tmp"),
            "kubestrata_authorized_keys": str(self.authorized_keys),
            "kubestrata_claim_file": str(self.home / "claim"),
            "kubestrata_backup_dir": str(self.home / "backups"),
            "kubestrata_package_locks": str(self.home / "package.lock"),
            "kubestrata_root": str(self.home),
            "kube_config_dir": str(self.home / "kubernetes"),
            "etcd_data_dir": str(self.home / "etcd"),
            "etcd_cert_dir": str(self.home / "etcd-ssl"),
            "bin_dir": str(self.hosts.folder / "bin"),
        }
        return {"roles": list(roles), "ip": self.address, "port": self.port, "host_vars": variables, **keys}


class Hosts:
    """`with Hosts(folder) as hosts: hosts.add("node1", "127.0.0.11")`; log in with `private_key`."""

    def __init__(self, folder: Path):
        self.folder, self.by_name = folder, {}
        (folder / "bin").mkdir(parents=True)
        self.install("sudo", _SUDO)
        for program in ("systemctl", "crictl", "apt-get"):  # this machine's own must never run
            self.install(program, "#!/bin/sh\nexit 1\n")
        key = asyncssh.generate_private_key("ssh-ed25519")
        self.private_key = folder / "id_ed25519"
        self.private_key.write_bytes(key.export_private_key())
        self.private_key.chmod(0o600)
        self.public_key = key.export_public_key().decode().strip()
        self.loop = asyncio.new_event_loop()

    def install(self, name, script):
        """Puts a program on every host's PATH."""
        (self.folder / "bin" / name).write_text(script)
        (self.folder / "bin" / name).chmod(0o755)

    def __enter__(self):
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        for host in self.by_name.values():
            host.stop()
        self.loop.call_soon_threadsafe(self.loop.stop)

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def add(self, name, address):
        self.by_name[name] = Host(self, name, address).start()
        return self.by_name[name]
